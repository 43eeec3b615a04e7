use std::io;

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use surefoot::{Body, DeadlineLayer, ErrorKind, Outcome};
use surefoot_pool::{Node, PassiveChecks, Pool, PoolBuilder};
use surefoot_test::Script;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use crate::support::*;

fn strict() -> PoolBuilder {
    let checks = PassiveChecks::default().http_failures(1).tcp_failures(1).timeouts(1);
    Pool::builder().passive(checks.first_pause(ms(1_000)).max_pause(ms(4_000)))
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_has_its_own_count() {
    let timing_out = DeadlineLayer::new(ms(1_000)).attempt_timeout(ms(100)).unwrap();
    let cases = [(Script::new().status(500), 5), (Script::new().refuse(), 2), (Script::new().hang(), 7)];
    for (script, count) in cases {
        let pool = pool_of(Pool::builder().passive(PassiveChecks::default()), [&script]);
        let client = attempts(1).deadline(timing_out.clone()).build(pool.clone()).unwrap();
        routes(&client, count - 1).await;
        assert!(is_healthy(&pool, "a"));
        routes(&client, 1).await;
        assert!(!is_healthy(&pool, "a"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_ends_a_run_of_failures_and_another_kind_of_failure_does_not() {
    let script = Script::new().refuse().status(404).refuse().status(503).refuse();
    let pool = pool_of(Pool::builder().passive(PassiveChecks::default()), [&script]);
    let client = attempts(1).build(pool.clone()).unwrap();
    routes(&client, 4).await;
    assert!(is_healthy(&pool, "a"));
    routes(&client, 1).await;
    assert!(!is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_failure_counts_as_its_http_status() {
    let unavailable = Script::new().status(200).header("content-type", "application/grpc").header("grpc-status", "14");
    let pool = pool_of(strict(), [&unavailable]);
    routes(&attempts(1).build(pool.clone()).unwrap(), 1).await;
    assert!(!is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn one_trial_after_a_pause_readmits_a_recovered_node() {
    let a = Script::new().refuse().ok().after(ms(10));
    let pool = pool_of(strict(), [&a, &Script::new()]);
    let client = attempts(2).build(pool.clone()).unwrap();
    assert_eq!(routes(&client, 4).await, ["ab", "b", "b", "b"]);

    sleep(ms(1_000)).await;
    futures_util::future::join_all((0..20).map(|_| client.send(get()))).await;
    assert_eq!((a.attempts(), is_healthy(&pool, "a")), (2, true));
    assert_eq!(routes(&client, 4).await.concat().matches('a').count(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_pause_doubles_up_to_its_limit_and_failed_trials_cost_callers_nothing() {
    let dead = Script::new().refuse();
    let client = attempts(2).build(pool_of(strict(), [&dead, &Script::new()])).unwrap();
    for _ in 0..120 {
        client.send(post()).await.unwrap();
        sleep(ms(100)).await;
    }
    let seconds: Vec<_> = dead.history().iter().map(|attempt| attempt.offset.as_secs()).collect();
    assert_eq!(seconds, [0, 1, 3, 7, 11]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_trial_is_repeated_after_the_same_pause() {
    let pool = pool_of(strict().fail_fast(), [&Script::new().refuse().hang().ok()]);
    let client = attempts(1).build(pool.clone()).unwrap();
    client.send(get()).await.unwrap_err();
    sleep(ms(1_000)).await;
    timeout(ms(10), client.send(get())).await.unwrap_err();
    sleep(ms(990)).await;
    client.send(get()).await.unwrap();
    assert!(is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn a_backup_gets_no_trial_while_the_primary_serves() {
    let nodes = [Node::new("a", Script::new().status(429).ok()), refusing("z").priority(-1)];
    let retry = surefoot::RetryPolicyLayer::default().also_retry(|_| true);
    let client = attempts(2).retry(retry).build(strict().build(nodes).unwrap()).unwrap();
    assert_eq!(routes(&client, 1).await, ["az"]);
    sleep(ms(60_000)).await;
    assert_eq!(routes(&client, 2).await, ["a", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_prefers_a_tried_healthy_node_to_an_unhealthy_one() {
    let checks = PassiveChecks::default().tcp_failures(1);
    let pool =
        pool_of(Pool::builder().passive(checks), [&Script::new().refuse(), &Script::new().ok().status(503).ok()]);
    assert_eq!(routes(&attempts(2).build(pool).unwrap(), 2).await, ["ab", "bb"]);
}

#[tokio::test(start_paused = true)]
async fn with_every_node_unhealthy_the_pool_fails_open() {
    let [a, b] = [Script::new().refuse().times(2).ok(), Script::new().refuse()];
    let pool = pool_of(strict(), [&a, &b]);
    let client = attempts(2).build(pool.clone()).unwrap();
    let start = Instant::now();
    assert_eq!(routes(&client, 2).await, ["ab", "ab"]);
    assert!(!is_healthy(&pool, "a") && !is_healthy(&pool, "b"));

    for _ in 0..5 {
        client.send(post()).await.unwrap();
    }
    assert_eq!((is_healthy(&pool, "a"), start.elapsed()), (true, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn failing_fast_makes_one_node_a_circuit_breaker() {
    let node = Script::new().status(500).ok();
    let client = attempts(1).build(pool_of(strict().fail_fast(), [&node])).unwrap();
    assert_eq!(client.send(post()).await.unwrap().status(), 500);

    let refusal = client.send(post()).await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.report().outcome()), (ErrorKind::Overloaded, Outcome::NotProcessed));
    assert_eq!(node.attempts(), 1);

    sleep(ms(1_000)).await;
    assert_eq!(routes(&client, 3).await, ["a", "a", "a"]);
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_lets_a_write_fall_back() {
    let backup = Script::new();
    let pool = pool_of(strict().fail_fast(), [&Script::new().status(500)]);
    let client = attempts(2).fallback(surefoot::FallbackLayer::new(backup.clone())).build(pool).unwrap();
    assert_eq!(client.send(post()).await.unwrap().status(), 500);
    assert_eq!((client.send(post()).await.unwrap().status().as_u16(), backup.effects()), (200, 1));
}

#[tokio::test(start_paused = true)]
async fn successes_that_began_before_the_ejection_do_not_undo_it() {
    let pool = pool_of(strict(), [&Script::new().ok().after(ms(100)).times(10).status(500).after(ms(10))]);
    let client = attempts(1).build(pool.clone()).unwrap();
    futures_util::future::join_all((0..11).map(|_| client.send(get()))).await;
    assert!(!is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn a_callers_deadline_or_cancellation_is_not_held_against_a_node() {
    let pool = pool_of(strict(), [&Script::new().hang()]);
    let client = attempts(1).deadline(ms(100)).build(pool.clone()).unwrap();
    assert_eq!(client.send(get()).await.unwrap_err().kind(), ErrorKind::Deadline);
    timeout(ms(10), client.send(get())).await.unwrap_err();
    assert!(is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn losing_a_hedged_race_is_not_held_against_a_node() {
    let pool = pool_of(strict(), [&Script::new().hang(), &Script::new()]);
    let client = attempts(2).hedge(surefoot::HedgeLayer::after(ms(10))).build(pool.clone()).unwrap();
    assert_eq!(routes(&client, 1).await, ["ab"]);
    assert!(is_healthy(&pool, "a"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_the_requests_body_is_not_held_against_a_node() {
    let plain = tower::service_fn(async |request: http::Request<Body>| {
        request.into_body().collect().await.map_err(|_| "the stream was reset")?;
        Ok::<_, BoxError>(http::Response::new(String::new()))
    });
    let pool = strict().build([Node::new("a", plain), up("b")]).unwrap();
    let client = attempts(1).build(pool.clone()).unwrap();
    for _ in 0..2 {
        let broken = StreamBody::new(stream::iter([Ok(Frame::data(&b"half"[..])), Err(io::Error::other("disk"))]));
        client.send(post().map(|_| broken)).await.unwrap_err();
    }
    assert!(is_healthy(&pool, "a") && is_healthy(&pool, "b"));
}
