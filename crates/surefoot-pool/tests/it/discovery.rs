use futures_util::stream;
use surefoot::{ErrorKind, Outcome};
use surefoot_pool::{ActiveChecks, Node, PassiveChecks, Pool, PoolBuilder};
use surefoot_test::Script;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::sleep;
use tower::discover::Change;

use crate::support::*;

pub(crate) struct Registry(UnboundedSender<Result<Change<u8, Node>, &'static str>>);

impl Registry {
    pub(crate) fn behind(builder: PoolBuilder) -> (Self, Pool) {
        let (sender, mut changes) = unbounded_channel();
        (Self(sender), builder.discover(stream::poll_fn(move |cx| changes.poll_recv(cx))).unwrap())
    }

    pub(crate) async fn apply(&self, changes: impl IntoIterator<Item = Change<u8, Node>>) {
        changes.into_iter().for_each(|change| self.0.send(Ok(change)).unwrap());
        sleep(ms(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_come_and_go() {
    let (registry, pool) = Registry::behind(Pool::builder());
    let client = attempts(1).build(pool.clone()).unwrap();
    registry.apply([Change::Insert(1, up("a")), Change::Insert(2, up("b"))]).await;
    assert_eq!(routes(&client, 4).await.concat(), "abab");

    registry.apply([Change::Remove(1), Change::Insert(2, up("c")), Change::Remove(9)]).await;
    assert_eq!(routes(&client, 2).await.concat(), "cc");
    assert_eq!(pool.health().borrow().nodes().collect::<Vec<_>>(), [("c", true)]);

    registry.apply([Change::Remove(2)]).await;
    let refusal = client.send(post()).await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.report().outcome()), (ErrorKind::Overloaded, Outcome::NotProcessed));
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_the_first_node_within_its_deadline() {
    let (registry, pool) = Registry::behind(Pool::builder());
    let client = attempts(1).deadline(ms(100)).build(pool).unwrap();
    assert_eq!(client.send(post()).await.unwrap_err().report().outcome(), Outcome::NotProcessed);
    assert_eq!(route(&tokio::join!(client.send(post()), registry.apply([Change::Insert(1, up("a"))])).0), "a");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_for_a_busy_node_takes_a_new_one() {
    let (registry, pool) = Registry::behind(Pool::builder());
    registry.apply([Change::Insert(1, Node::new("a", tower::limit::ConcurrencyLimit::new(Script::new(), 0)))]).await;
    let call = attempts(1).build(pool).unwrap().send(post());
    assert_eq!(route(&tokio::join!(call, registry.apply([Change::Insert(2, up("b"))])).0), "b");
}

#[tokio::test(start_paused = true)]
async fn a_retry_stays_in_the_group_of_a_node_that_has_since_left() {
    let (registry, pool) = Registry::behind(Pool::builder());
    let leaving = Node::new("a", Script::new().dial_timeout(ms(100))).group("eu");
    registry.apply([Change::Insert(1, leaving), Change::Insert(2, up("x").group("us"))]).await;
    let changes = async {
        registry.apply([Change::Remove(1)]).await;
        registry.apply([Change::Insert(3, up("b").group("eu").priority(-1))]).await;
    };
    assert_eq!(route(&tokio::join!(attempts(2).build(pool).unwrap().send(post()), changes).0), "ab");
}

#[tokio::test(start_paused = true)]
async fn a_replaced_node_keeps_its_health_even_under_a_new_key() {
    let (registry, pool) = Registry::behind(Pool::builder().passive(PassiveChecks::default()));
    registry.apply([Change::Insert(1, refusing("a"))]).await;
    routes(&attempts(2).build(pool.clone()).unwrap(), 1).await;

    registry.apply([Change::Insert(1, up("a").weight(5))]).await;
    assert!(!is_healthy(&pool, "a"));
    registry.apply([Change::Insert(2, up("a")), Change::Remove(1)]).await;
    assert!(!is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn a_removed_node_is_no_longer_probed_and_a_dropped_pool_stops_listening() {
    let (registry, pool) = Registry::behind(Pool::builder().active(ActiveChecks::default()));
    let node = Script::new();
    registry.apply([Change::Insert(1, Node::new("a", node.clone()))]).await;
    registry.apply([Change::Remove(1)]).await;
    sleep(ms(10_000)).await;
    assert_eq!(node.attempts(), 1);

    drop(pool);
    sleep(ms(1)).await;
    assert!(registry.0.is_closed());
}

#[tokio::test(start_paused = true)]
async fn the_pool_keeps_its_nodes_when_discovery_fails_or_ends() {
    let (registry, pool) = Registry::behind(Pool::builder());
    let client = attempts(1).build(pool).unwrap();
    registry.0.send(Err("the registry is down")).unwrap();
    registry.apply([Change::Insert(1, up("a"))]).await;
    registry.apply([Change::Insert(2, up("b"))]).await;
    drop(registry);
    sleep(ms(5_000)).await;
    assert_eq!(routes(&client, 2).await.concat(), "ab");
}
