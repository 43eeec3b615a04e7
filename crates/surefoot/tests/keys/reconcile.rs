//! What each finding of a look-up leads to.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use parking_lot::Mutex;
use surefoot::{
    Body, Client, Deadline, ErrorKind, FallbackLayer, Finding, Outcome, Provider, Reason, ReconcileLayer, Requests,
    Retention, RetryPolicyLayer, Safety,
};
use surefoot_test::Script;
use tokio::time::{Instant, advance};
use tower::{ServiceBuilder, ServiceExt};

use crate::bank::{Bank, Fault, SETTLE_TIME};
use crate::support::*;

fn found() -> Finding {
    Finding::Applied(Response::new("found".into()))
}

fn unkeyed(bank: &Bank) -> Client {
    builder().reconcile(bank.lookup()).build(bank.transport()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_found_returns_the_look_ups_result() {
    let bank = Bank::new([Fault::LoseReply]);
    let answer = unkeyed(&bank).send(charge()).await;
    assert_eq!((report(&answer).outcome(), report(&answer).reason()), (Outcome::Answered, Reason::Reconciled));
    assert_eq!((text(answer).await.as_str(), bank.attempts()), ("found", 1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_not_applied_is_sent_again_within_the_calls_attempts() {
    let upstream = Script::new().reset();
    let client = builder().reconcile(finds(|| Finding::NotApplied)).build(upstream.clone()).unwrap();
    let report = report(&client.send(charge()).await);
    assert_eq!(
        (upstream.attempts(), report.outcome(), report.reason()),
        (3, Outcome::NotProcessed, Reason::AttemptsSpent)
    );
    assert_eq!(report.attempts()[0].decision.unwrap().reason(), Reason::NotApplied);
}

#[tokio::test(start_paused = true)]
async fn a_look_up_that_cannot_tell_hands_back_the_key_and_the_doubt() {
    // Without a settle time, "not found" tells no more.
    for finding in [|| Finding::CannotTell, || Finding::NotFound] {
        let upstream = Script::new().apply_then_reset();
        let client = builder().keys(Provider::ietf()).reconcile(finds(finding)).build(upstream.clone()).unwrap();
        let report = report(&client.send(charge()).await);
        assert_eq!(
            (upstream.attempts(), report.outcome(), report.reason()),
            (1, Outcome::Uncertain, Reason::DuplicateRisk)
        );
        assert_eq!(report.key(), Some(&upstream.history()[0].headers[KEY]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_look_up_that_cannot_tell_is_no_duplicate_risk_while_the_key_is_retained() {
    let bank = Bank::new([Fault::LoseReply; 3]);
    let client = builder().keys(bank.provider()).reconcile(finds(|| Finding::CannotTell));
    let report = report(&client.build(bank.transport()).unwrap().send(charge()).await);
    assert_eq!((report.outcome(), report.reason()), (Outcome::Uncertain, Reason::AttemptsSpent));
}

#[tokio::test(start_paused = true)]
async fn not_found_is_no_proof_while_the_first_attempt_may_be_running() {
    for (fault, attempts, result) in [(Fault::Slow(50 * SECOND), 1, "found"), (Fault::LoseRequest, 2, "charged")] {
        let bank = Bank::new([fault]);
        let answer = unkeyed(&bank).send(charge()).await;
        assert_eq!((text(answer).await.as_str(), bank.attempts(), bank.charges()), (result, attempts, 1));
        let lookups = bank.books().lookups.clone();
        assert_eq!(lookups[1] - lookups[0], SETTLE_TIME);
    }
}

#[tokio::test(start_paused = true)]
async fn a_look_up_that_began_before_the_settle_time_is_no_proof_however_late_it_ends() {
    let began = Arc::new(Mutex::new(Vec::new()));
    let lookup = ReconcileLayer::new({
        let began = began.clone();
        move |_| {
            began.lock().push(Instant::now());
            async {
                tokio::time::sleep(9 * SECOND).await;
                Finding::NotFound
            }
        }
    });
    let upstream = Script::new().reset().ok();
    builder().reconcile(lookup.settle_time(5 * SECOND)).build(upstream.clone()).unwrap().send(charge()).await.unwrap();
    assert_eq!((began.lock().len(), upstream.history()[1].offset), (2, 18 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_settle_time_that_does_not_fit_the_deadline_is_not_waited_for() {
    let (bank, began) = (Bank::new([Fault::LoseRequest]), Instant::now());
    let client = builder().deadline(SETTLE_TIME / 2).reconcile(bank.lookup()).build(bank.transport()).unwrap();
    let error = client.send(charge()).await.unwrap_err();
    assert_eq!((bank.attempts(), error.report().reason(), began.elapsed()), (1, Reason::DuplicateRisk, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_loaded_operation_may_have_been_sent_just_before_the_crash() {
    let (bank, provider) = (Bank::new([Fault::Slow(50 * SECOND)]), Provider::keyless("shop"));
    let (operation, request) = begin(&provider).await;
    let stored = store(&operation);
    advance(HOUR).await;
    tokio::time::timeout(SECOND, unkeyed(&bank).send(request)).await.unwrap_err();

    let answer = unkeyed(&bank).send(resumed(&load(&stored), &provider).await).await;
    assert_eq!((text(answer).await.as_str(), bank.charges()), ("found", 1));
}

#[tokio::test(start_paused = true)]
async fn the_look_up_and_its_result_run_under_the_deadline() {
    let hangs = ReconcileLayer::new(|_| async {
        assert!(Deadline::current().unwrap().time_left() <= 5 * SECOND);
        std::future::pending().await
    });
    let trickles = ReconcileLayer::new(|write| async {
        let slow = Script::new().ok().slow_body(["found"], HOUR);
        Finding::Applied(slow.oneshot(write).await.unwrap())
    });
    for (lookup, reason) in [(hangs, Reason::DuplicateRisk), (trickles, Reason::ResponseBegun)] {
        let began = Instant::now();
        let client = builder().deadline(5 * SECOND).reconcile(lookup).build(Script::new().apply_then_reset()).unwrap();
        let error = async { client.send(charge()).await?.into_body().bytes(99).await }.await.unwrap_err();
        assert_eq!((error.report().reason(), began.elapsed()), (reason, 5 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn the_look_up_gets_the_write_with_its_key_and_body() {
    let echo = ReconcileLayer::new(|write: Request<Body>| async {
        let (head, body) = write.into_parts();
        let mut response = Response::new(body);
        *response.headers_mut() = head.headers;
        Finding::Applied(response)
    });
    let upstream = Script::new().apply_then_reset();
    let answer = builder().keys(Provider::ietf()).reconcile(echo).build(upstream.clone()).unwrap().send(charge()).await;
    assert_eq!(answer.as_ref().unwrap().headers()[KEY], upstream.history()[0].headers[KEY]);
    assert_eq!(text(answer).await, "amount=500");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_looked_up_unless_a_write_is_in_doubt() {
    let read = Request::get("/charges").body(Body::empty()).unwrap();
    let mismatch = Script::new().reset().status(400).body("idempotency_error");
    for (client, upstream, request) in [
        (builder(), Script::new().ok(), charge()),
        (builder(), Script::new().status(402), charge()),
        (builder(), Script::new().refuse(), charge()),
        (builder(), Script::new().reset(), read),
        (builder().keys(Provider::stripe_v1()), mismatch, charge_with_key("order-7")),
    ] {
        let answer = client.reconcile(finds(found)).build(upstream).unwrap().send(request).await;
        assert_ne!(report(&answer).reason(), Reason::Reconciled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_look_up_at_the_primary_says_nothing_of_what_a_fallback_did() {
    let backup = Script::new().apply_then_reset();
    let stack = ServiceBuilder::new()
        .layer(finds(|| Finding::NotApplied))
        .layer(FallbackLayer::new(backup.clone()))
        .service(Script::new().refuse());
    let error = stack.oneshot(charge()).await.unwrap_err();
    assert_eq!((backup.effects(), error.report().outcome()), (1, Outcome::Uncertain));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_after_a_lost_reply_may_be_our_own_write() {
    let retry = RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::idempotent());
    let put = || Request::put("/files/a").header("if-none-match", "*").body(Body::from("text")).unwrap();
    for status in [409, 412] {
        let upstream = || Script::new().apply_then_reset().status(status);
        let answer = builder().retry(retry.clone()).build(upstream()).unwrap().send(put()).await;
        assert_eq!(report(&answer).outcome(), Outcome::Uncertain);
        assert_eq!(answer.unwrap().status(), status);

        let answer =
            builder().retry(retry.clone()).reconcile(finds(found)).build(upstream()).unwrap().send(put()).await;
        assert_eq!((report(&answer).attempts().len(), text(answer).await.as_str()), (2, "found"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resumed_write_that_is_safe_to_repeat_needs_no_proof() {
    let (bank, operation) = after(Fault::LoseRequest).await;
    advance(DAY).await;
    let retry = RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::path("/charges"));
    let client = builder().retry(retry).reconcile(finds(|| Finding::CannotTell)).build(bank.transport()).unwrap();
    assert_eq!(text(client.send(resumed(&operation, &bank.provider()).await).await).await, "charged");
}

#[tokio::test(start_paused = true)]
async fn proof_that_nothing_was_applied_does_not_make_the_key_younger() {
    let (bank, operation) = after(Fault::LoseRequest).await;
    advance(22 * HOUR).await;
    bank.books().faults.push_back(Fault::LoseReply);
    let answer = reconciling(&bank).send(resumed(&operation, &bank.provider()).await).await;
    assert_eq!((text(answer).await.as_str(), bank.attempts()), ("found", 2));
    assert_eq!(operation.retention(&bank.provider()), Retention::Expired);
}

#[tokio::test(start_paused = true)]
async fn two_calls_of_one_operation_never_both_act_on_a_look_up() {
    let (bank, operation) = after(Fault::LoseRequest).await;
    advance(DAY).await;
    let (client, provider) = (reconciling(&bank), Provider::stripe_v1());
    let (one, two) = (resumed(&operation, &provider).await, resumed(&operation, &provider).await);
    // Unlike `send`, `call` begins at once, so the two overlap.
    let [one, two] = [one, two].map(|request| tower::Service::call(&mut client.clone(), request));
    let (one, two) = tokio::join!(one, two);
    assert_eq!([one, two].map(|answer| answer.unwrap_err().kind()), [ErrorKind::DuplicateRisk; 2]);

    client.send(resumed(&operation, &provider).await).await.unwrap();
    assert_eq!(bank.charges(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_look_up_proves_nothing_while_an_earlier_call_is_still_running() {
    let (upstream, provider) = (Script::new().ok().after(9 * SECOND), Provider::keyless("shop"));
    let lookup = finds(|| Finding::NotFound).settle_time(SECOND);
    let client = builder().reconcile(lookup).build(upstream.clone()).unwrap();
    let (operation, request) = begin(&provider).await;
    let (first, ()) = tokio::join!(client.send(request), async {
        for _ in 0..3 {
            client.send(resumed(&operation, &provider).await).await.unwrap_err();
        }
    });
    assert_eq!((first.unwrap().status().as_u16(), upstream.effects()), (200, 1));
}
