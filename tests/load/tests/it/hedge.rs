use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body::Frame;
use http_body_util::StreamBody;
use surefoot::{
    Body, Client, ClientBuilder, DeadlineLayer, Decision, Ending, ErrorKind, HedgeLayer, Outcome, Phase, Provider,
    Reason, RetryBudget, RetryPolicyLayer, Safety,
};
use surefoot_pool::{Node, Pool};
use surefoot_test::Script;
use tokio::time::{Instant, sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

fn hedging() -> ClientBuilder {
    Client::builder().hedge(HedgeLayer::after(ms(10)))
}

/// The answer, and how many milliseconds it took.
async fn timed(call: impl Future<Output = Answer>) -> (Answer, u128) {
    let start = Instant::now();
    (call.await, start.elapsed().as_millis())
}

/// A replay-safe upload of two chunks, the second of which comes after `gap` milliseconds.
fn upload(gap: u64) -> Request<Body> {
    let chunks = stream::iter([(0, "first,"), (gap, "second")]).then(|(wait, text)| async move {
        sleep(ms(wait)).await;
        Ok::<_, Infallible>(Frame::data(Bytes::from(text)))
    });
    Request::put("http://upstream.test/")
        .extension(Safety::ReplaySafe)
        .body(Body::new(StreamBody::new(chunks)))
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_fast_answer_is_not_hedged() {
    let upstream = Script::new().ok().after(ms(9));
    assert_eq!(in_turn(&over(hedging(), &upstream), 10).await, 10);
    sleep(ms(100)).await;
    assert_eq!(upstream.attempts(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_winning_hedge_is_read_whole_and_the_loser_is_dropped() {
    let upstream = Script::new().hang().ok().after(ms(5)).slow_body(vec![vec![7; 64 << 10]; 8], ms(1));
    let running = Running::default();
    let (answer, took) = timed(hedging().build(running.watch(&upstream)).unwrap().send(get())).await;

    assert_eq!((took, running.count()), (15, 0));
    let report = report(&answer);
    assert_eq!((report.outcome(), report.reason()), (Outcome::Answered, Reason::Answered));
    let [loser, winner] = report.attempts() else { panic!("{report}") };
    assert_eq!(loser.ending, Ending::Failed { kind: ErrorKind::Cancelled, phase: Phase::Read });
    assert_eq!((loser.decision, winner.started), (Some(Decision::Hedge), ms(10)));
    assert_eq!(answer.unwrap().into_body().bytes(1 << 20).await.unwrap(), vec![7; 512 << 10]);
}

#[tokio::test(start_paused = true)]
async fn the_first_attempt_can_still_win() {
    let upstream = Script::new().ok().after(ms(12)).body("first").hang();
    let running = Running::default();
    let (answer, took) = timed(hedging().build(running.watch(&upstream)).unwrap().send(get())).await;

    assert_eq!((took, upstream.attempts(), running.count()), (12, 2, 0));
    assert_eq!(report(&answer).outcome(), Outcome::Answered);
    assert_eq!(answer.unwrap().into_body().bytes(64).await.unwrap(), "first");
}

#[tokio::test(start_paused = true)]
async fn a_fast_failure_does_not_win() {
    let failures: [fn(Script) -> Script; 5] =
        [Script::refuse, Script::reset, |s| s.status(500), |s| s.status(503), |s| s.status(429)];
    for fail in failures {
        let hedge_fails = fail(Script::new().ok().after(ms(50)));
        let first_fails = fail(Script::new()).after(ms(20)).ok().after(ms(40));
        for upstream in [hedge_fails, first_fails] {
            let (answer, took) = timed(over(hedging(), &upstream).send(get())).await;
            assert!(is_ok(&answer), "{}", report(&answer));
            assert_eq!((took, upstream.attempts()), (50, 2));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_error_is_an_answer_and_wins() {
    let (answer, took) = timed(over(hedging(), &Script::new().hang().status(404)).send(get())).await;
    assert_eq!((answer.unwrap().status().as_u16(), took), (404, 10));
}

#[tokio::test(start_paused = true)]
async fn the_loser_is_dropped_at_once_even_if_the_call_goes_on() {
    let upstream = Script::new().hang().status(404).ok();
    let permits = std::sync::Arc::new(tokio::sync::Semaphore::new(2));
    let stack = ServiceBuilder::new()
        .layer(surefoot::AttemptBudgetLayer::new(3).unwrap())
        .layer(RetryPolicyLayer::default().also_retry(|_| true))
        .layer(HedgeLayer::after(ms(10)))
        .layer(tower::limit::GlobalConcurrencyLimitLayer::with_semaphore(permits.clone()))
        .service(upstream.clone());
    let call = tokio::spawn(stack.oneshot(Request::get("http://upstream.test/").body(Body::empty()).unwrap()));

    sleep(ms(20)).await;
    assert_eq!((upstream.attempts(), permits.available_permits()), (2, 2));
    assert_eq!(call.await.unwrap().unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn with_no_token_a_failure_is_returned_at_once() {
    // The first attempt fails before the hedge is due, and then after it was refused.
    for fails_after in [4, 14] {
        let upstream = Script::new().reset().after(ms(fails_after)).ok();
        let client = over(hedging().budget(RetryBudget::new(0.1, 0, ms(60_000)).unwrap()), &upstream);
        let (answer, took) = timed(client.send(get())).await;

        assert_eq!((took, upstream.attempts()), (fails_after.into(), 1));
        assert_eq!(answer.unwrap_err().report().reason(), Reason::BudgetSpent);
    }
}

#[tokio::test(start_paused = true)]
async fn hedges_and_retries_draw_on_one_cap() {
    for cap in 1..=5 {
        let upstream = Script::new().status(503).after(ms(20));
        let answer = over(hedging().attempts(cap), &upstream).send(get()).await;
        assert_eq!((upstream.attempts(), report(&answer).reason()), (cap as usize, Reason::AttemptsSpent));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_never_starts_does_not_cost_the_retry() {
    let upstream = Script::new().reset().after(ms(20)).ok();
    let stack = ServiceBuilder::new()
        .layer(RetryPolicyLayer::default())
        .layer(HedgeLayer::after(ms(10)))
        .concurrency_limit(1)
        .service(upstream.clone());

    assert!(is_ok(&stack.oneshot(get()).await));
    assert_eq!(upstream.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn writes_and_upgrades_are_never_hedged() {
    let unsafe_get = Request::get("http://upstream.test/").extension(Safety::Write).body(Body::empty()).unwrap();
    let upgrade = Request::get("http://upstream.test/").header("upgrade", "websocket").body(Body::empty()).unwrap();
    let keyed = hedging().keys(Provider::stripe_v1());
    for (builder, request) in [(hedging(), post()), (keyed, post()), (hedging(), unsafe_get), (hedging(), upgrade)] {
        let upstream = Script::new().ok().after(ms(100));
        over(builder, &upstream).send(request).await.unwrap();
        assert_eq!((upstream.attempts(), upstream.effects()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_safe_body_is_hedged_only_once_it_is_all_recorded() {
    for (gap, attempts) in [(2, 2), (20, 1)] {
        let upstream = Script::new().ok().after(ms(100));
        over(hedging(), &upstream).send(upload(gap)).await.unwrap();

        assert_eq!(upstream.attempts(), attempts);
        assert!(upstream.history().iter().all(|attempt| attempt.complete && attempt.body == "first,second"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_to_another_node() {
    let (stuck, healthy) = (Script::new().hang(), Script::new().ok());
    let pool = Pool::builder().build([Node::new("stuck", stuck.clone()), Node::new("healthy", healthy.clone())]);
    let client = hedging().build(pool.unwrap()).unwrap();

    assert_eq!(in_turn(&client, 4).await, 4);
    assert!(stuck.attempts() >= 2);
    assert_eq!(healthy.attempts(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_pool_s_only_node_gets_no_hedge() {
    let only = Script::new().ok().after(ms(100));
    let client = hedging().build(Pool::builder().build([Node::new("only", only.clone())]).unwrap()).unwrap();
    assert_eq!((in_turn(&client, 1).await, only.attempts()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_both_attempts_and_bars_a_late_hedge() {
    for (deadline, attempts) in [(100, 2), (14, 1)] {
        let (upstream, running) = (Script::new().hang(), Running::default());
        let layer = DeadlineLayer::new(ms(deadline)).useful_attempt(ms(5)).unwrap();
        let (answer, took) =
            timed(hedging().deadline(layer).build(running.watch(&upstream)).unwrap().send(get())).await;

        assert_eq!(answer.unwrap_err().kind(), ErrorKind::Deadline);
        assert_eq!((took, upstream.attempts(), running.count()), (deadline.into(), attempts, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_call_drops_both_attempts() {
    let (upstream, running) = (Script::new().hang(), Running::default());
    let client = hedging().build(running.watch(&upstream)).unwrap();
    timeout(ms(50), client.send(get())).await.unwrap_err();
    assert_eq!((upstream.attempts(), running.count()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_hedge_was_told_of_binds_the_retry() {
    let upstream = Script::new().reset().after(ms(50)).status(429).retry_after(2).ok();
    assert!(is_ok(&over(hedging().attempts(3), &upstream).send(get()).await));
    assert!(upstream.history()[2].offset >= ms(2_010));
}

#[tokio::test(start_paused = true)]
async fn hedging_stops_while_everything_is_slow_and_then_resumes() {
    let slow = Script::new().ok().after(ms(100));
    let builder = hedging().budget(RetryBudget::unlimited());
    in_turn(&over(builder.clone(), &slow), 500).await;
    assert!((501..=520).contains(&slow.attempts()), "{} attempts", slow.attempts());

    let recovered = over(builder, &Script::new().ok().times(128).hang().ok());
    in_turn(&recovered, 128).await;
    assert_eq!(timed(recovered.send(get())).await.1, 10);
}

#[tokio::test(start_paused = true)]
async fn a_tracked_delay_follows_the_latency() {
    let builder = Client::builder().hedge(HedgeLayer::default());
    let cold = Script::new().ok().after(ms(1_000));
    in_turn(&over(builder.clone(), &cold), 1).await;
    assert_eq!(cold.attempts(), 1, "nothing is measured yet");

    for latency in [20, 80, 5] {
        in_turn(&over(builder.clone(), &Script::new().ok().after(ms(latency))), 1_200).await;
        let (_, took) = timed(over(builder.clone(), &Script::new().hang().ok()).send(get())).await;
        assert_eq!(took, latency.into());
    }
}

#[test]
fn a_percentile_that_cannot_work_is_an_error() {
    for percentile in [0.95, 100.0, -1.0, f64::NAN] {
        assert!(HedgeLayer::at_percentile(percentile).is_err(), "{percentile}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_uses_up_the_task_s_budget_is_not_hedged() {
    let upstream = Script::new().ok();
    let greedy = ServiceExt::<Request<Body>>::and_then(upstream.clone(), async |response| {
        sleep(ms(10)).await;
        // The answer comes just after the hedge has been found due.
        tokio::task::yield_now().await;
        while tokio::task::coop::has_budget_remaining() {
            tokio::task::coop::consume_budget().await;
        }
        Ok::<_, surefoot::Error>(response)
    });
    let call = ServiceBuilder::new().layer(HedgeLayer::after(ms(10))).service(greedy).oneshot(get());
    assert_eq!(report(&tokio::spawn(call).await.unwrap()).attempts().len(), 1);
    assert_eq!(upstream.attempts(), 1);
}
