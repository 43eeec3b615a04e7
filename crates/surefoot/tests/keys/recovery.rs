//! The recovery table: wait as directed, replay a retained key, else reconcile, else stop.

use std::time::Duration;

use surefoot::{Client, ErrorKind, Outcome, Reason, Recovery, Retention, RetryAfterLayer};
use tokio::time::{Instant, advance};

use crate::bank::{Bank, Fault};
use crate::support::*;

/// Takes any wait.
fn patient(bank: &Bank) -> surefoot::ClientBuilder {
    let retry_after = RetryAfterLayer::default().max_wait(Duration::MAX);
    Client::builder().deadline(9 * DAY).attempts(3).retry_after(retry_after).keys(bank.provider())
}

#[test]
fn the_decision_takes_timing_first_and_identity_second() {
    use Retention::{Expired, LikelyRetained, Unknown};
    for (retention, cannot_tell, next) in [
        (LikelyRetained, false, Recovery::Replay),
        (LikelyRetained, true, Recovery::Replay),
        (Expired, false, Recovery::Reconcile),
        (Unknown, false, Recovery::Reconcile),
        (Expired, true, Recovery::DuplicateRisk),
        (Unknown, true, Recovery::DuplicateRisk),
    ] {
        for (outcome, next) in
            [(Outcome::NotProcessed, Recovery::Send), (Outcome::Answered, next), (Outcome::Uncertain, next)]
        {
            assert_eq!(Recovery::decide(outcome, Duration::ZERO, retention, cannot_tell), next);
            assert_eq!(Recovery::decide(outcome, HOUR, retention, cannot_tell), Recovery::Wait(HOUR));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_usable_response_is_uncertain_and_keeps_the_key() {
    for fault in [Fault::LoseRequest, Fault::LoseReply, Fault::Slow(20 * SECOND), Fault::BadGateway] {
        let (bank, operation) = after(fault).await;
        assert_eq!(operation.outcome(), Outcome::Uncertain);
        assert_eq!(operation.key(), Some(bank.books().attempts[0].1.as_ref().unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_taken_in_full_before_the_replay() {
    let bank = Bank::new([Fault::LoseReply, Fault::Throttle(20 * SECOND)]);
    let response = keyed(&bank).send(charge()).await.unwrap();
    assert_eq!((response.headers()["idempotent-replayed"].as_bytes(), bank.charges()), (&b"true"[..], 1));
    let attempts = bank.books().attempts.clone();
    assert!(attempts[2].0 - attempts[1].0 >= 20 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_wait_proves_nothing_about_the_earlier_attempt() {
    let bank = Bank::new([Fault::LoseReply, Fault::Throttle(HOUR)]);
    let report = report(&keyed(&bank).send(charge()).await);
    assert_eq!((report.outcome(), report.reason()), (Outcome::Uncertain, Reason::WaitTooLong));
    assert_eq!(report.operation().unwrap().recovery(&bank.provider()), Recovery::Wait(HOUR));
}

#[tokio::test(start_paused = true)]
async fn a_stored_wait_is_taken_on_resume_or_the_call_ends_at_once() {
    let (bank, operation) = after(Fault::Throttle(HOUR)).await;
    let stored = store(&operation);
    advance(HOUR / 2).await;
    let (operation, began) = (load(&stored), Instant::now());

    let error = keyed(&bank).send(resumed(&operation, &bank.provider()).await).await.unwrap_err();
    assert_eq!((bank.attempts(), began.elapsed()), (1, Duration::ZERO));
    assert_eq!((error.report().reason(), error.report().retry_at()), (Reason::WaitTooLong, Some(began + HOUR / 2)));

    patient(&bank).build(bank.transport()).unwrap().send(resumed(&operation, &bank.provider()).await).await.unwrap();
    assert_eq!((bank.charges(), began.elapsed()), (1, HOUR / 2));
}

#[tokio::test(start_paused = true)]
async fn a_retained_key_is_replayed_without_a_look_up() {
    let (bank, operation) = after(Fault::LoseReply).await;
    advance(21 * HOUR).await;
    assert_eq!(operation.recovery(&bank.provider()), Recovery::Replay);
    let answer = reconciling(&bank).send(resumed(&operation, &bank.provider()).await).await;
    assert!(!report(&answer).has_duplicate_risk());
    assert_eq!((text(answer).await.as_str(), bank.charges()), ("charged", 1));
    assert!(bank.books().lookups.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_outlasts_the_key_ends_in_a_look_up_and_no_replay() {
    let bank = Bank::new([Fault::LoseReply, Fault::Throttle(25 * HOUR)]);
    let answer = patient(&bank).reconcile(bank.lookup()).build(bank.transport()).unwrap().send(charge()).await;
    assert_eq!((bank.attempts(), bank.charges(), report(&answer).reason()), (2, 1, Reason::Reconciled));
    assert!(bank.books().lookups[0] >= 25 * HOUR, "the look-up is a request to the same upstream");
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_outlasts_the_key_is_not_begun_without_a_look_up() {
    let (bank, began) = (Bank::new([Fault::LoseReply, Fault::Throttle(22 * HOUR)]), Instant::now());
    let report = report(&patient(&bank).build(bank.transport()).unwrap().send(charge()).await);
    assert_eq!((bank.attempts(), report.outcome(), report.reason()), (2, Outcome::Uncertain, Reason::DuplicateRisk));
    assert!(began.elapsed() < SECOND);
    assert_eq!(report.operation().unwrap().retention(&bank.provider()), Retention::Expired);
}

#[tokio::test(start_paused = true)]
async fn an_expired_key_is_reconciled_before_anything_is_sent() {
    for (fault, attempts, result) in [(Fault::LoseReply, 1, "found"), (Fault::LoseRequest, 2, "charged")] {
        let (bank, operation) = after(fault).await;
        advance(25 * HOUR).await;
        assert_eq!(operation.recovery(&bank.provider()), Recovery::Reconcile);
        let answer = reconciling(&bank).send(resumed(&operation, &bank.provider()).await).await;
        assert!(!report(&answer).has_duplicate_risk());
        assert_eq!((text(answer).await.as_str(), bank.attempts(), bank.charges()), (result, attempts, 1));
        assert_eq!(operation.outcome(), Outcome::Answered);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_way_to_tell_only_consent_sends_it_and_the_risk_is_reported() {
    for client in [builder(), builder().reconcile(finds(|| surefoot::Finding::CannotTell))] {
        let (bank, operation) = after(Fault::LoseReply).await;
        let (client, provider) = (client.build(bank.transport()).unwrap(), bank.provider());
        advance(25 * HOUR).await;

        let error = client.send(resumed(&operation, &provider).await).await.unwrap_err();
        assert_eq!((error.kind(), error.report().reason()), (ErrorKind::DuplicateRisk, Reason::DuplicateRisk));
        assert_eq!((bank.attempts(), error.report().outcome()), (1, Outcome::Uncertain));

        operation.accept_duplicate_risk();
        let report = report(&client.send(resumed(&operation, &provider).await).await);
        assert_eq!((bank.charges(), report.has_duplicate_risk(), report.attempts()[0].decision), (2, true, None));

        let error = client.send(resumed(&operation, &provider).await).await.unwrap_err();
        assert_eq!((bank.charges(), error.kind()), (2, ErrorKind::DuplicateRisk), "consent is for one call");
    }
}

#[tokio::test(start_paused = true)]
async fn consent_covers_one_send_and_is_not_used_while_something_safer_works() {
    for (age, looks_up, expected) in
        [(HOUR, false, (3, 1, false)), (DAY, true, (1, 1, false)), (DAY, false, (2, 2, true))]
    {
        let (bank, operation) = after(Fault::LoseReply).await;
        bank.books().faults.push_back(Fault::LoseReply);
        advance(age).await;
        operation.accept_duplicate_risk();
        let client = if looks_up { reconciling(&bank) } else { keyed(&bank) };
        let report = report(&client.send(resumed(&operation, &bank.provider()).await).await);
        assert_eq!((bank.attempts(), bank.charges(), report.has_duplicate_risk()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_expires_while_its_request_queues_is_reconciled_after_all() {
    for (fault, result) in [(Fault::LoseReply, "found"), (Fault::LoseRequest, "charged")] {
        let (bank, operation) = after(fault).await;
        let mut transport = tower::limit::ConcurrencyLimit::new(bank.transport(), 1);
        let client = patient(&bank).reconcile(bank.lookup()).build(transport.clone()).unwrap();
        tower::ServiceExt::ready(&mut transport).await.unwrap();

        let (answer, ()) = tokio::join!(client.send(resumed(&operation, &bank.provider()).await), async {
            tokio::time::sleep(25 * HOUR).await;
            drop(transport);
        });
        assert_eq!((text(answer).await.as_str(), bank.charges()), (result, 1));
    }
}
