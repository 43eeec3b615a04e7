//! The default decisions, cell by cell.

use http::{Method, Request};
use surefoot::{Body, DeadlineLayer, Outcome, Reason, RetryAfterLayer, RetryPolicyLayer, Safety};
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

use crate::oracle::ATTEMPT_TIMEOUT;
use crate::support::{arrivals, ms, post, report, with};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Retry,
    Stop(Reason),
    Uncertain,
}
use Cell::{Retry, Stop, Uncertain};

const NO_RULE: Cell = Stop(Reason::NotRetryable);
const LEFT: Cell = Stop(Reason::WaitRequested);

/// What happened, how to script it, and the cells for a write, for `gateway` and for `client`.
type Row = (&'static str, Box<dyn Fn() -> Script>, [Cell; 3]);

fn rows() -> Vec<Row> {
    let status = |status| -> Box<dyn Fn() -> Script> { Box::new(move || Script::new().status(status)) };
    vec![
        ("refused", Box::new(|| Script::new().refuse()), [Retry; 3]),
        ("dial timeout", Box::new(|| Script::new().dial_timeout(ms(50))), [Retry; 3]),
        ("attempt timeout while dialling", Box::new(|| Script::new().dial_timeout(ms(5_000))), [Retry; 3]),
        ("reset", Box::new(|| Script::new().apply_then_reset()), [Uncertain, Retry, Retry]),
        ("closed", Box::new(|| Script::new().apply_then_close()), [Uncertain, Retry, Retry]),
        ("attempt timeout", Box::new(|| Script::new().apply_then_hang()), [Uncertain, NO_RULE, Retry]),
        ("502", status(502), [Uncertain, NO_RULE, Retry]),
        ("503", status(503), [Uncertain, NO_RULE, Retry]),
        ("504", status(504), [Uncertain, NO_RULE, Retry]),
        (
            "503 with junk",
            Box::new(|| Script::new().status(503).header("retry-after", "soon")),
            [Uncertain, NO_RULE, Retry],
        ),
        ("429 with a hint", Box::new(|| Script::new().status(429).retry_after(1)), [LEFT; 3]),
        ("503 with a hint", Box::new(|| Script::new().status(503).retry_after(1)), [LEFT; 3]),
        ("429", status(429), [NO_RULE; 3]),
        ("500", status(500), [Uncertain, NO_RULE, NO_RULE]),
        ("507", status(507), [Uncertain, NO_RULE, NO_RULE]),
        ("400", status(400), [NO_RULE; 3]),
        ("404", status(404), [NO_RULE; 3]),
        ("408", status(408), [Uncertain, NO_RULE, NO_RULE]),
        ("upgrade", status(101), [Stop(Reason::Answered); 3]),
        ("response begun", Box::new(|| Script::new().ok().body("half").cut_body()), [Stop(Reason::Answered); 3]),
    ]
}

async fn cell(policy: RetryPolicyLayer, first: Script, request: Request<Body>, is_write: bool) -> Cell {
    let upstream = first.ok();
    let deadline = DeadlineLayer::new(ms(5_000)).attempt_timeout(ATTEMPT_TIMEOUT).unwrap();
    let report = report(&(deadline, policy).layer(upstream.clone()).oneshot(request).await);
    match (upstream.attempts(), report.outcome(), report.reason()) {
        (2, Outcome::Answered, Reason::Answered) => Retry,
        (1, Outcome::Uncertain, Reason::MayHaveBeenApplied) => Uncertain,
        (1, outcome, reason) if outcome == Outcome::Answered || !is_write => Stop(reason),
        other => panic!("no cell reads {other:?}"),
    }
}

fn request(method: Method) -> Request<Body> {
    Request::builder().method(method).uri("http://shop.test/").body(Body::empty()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn writes_follow_the_table_under_both_presets() {
    for (row, first, [expected, ..]) in rows() {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::from_bytes(b"LOCK").unwrap()] {
            for policy in [RetryPolicyLayer::client(), RetryPolicyLayer::gateway()] {
                assert_eq!(
                    cell(policy, first(), request(method.clone()), true).await,
                    expected,
                    "{method} after {row}"
                );
            }
        }
        let unsafe_get = with(request(Method::GET), Safety::Write);
        assert_eq!(
            cell(RetryPolicyLayer::client(), first(), unsafe_get, true).await,
            expected,
            "unsafe GET after {row}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn reads_and_replay_safe_requests_follow_the_table() {
    for (row, first, [_, gateway, client]) in rows() {
        for (policy, expected) in [(RetryPolicyLayer::gateway(), gateway), (RetryPolicyLayer::client(), client)] {
            let reads = [Method::GET, Method::HEAD, Method::OPTIONS].map(request);
            for request in reads.into_iter().chain([with(post(), Safety::ReplaySafe)]) {
                let name = format!("{} after {row} under {policy:?}", request.method());
                assert_eq!(cell(policy.clone(), first(), request, false).await, expected, "{name}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_gateway_preset_never_sleeps() {
    let upstream = Script::new().reset().ok();
    RetryPolicyLayer::gateway().layer(upstream.clone()).oneshot(request(Method::GET)).await.unwrap();
    assert_eq!(arrivals(&upstream), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_once_however_many_retry_layers_see_it() {
    for first in [
        Script::new().apply_then_status(503).retry_after(0),
        Script::new().apply_then_reset(),
        Script::new().apply_then_hang(),
    ] {
        let retries = (RetryPolicyLayer::client(), RetryAfterLayer::default(), RetryPolicyLayer::client());
        let stack = (DeadlineLayer::new(ms(9_000)).attempt_timeout(ms(1_000)).unwrap(), retries).layer(first.clone());
        let answer = stack.oneshot(post()).await;
        assert_eq!((first.attempts(), report(&answer).reason()), (1, Reason::MayHaveBeenApplied));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_header_alone_unlocks_nothing() {
    let upstream = Script::new().apply_then_reset().ok();
    let request = Request::post("/charges").header("idempotency-key", "k1").body(Body::empty()).unwrap();
    let error = RetryPolicyLayer::default().layer(upstream.clone()).oneshot(request).await.unwrap_err();
    assert_eq!(upstream.effects(), 1);
    assert_eq!(
        error.to_string(),
        "the connection failed while waiting for the response; the request may have been applied, so check before sending it again"
    );
}
