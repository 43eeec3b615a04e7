use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use surefoot::{Body, Deadline, DeadlineLayer, ErrorKind, Outcome, Phase, Reason, RetryPolicyLayer};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::limit::ConcurrencyLimit;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{arrivals, attempts, get, ms, post, report, text, timed, with};

fn deadline(millis: u64) -> DeadlineLayer {
    DeadlineLayer::new(ms(millis))
}

fn hung() -> Script {
    Script::new().apply_then_hang()
}

#[tokio::test(start_paused = true)]
async fn a_hung_write_ends_at_the_deadline_as_uncertain() {
    let (answer, took) = timed(deadline(500).layer(hung()).oneshot(post())).await;
    let error = answer.unwrap_err();
    assert_eq!((took, error.kind(), error.phase()), (ms(500), ErrorKind::Deadline, Phase::Read));
    assert_eq!((error.report().outcome(), error.report().reason()), (Outcome::Uncertain, Reason::NoTimeLeft));
}

#[tokio::test(start_paused = true)]
async fn nested_deadlines_only_tighten() {
    for (outer, inner) in [(300, 900), (900, 300)] {
        let (_, took) = timed((deadline(outer), deadline(inner)).layer(hung()).oneshot(get())).await;
        assert_eq!(took, ms(300));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_overrides_the_deadline_in_both_directions() {
    for millis in [100, 5_000] {
        let (_, took) = timed(deadline(1_000).layer(hung()).oneshot(with(get(), Deadline::after(ms(millis))))).await;
        assert_eq!(took, ms(millis));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_with_less_than_a_useful_attempt_left() {
    let upstream = hung();
    let stack = deadline(1_000).useful_attempt(ms(200)).unwrap().layer(upstream.clone());
    let error = stack.oneshot(with(post(), Deadline::after(ms(150)))).await.unwrap_err();
    assert_eq!((upstream.attempts(), error.report().outcome()), (0, Outcome::NotProcessed));

    let upstream = Script::new().reset().after(ms(850));
    let stack = (deadline(1_000).useful_attempt(ms(200)).unwrap(), RetryPolicyLayer::gateway()).layer(upstream.clone());
    let error = stack.oneshot(get()).await.unwrap_err();
    assert_eq!(
        (upstream.attempts(), error.kind(), error.report().reason()),
        (1, ErrorKind::Network, Reason::NoTimeLeft)
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_states_the_time_that_it_really_has() {
    let upstream = hung();
    let policy = RetryPolicyLayer::client().backoff(Duration::ZERO, Duration::ZERO).unwrap();
    let stack = (deadline(250).attempt_timeout(ms(100)).unwrap(), attempts(9), policy).layer(upstream.clone());
    stack.oneshot(get()).await.unwrap_err();
    let stated: Vec<_> =
        upstream.history().iter().map(|attempt| attempt.headers["x-request-timeout-ms"].clone()).collect();
    assert_eq!(stated, ["100", "100", "50"]);
    assert_eq!(arrivals(&upstream), [0, 100, 200]);
}

#[tokio::test(start_paused = true)]
async fn the_reserve_is_kept_from_attempts_and_left_to_the_body() {
    let layers = (deadline(1_000).reserve(ms(300)).unwrap(), RetryPolicyLayer::default());
    assert_eq!(timed(layers.layer(hung()).oneshot(get())).await.1, ms(700));

    let upstream = Script::new().ok().slow_body(["a", "b", "c"], ms(300));
    assert_eq!(text(layers.layer(upstream).oneshot(get()).await.unwrap()).await, "abc");
}

#[tokio::test(start_paused = true)]
async fn the_body_is_cut_off_with_an_error_unless_the_deadline_is_for_headers_only() {
    let slow = Script::new().ok().slow_body(["a"; 10], ms(300));
    let mut body = deadline(1_000).layer(slow.clone()).oneshot(post()).await.unwrap().into_body();
    let (error, took) = timed((&mut body).collect()).await;
    let error = error.unwrap_err();
    assert_eq!((took, error.kind(), error.phase()), (ms(1_000), ErrorKind::Deadline, Phase::Body));
    assert_eq!((error.report().outcome(), error.report().reason()), (Outcome::Answered, Reason::ResponseBegun));
    assert!(body.frame().await.unwrap().is_err(), "reading on must not find a clean end");

    let response = deadline(1_000).headers_only().layer(slow.clone()).oneshot(get()).await.unwrap();
    assert_eq!(text(response).await.len(), 10);
    let response =
        deadline(1_000).layer(slow).oneshot(with(get(), Deadline::after(ms(50)).headers_only())).await.unwrap();
    assert_eq!(text(response).await.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_timeout_does_not_cut_the_body() {
    let slow = Script::new().ok().slow_body(["a"; 3], ms(300));
    let response = deadline(1_000).attempt_timeout(ms(100)).unwrap().layer(slow).oneshot(get()).await.unwrap();
    assert_eq!(text(response).await, "aaa");
}

#[tokio::test(start_paused = true)]
async fn an_endless_body_that_is_always_ready_is_cut_off_too() {
    let endless = service_fn(async |_: Request<Body>| {
        let frames = futures_util::stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::from("a"))));
        Ok::<_, Infallible>(Response::new(StreamBody::new(frames)))
    });
    let mut body = deadline(100).layer(endless).oneshot(get()).await.unwrap().into_body();
    assert!(body.frame().await.unwrap().is_ok());
    sleep(ms(100)).await;
    assert_eq!(body.frame().await.unwrap().unwrap_err().kind(), ErrorKind::Deadline);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_readiness_between_attempts_counts_and_the_response_is_kept() {
    let upstream = Script::new().status(503).slow_body(["busy"], ms(5)).hang();
    let limited = ConcurrencyLimit::new(upstream, 1);
    let hog = limited.clone();
    tokio::spawn(async {
        sleep(ms(10)).await;
        hog.oneshot(get()).await
    });

    let (answer, took) = timed((deadline(500), RetryPolicyLayer::default()).layer(limited).oneshot(get())).await;

    assert_eq!((took, report(&answer).reason()), (ms(490), Reason::NoTimeLeft));
    assert_eq!(text(answer.unwrap()).await, "busy");
}

#[tokio::test(start_paused = true)]
async fn the_largest_durations_do_not_panic() {
    let max = Duration::MAX;
    let deadline = DeadlineLayer::new(max).attempt_timeout(max).unwrap().reserve(ms(1)).unwrap();
    let policy = RetryPolicyLayer::default().max_retry_time(max).backoff(ms(1), max).unwrap();
    for request in [get(), with(get(), Deadline::after(max))] {
        let stack = (deadline.clone(), policy.clone()).layer(Script::new().reset().ok().after(ms(10)));
        assert_eq!(stack.oneshot(request).await.unwrap().status(), 200);
    }
}

#[test]
fn timers_serve_one_runtime_after_another_on_the_same_thread() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (first, second) = (runtime(), runtime());
    let check = |runtime: &tokio::runtime::Runtime| {
        runtime.block_on(async {
            deadline(9_000).layer(Script::new().ok().after(ms(1))).oneshot(get()).await.unwrap();
            assert_eq!(timed(deadline(100).layer(hung()).oneshot(get())).await.1, ms(100));
            deadline(9_000).layer(Script::new().ok().after(ms(1))).oneshot(get()).await.unwrap();
        });
    };
    check(&first);
    check(&second);
    drop(second);
    check(&first);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_first_polled_after_its_deadline_starts_nothing() {
    // The first call leaves a timer behind for the second to reuse.
    let upstream = Script::new().ok().after(ms(1));
    deadline(500).layer(upstream.clone()).oneshot(post()).await.unwrap();
    for _ in 0..2 {
        let late = tower::Service::call(&mut deadline(1_000).layer(upstream.clone()), post());
        sleep(ms(2_000)).await;
        assert_eq!((late.await.unwrap_err().kind(), upstream.attempts()), (ErrorKind::Deadline, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_that_breaks_off_was_answered() {
    let cut = Script::new().ok().body("abc").cut_body();
    let response = deadline(1_000).headers_only().layer(cut).oneshot(post()).await.unwrap();
    assert_eq!(response.into_body().bytes(99).await.unwrap_err().report().outcome(), Outcome::Answered);
}
