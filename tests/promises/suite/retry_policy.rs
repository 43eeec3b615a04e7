use std::time::Duration;

use http::{Method, Request, StatusCode};
use surefoot::{Body, Decision, Ending, Facts, Outcome, Reason, Requests, RetryAfterLayer, RetryPolicyLayer, Safety};
use surefoot_test::Script;
use tower::limit::ConcurrencyLimit;
use tower::{Layer, ServiceExt};

use crate::support::{arrivals, attempts, get, ms, post, report, text, timed, with};

async fn is_repeated(policy: &RetryPolicyLayer, method: Method, uri: &str) -> bool {
    let upstream = Script::new().apply_then_reset().ok();
    let request = Request::builder().method(method).uri(uri).header("x-dry-run", "1").body(Body::empty()).unwrap();
    policy.layer(upstream).oneshot(request).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn safety_is_declared_by_method_path_or_predicate() {
    let safe = |requests| RetryPolicyLayer::default().declare(Safety::ReplaySafe, requests);
    let cases = [
        (safe(Requests::idempotent()), Method::PUT, "/a", true),
        (safe(Requests::idempotent()), Method::DELETE, "/a", true),
        (safe(Requests::idempotent()), Method::PATCH, "/a", false),
        (safe(Requests::method(Method::PATCH)), Method::PATCH, "/a", true),
        (safe(Requests::path("/search")), Method::POST, "/search?q=1", true),
        (safe(Requests::path("search")), Method::POST, "/search", true),
        (safe(Requests::path("/search")), Method::POST, "/search/save", false),
        (safe(Requests::under("/carts/")), Method::POST, "/carts/7", true),
        (safe(Requests::under("/carts")), Method::POST, "/carts", true),
        (safe(Requests::under("/carts")), Method::POST, "/carts-old", false),
        (safe(Requests::under("/carts")), Method::POST, "/carts/../charges", false),
        (safe(Requests::under("/carts")), Method::POST, "/carts/%2E%2e/charges", false),
        (safe(Requests::matching(|head| head.headers.contains_key("x-dry-run"))), Method::POST, "/a", true),
        (safe(Requests::under("/")).declare(Safety::Write, Requests::path("/pay")), Method::GET, "/pay", false),
    ];
    for (policy, method, uri, expected) in cases {
        assert_eq!(is_repeated(&policy, method.clone(), uri).await, expected, "{method} {uri}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_overrides_every_declaration() {
    let upstream = Script::new().apply_then_reset().ok();
    let policy = RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::under("/"));
    policy.layer(upstream.clone()).oneshot(with(post(), Safety::Write)).await.unwrap_err();
    assert_eq!(upstream.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_declaration_holds_for_the_layers_above_it() {
    let upstream = Script::new().status(429).retry_after(1).ok();
    let policy = RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::method(Method::POST));
    let response = (RetryAfterLayer::default(), policy).layer(upstream).oneshot(post()).await.unwrap();
    assert_eq!(response.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_custom_rule_adds_to_the_defaults_and_repeats_no_write() {
    let policy = RetryPolicyLayer::default()
        .also_retry(|facts| facts.headers.is_some_and(|headers| headers.contains_key("x-flaky")));
    let flaky = || Script::new().apply_then_status(500).header("x-flaky", "1").ok();

    let response = policy.layer(flaky()).oneshot(get()).await;
    assert_eq!(report(&response).attempts()[0].decision.unwrap().reason(), Reason::CustomRule);
    assert!(is_repeated(&policy, Method::GET, "/").await);

    let upstream = flaky();
    let response = policy.layer(upstream.clone()).oneshot(post()).await;
    assert_eq!((upstream.effects(), report(&response).reason()), (1, Reason::MayHaveBeenApplied));
}

#[tokio::test(start_paused = true)]
async fn a_declared_rejection_retries_a_write() {
    let policy = RetryPolicyLayer::default().rejects_unprocessed_with(StatusCode::TOO_MANY_REQUESTS).unwrap();
    let upstream = Script::new().status(429).retry_after(2).status(429).ok();
    let stack = (attempts(3), policy.clone(), RetryAfterLayer::default()).layer(upstream.clone());
    assert_eq!(stack.oneshot(post()).await.unwrap().status(), 200);
    assert!(arrivals(&upstream)[1] >= 2_000);

    let answer = policy.layer(Script::new().status(429)).oneshot(post()).await;
    assert_eq!(report(&answer).outcome(), Outcome::NotProcessed);
}

async fn backoffs(seed: u64) -> Vec<u128> {
    let upstream = Script::new().status(503);
    (attempts(8), RetryPolicyLayer::default().seed(seed)).layer(upstream.clone()).oneshot(get()).await.unwrap();
    arrivals(&upstream).windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_to_its_maximum_with_repeatable_jitter() {
    let waits = backoffs(1).await;
    assert_eq!(waits.len(), 7);
    for (wait, most) in waits.iter().zip([100, 200, 400, 800, 1_600, 2_000, 2_000]) {
        assert!((most / 2..=most).contains(wait), "{waits:?}");
    }
    assert_eq!(waits, backoffs(1).await);
    assert_ne!(waits, backoffs(2).await);
}

#[tokio::test(start_paused = true)]
async fn no_retry_starts_after_the_retry_time_and_none_is_interrupted() {
    let upstream = Script::new().reset().after(ms(400));
    let policy = RetryPolicyLayer::gateway().max_retry_time(ms(1_000));
    let (answer, took) = timed((attempts(9), policy).layer(upstream.clone()).oneshot(get())).await;
    assert_eq!((arrivals(&upstream), took), (vec![0, 400, 800], ms(1_200)));
    assert_eq!(report(&answer).reason(), Reason::RetryTimeSpent);
}

#[tokio::test(start_paused = true)]
async fn a_hint_on_a_502_lengthens_the_backoff_or_ends_the_call() {
    let upstream = Script::new().status(502).retry_after(3).ok();
    RetryPolicyLayer::default().layer(upstream.clone()).oneshot(get()).await.unwrap();
    assert!(arrivals(&upstream)[1] >= 3_000);

    let answer = RetryPolicyLayer::default().layer(Script::new().status(502).retry_after(31)).oneshot(get()).await;
    assert_eq!(report(&answer).reason(), Reason::WaitTooLong);
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_the_last_real_response() {
    let upstream = Script::new().status(503).body("first").status(502).body("second");
    let answer = RetryPolicyLayer::default().layer(upstream).oneshot(get()).await;
    assert_eq!(report(&answer).reason(), Reason::AttemptsSpent);
    assert_eq!(text(answer.unwrap()).await, "second");
}

#[tokio::test(start_paused = true)]
async fn doubt_sticks_through_a_refusal_and_is_lifted_by_a_success() {
    for (second, outcome) in [
        (Script::refuse as fn(_) -> _, Outcome::Uncertain),
        (|script: Script| script.status(412), Outcome::Uncertain),
        (Script::ok, Outcome::Answered),
    ] {
        let upstream = second(Script::new().apply_then_reset());
        let answer = RetryPolicyLayer::default().layer(upstream).oneshot(with(post(), Safety::ReplaySafe)).await;
        assert_eq!(report(&answer).outcome(), outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_is_readied_and_no_permit_is_held_during_backoff() {
    let upstream = Script::new().status(503).ok().status(503).ok();
    let limited = ConcurrencyLimit::new(upstream.clone(), 1);
    let retrying = (attempts(3), RetryPolicyLayer::default()).layer(limited.clone()).oneshot(get());
    let bystander = async {
        tokio::time::sleep(ms(10)).await;
        timed(limited.oneshot(get())).await.1
    };

    let (answer, waited) = tokio::join!(retrying, bystander);

    assert_eq!((report(&answer).attempts().len(), upstream.attempts(), waited), (3, 4, Duration::ZERO));
}

#[test]
fn the_decision_is_a_pure_function() {
    let mut facts = Facts::new(Safety::Read, Ending::Status(StatusCode::SERVICE_UNAVAILABLE));
    let decide = |facts: &Facts<'_>| RetryPolicyLayer::client().decide(facts);
    assert_eq!(decide(&facts), Decision::Retry { wait: ms(50), reason: Reason::SafeToRepeat });
    facts.retries = u32::MAX;
    assert_eq!(decide(&facts), Decision::Retry { wait: ms(1_000), reason: Reason::SafeToRepeat });
    facts.time_left = Some(ms(900));
    assert_eq!(decide(&facts), Decision::Stop(Reason::NoTimeLeft));
    facts.has_other_node = true;
    assert_eq!(decide(&facts), Decision::Retry { wait: Duration::ZERO, reason: Reason::SafeToRepeat });
}
