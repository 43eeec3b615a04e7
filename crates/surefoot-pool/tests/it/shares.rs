//! Shares and trials under failure and churn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use surefoot::Body;
use surefoot_pool::{ActiveChecks, Node, PassiveChecks, Pool};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::ServiceBuilder;
use tower::discover::Change;

use crate::discovery::Registry;
use crate::support::*;

/// What each node serves of 600 calls, when the nodes in `again` are inserted again every `every` calls.
async fn served(weights: &[u32], again: &[u8], every: usize) -> Vec<usize> {
    let name = |key: u8| char::from(b'a' + key);
    let insert = |key: u8| Change::Insert(key, up(&name(key).to_string()).weight(weights[usize::from(key)]));
    let (registry, pool) = Registry::behind(Pool::builder());
    registry.apply((0..weights.len() as u8).map(insert)).await;
    let (client, mut order) = (attempts(1).build(pool).unwrap(), String::new());
    for _ in 0..600 / every {
        order += &routes(&client, every).await.concat();
        registry.apply(again.iter().copied().map(insert)).await;
    }
    (0..weights.len() as u8).map(|key| order.matches(name(key)).count()).collect()
}

#[track_caller]
fn assert_near(served: &[usize], expected: &[usize]) {
    assert!(served.iter().zip(expected).all(|(a, b)| a.abs_diff(*b) <= 3), "{served:?}, not {expected:?}");
}

#[tokio::test(start_paused = true)]
async fn a_canary_keeps_its_share_when_it_is_inserted_again() {
    assert_near(&served(&[99, 1], &[1], 40).await, &[594, 6]);
}

#[tokio::test(start_paused = true)]
async fn equal_nodes_keep_their_shares_when_all_are_inserted_again() {
    assert_near(&served(&[1; 6], &[0, 1, 2, 3, 4, 5], 3).await, &[100; 6]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_inserted_again_takes_no_extra_turns() {
    assert_near(&served(&[1; 3], &[2], 1).await, &[200; 3]);
}

#[tokio::test(start_paused = true)]
async fn retries_follow_the_weights_of_the_untried_nodes() {
    let pool = Pool::builder().build([refusing("a"), up("b"), up("c").weight(2)]).unwrap();
    let routes = routes(&attempts(2).build(pool).unwrap(), 1_200).await;
    assert_near(&["ab", "ac"].map(|route| routes.iter().filter(|taken| *taken == route).count()), &[100, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_primary_does_not_take_every_trial_from_a_backup() {
    let checks = PassiveChecks::default().tcp_failures(1).first_pause(ms(1_000)).max_pause(ms(4_000));
    let nodes = [refusing("a"), Node::new("z", Script::new().refuse().ok()).priority(-1)];
    let pool = Pool::builder().passive(checks).fail_fast().build(nodes).unwrap();
    let (client, mut seen) = (attempts(2).build(pool.clone()).unwrap(), Vec::new());
    for _ in 0..20 {
        seen.extend(routes(&client, 1).await);
        sleep(ms(5_000)).await;
    }
    assert!(is_healthy(&pool, "z"), "{seen:?}");
}

#[test]
fn a_failed_trial_does_not_wait_for_a_watchers_borrow() {
    let (done, finished) = std::sync::mpsc::channel();
    let checks = PassiveChecks::default().tcp_failures(1).first_pause(ms(1_000));
    let pool = Pool::builder().passive(checks).build([refusing("a")]).unwrap();
    let (health, (go, wait)) = (pool.health(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let client = attempts(1).build(pool).unwrap();
            routes(&client, 1).await;
            done.send(()).unwrap();
            wait.recv().unwrap();
            sleep(ms(2_000)).await;
            routes(&client, 1).await;
            _ = done.send(());
        });
    });
    finished.recv().unwrap();
    let _borrowed = health.borrow();
    go.send(()).unwrap();
    finished.recv_timeout(ms(60_000)).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_light_node_whose_health_flaps_is_served_while_it_is_healthy() {
    let is_up = Arc::new(AtomicBool::new(true));
    let seen = is_up.clone();
    let flapping = tower::service_fn(move |_: http::Request<Body>| {
        let status = if seen.load(Ordering::Relaxed) { 200 } else { 503 };
        std::future::ready(http::Response::builder().status(status).body(Body::empty()))
    });
    let nodes = [up("a").weight(99), Node::new("b", flapping)];
    let pool = Pool::builder().active(ActiveChecks::default()).build(nodes).unwrap();
    let (client, mut order) = (attempts(1).build(pool.clone()).unwrap(), String::new());
    for healthy in [true, false].repeat(30) {
        is_up.store(healthy, Ordering::Relaxed);
        sleep(ms(10_000)).await;
        assert_eq!(is_healthy(&pool, "b"), healthy);
        order += &routes(&client, if healthy { 40 } else { 7 }).await.concat();
    }
    assert_near(&[order.matches('b').count()], &[12]);
}

#[tokio::test(start_paused = true)]
async fn one_refusing_node_does_not_lift_the_bound_on_the_queue() {
    let copies = Arc::new(());
    let nodes = (0..10).map(|node| {
        let copy = copies.clone();
        let counted = ServiceBuilder::new().map_request(move |request: http::Request<Body>| (request, &copy).0);
        Node::new(node.to_string(), counted.concurrency_limit(1).service(Script::new().hang()))
    });
    let client = attempts(2).build(Pool::builder().build(nodes.chain([refusing("x")])).unwrap()).unwrap();
    let _calls: Vec<_> = (0..1_000).map(|_| tokio::spawn(client.send(get()))).collect();
    sleep(ms(1)).await;
    assert!(Arc::strong_count(&copies) < 2_000, "{}", Arc::strong_count(&copies));
}
