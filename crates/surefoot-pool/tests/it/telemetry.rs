use std::sync::Arc;

use metrics::{Counter, Gauge, GaugeFn, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use surefoot_pool::{Node, PassiveChecks, Pool};
use surefoot_test::Script;
use tower::ServiceExt;
use tower::discover::Change;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::discovery::Registry;
use crate::support::*;

/// Gauge settings and log events, in order.
#[derive(Clone, Default)]
struct Journal(Arc<Mutex<Vec<String>>>);

struct Series(Journal, Key);

impl GaugeFn for Series {
    fn increment(&self, _: f64) {}
    fn decrement(&self, _: f64) {}
    fn set(&self, value: f64) {
        let labels: String = self.1.labels().map(|label| format!("{}={}", label.key(), label.value())).collect();
        self.0.0.lock().push(format!("{} {labels} {value}", self.1.name()));
    }
}

impl Recorder for Journal {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }
    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(Arc::new(Series(self.clone(), key.clone())))
    }
    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Journal {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| line += &format!(" {value:?}"));
        self.0.lock().push(line);
    }
}

#[tokio::test(start_paused = true)]
async fn each_change_of_health_is_one_event_and_one_gauge_setting() {
    let journal = Journal::default();
    // With a single subscriber, tracing would let another test's thread cache "nobody listens".
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logs = tracing::subscriber::set_default(tracing_subscriber::registry().with(journal.clone()));
    let _metrics = metrics::set_default_local_recorder(&journal);

    let (registry, pool) = Registry::behind(Pool::builder().passive(PassiveChecks::default()));
    registry.apply([Change::Insert(1, Node::new("a", Script::new().refuse().times(3).ok()))]).await;
    for _ in 0..10 {
        _ = pool.clone().oneshot(get()).await;
    }
    registry.apply([Change::Remove(1)]).await;
    let expected = [
        "DEBUG node joined the pool \"a\"",
        "surefoot_node_healthy node=a 1",
        "WARN node is unhealthy \"a\"",
        "surefoot_node_healthy node=a 0",
        "INFO node is healthy again \"a\"",
        "surefoot_node_healthy node=a 1",
        "DEBUG node left the pool \"a\"",
        "surefoot_node_healthy node=a NaN",
    ];
    assert_eq!(*journal.0.lock(), expected);
}
