//! tower's own limits: inside the stack, over the pool and on a node.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{Ready, join_all};
use http::Request;
use surefoot::{Body, Client, ErrorKind, Outcome, Phase};
use surefoot_pool::{ActiveChecks, Node, PassiveChecks, Pool};
use surefoot_test::Script;
use tokio::time::{Instant, sleep};
use tower::discover::Change;
use tower::{Service, ServiceBuilder};

use crate::discovery::Registry;
use crate::support::*;

fn one_at_a_time(name: &str, script: &Script) -> Node {
    Node::new(name, ServiceBuilder::new().concurrency_limit(1).service(script.clone()))
}

#[tokio::test(start_paused = true)]
async fn a_concurrency_limit_over_the_pool_bounds_retries_too() {
    let (a, b) = (Script::new().status(503).after(ms(100)), Script::new().ok().after(ms(100)));
    let limited = ServiceBuilder::new().concurrency_limit(1).service(pool_of(Pool::builder(), [&a, &b]));
    let (client, start) = (Client::builder().build(limited).unwrap(), Instant::now());
    for answer in join_all((0..4).map(|_| client.send(get()))).await {
        assert_eq!(answer.unwrap().status(), 200);
    }
    assert_eq!((a.attempts() + b.attempts(), start.elapsed()), (6, ms(600)));
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_over_the_pool_counts_every_attempt() {
    let (a, b) = (Script::new().refuse(), Script::new());
    let limited = ServiceBuilder::new().buffer(8).rate_limit(1, ms(1_000)).service(pool_of(Pool::builder(), [&a, &b]));
    let answer = Client::builder().build(limited).unwrap().send(post()).await;
    assert_eq!((route(&answer).as_str(), b.history()[0].at - a.history()[0].at), ("ab", ms(1_000)));
}

#[tokio::test(start_paused = true)]
async fn a_shed_write_is_not_processed_and_is_retried() {
    let node = Script::new().ok().after(ms(20));
    let shedding = ServiceBuilder::new().load_shed().concurrency_limit(1).service(pool_of(Pool::builder(), [&node]));

    let once = attempts(1).build(shedding.clone()).unwrap();
    let shed = tokio::join!(once.send(post()), once.send(post())).1.unwrap_err();
    assert_eq!((shed.kind(), shed.report().outcome()), (ErrorKind::Overloaded, Outcome::NotProcessed));
    assert_eq!(node.effects(), 1);

    let twice = Client::builder().build(shedding).unwrap();
    assert_eq!(route(&tokio::join!(twice.send(post()), twice.send(post())).1), "-a");
    assert_eq!(node.effects(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_write_over_a_shedding_rate_limit_is_not_processed() {
    let node = Script::new();
    let limit = ServiceBuilder::new().buffer(8).load_shed().rate_limit(1, ms(1_000));
    let client = attempts(1).build(limit.service(pool_of(Pool::builder(), [&node]))).unwrap();
    client.send(post()).await.unwrap();
    let shed = client.send(post()).await.unwrap_err();
    assert_eq!((shed.kind(), shed.report().outcome()), (ErrorKind::Overloaded, Outcome::NotProcessed));
    assert_eq!(node.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_busy_node_does_not_block_the_rest() {
    let (stuck, free) = (Script::new().hang(), Script::new());
    let pool = Pool::builder().build([one_at_a_time("a", &stuck), one_at_a_time("b", &free)]).unwrap();
    let client = attempts(1).build(pool).unwrap();
    let _holder = tokio::spawn(client.send(get()));
    sleep(ms(1)).await;

    let start = Instant::now();
    assert_eq!((routes(&client, 6).await.concat().as_str(), start.elapsed()), ("bbbbbb", ms(0)));
}

#[tokio::test(start_paused = true)]
async fn when_every_node_is_busy_the_first_to_free_up_serves() {
    let (slow, quick) = (Script::new().ok().after(ms(1_000)), Script::new().ok().after(ms(100)));
    let pool = Pool::builder().build([one_at_a_time("a", &slow), one_at_a_time("b", &quick)]).unwrap();
    let client = attempts(1).build(pool).unwrap();
    let answers = join_all((0..5).map(|_| client.send(post()))).await;
    assert_eq!(answers.iter().map(route).collect::<String>(), "abbbb");
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_is_served_in_order_and_only_its_front_waits_at_every_node() {
    let (script, copies) = (Script::new().ok().after(ms(100)), Arc::new(()));
    let nodes = (0..10).map(|node| {
        let copy = copies.clone();
        let counted = ServiceBuilder::new().map_request(move |request: Request<Body>| (request, &copy).0);
        Node::new(node.to_string(), counted.concurrency_limit(1).service(script.clone()))
    });
    let (client, start) = (attempts(1).build(Pool::builder().build(nodes).unwrap()).unwrap(), Instant::now());
    let mut calls = Vec::new();
    for _ in 0..1_000 {
        let call = client.send(post());
        calls.push(tokio::spawn(async move { call.await.map(|_| start.elapsed()).unwrap() }));
        tokio::task::yield_now().await;
    }
    assert!(Arc::strong_count(&copies) < 1_000, "{}", Arc::strong_count(&copies));
    for (place, ended) in (0..).zip(join_all(calls).await) {
        assert_eq!(ended.unwrap(), ms(100 * (place / 10 + 1)));
    }
}

#[tokio::test(start_paused = true)]
async fn retries_that_wait_in_one_group_hold_up_no_other_call() {
    let never = |name| Node::new(name, tower::limit::ConcurrencyLimit::new(Script::new(), 0)).group("eu");
    let slow = Script::new().ok().after(ms(100));
    let refuses = Node::new("a", Script::new().refuse()).group("eu");
    let (registry, pool) = Registry::behind(Pool::builder());
    registry.apply([Change::Insert(1, refuses), Change::Insert(2, never("b"))]).await;
    let client = attempts(2).build(pool).unwrap();
    let _stuck: Vec<_> = (0..200).map(|_| tokio::spawn(client.send(get()))).collect();
    sleep(ms(1)).await;

    registry.apply([Change::Remove(1), Change::Insert(3, one_at_a_time("x", &slow))]).await;
    let (answers, start) = (join_all((0..3).map(|_| client.send(get()))), Instant::now());
    assert_eq!((answers.await.iter().map(route).collect::<String>().as_str(), start.elapsed()), ("xxx", ms(300)));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_times_out_waiting_for_a_node_is_not_processed_and_blames_none() {
    let stuck = Script::new().hang();
    let pool =
        Pool::builder().passive(PassiveChecks::default().timeouts(1)).build([one_at_a_time("a", &stuck)]).unwrap();
    let _holder = tokio::spawn(attempts(1).build(pool.clone()).unwrap().send(get()));
    sleep(ms(1)).await;

    let deadline = surefoot::DeadlineLayer::new(ms(1_000)).attempt_timeout(ms(100)).unwrap();
    let error = attempts(1).deadline(deadline).build(pool.clone()).unwrap().send(post()).await.unwrap_err();
    assert_eq!((error.phase(), error.report().outcome()), (Phase::Queue, Outcome::NotProcessed));
    assert_eq!((stuck.attempts(), is_healthy(&pool, "a")), (1, true));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waited_and_was_then_sent_is_uncertain() {
    let node = Script::new().ok().after(ms(100)).apply_then_hang();
    let client = attempts(3).deadline(ms(500)).build(Pool::builder().build([one_at_a_time("a", &node)]).unwrap());
    let client = client.unwrap();
    let error = tokio::join!(client.send(get()), client.send(post())).1.unwrap_err();
    assert_eq!(error.report().outcome(), Outcome::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_queued_beside_its_first_attempt_stays_in_that_attempts_group() {
    let (eu, us) = (Script::new().ok().after(ms(100)), Script::new().ok().after(ms(150)));
    let pool = Pool::builder().build([one_at_a_time("a", &eu).group("eu"), one_at_a_time("x", &us).group("us")]);
    let pool = pool.unwrap();
    let plain = attempts(1).build(pool.clone()).unwrap();
    let hedged = attempts(2).hedge(surefoot::HedgeLayer::after(ms(10))).build(pool).unwrap();
    tokio::join!(plain.send(get()), plain.send(get()), hedged.send(get())).2.unwrap();
    assert_eq!(us.attempts(), 1);
}

#[derive(Clone)]
struct Broken;

impl Service<Request<Body>> for Broken {
    type Response = http::Response<Body>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Err("its worker has stopped"))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        panic!("called although it was never ready")
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_get_ready_fails_over_and_is_ejected() {
    let pool = Pool::builder().passive(PassiveChecks::default()).build([Node::new("a", Broken), up("b")]).unwrap();
    let client = Client::builder().build(pool.clone()).unwrap();
    for expected in ["ab", "b", "ab", "b", "b"] {
        assert_eq!(route(&client.send(post()).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_queues_behind_a_nodes_limit_is_not_held_against_it() {
    let full = tower::limit::ConcurrencyLimit::new(Script::new(), 0);
    let pool = Pool::builder().active(ActiveChecks::default()).build([Node::new("a", full), Node::new("b", Broken)]);
    let pool = pool.unwrap();
    sleep(ms(60_000)).await;
    assert!(is_healthy(&pool, "a") && !is_healthy(&pool, "b"));
}
