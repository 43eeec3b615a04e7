use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::{Request, Response};
use surefoot::{Body, Client, ClientBuilder, Error, Report};
use surefoot_test::Script;
use tower::util::BoxCloneSyncService;

pub(crate) type Answer = Result<Response<Body>, Error>;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn get() -> Request<Body> {
    get_from("upstream.test")
}

pub(crate) fn get_from(host: &str) -> Request<Body> {
    Request::get(format!("http://{host}/items")).body(Body::empty()).unwrap()
}

pub(crate) fn post() -> Request<Body> {
    Request::post("http://upstream.test/charges").body(Body::from("amount=5")).unwrap()
}

pub(crate) fn three_attempts() -> ClientBuilder {
    Client::builder().attempts(3)
}

pub(crate) fn over(builder: ClientBuilder, upstream: &Script) -> Client {
    builder.build(upstream.clone()).unwrap()
}

pub(crate) fn report(answer: &Answer) -> Report {
    Report::of_result(answer)
}

pub(crate) fn is_ok(answer: &Answer) -> bool {
    answer.as_ref().is_ok_and(|response| response.status().is_success())
}

/// Makes these calls one after another, and counts those that succeed.
pub(crate) async fn in_turn(client: &Client, calls: usize) -> usize {
    let mut successes = 0;
    for _ in 0..calls {
        successes += usize::from(is_ok(&client.send(get()).await));
    }
    successes
}

pub(crate) async fn together(client: &Client, calls: usize) -> Vec<Answer> {
    futures_util::future::join_all((0..calls).map(|_| client.send(get()))).await
}

/// Counts the attempts whose futures are still alive.
#[derive(Clone, Default)]
pub(crate) struct Running(Arc<AtomicUsize>);

impl Running {
    pub(crate) fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn watch(&self, upstream: &Script) -> BoxCloneSyncService<Request<Body>, Response<Body>, Error> {
        struct Alive(Running);
        impl Drop for Alive {
            fn drop(&mut self) {
                self.0.0.fetch_sub(1, Relaxed);
            }
        }
        let (running, upstream) = (self.clone(), upstream.clone());
        BoxCloneSyncService::new(tower::service_fn(move |request: Request<Body>| {
            running.0.fetch_add(1, Relaxed);
            let (alive, attempt) = (Alive(running.clone()), tower::Service::call(&mut upstream.clone(), request));
            async move {
                let _alive = alive;
                attempt.await
            }
        }))
    }
}
