//! What `IdempotencyKeyLayer` puts on a request, and what that unlocks.

use std::collections::HashSet;
use std::error::Error as _;

use http::{HeaderName, HeaderValue, Method};
use surefoot::{
    ErrorKind, FallbackLayer, HedgeLayer, IdempotencyKeyLayer, OperationError, Outcome, Provider, Reason, RetryBudget,
    RetryPolicyLayer,
};
use surefoot_test::Script;
use tower::{Layer, ServiceBuilder, ServiceExt};

use crate::bank::{Bank, Fault};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_write_gets_one_random_key_for_all_its_attempts() {
    let upstream = Script::new().reset().status(503).ok().cycle();
    let client =
        builder().budget(RetryBudget::unlimited()).keys(Provider::stripe_v1()).build(upstream.clone()).unwrap();
    for _ in 0..50 {
        client.send(charge()).await.unwrap();
    }
    let keys: Vec<_> = upstream.history().iter().map(|attempt| attempt.headers[KEY].clone()).collect();
    assert!(keys.chunks(3).all(|call| call[0] == call[1] && call[1] == call[2]));
    assert_eq!((keys.len(), keys.iter().collect::<HashSet<_>>().len()), (150, 50));
    assert_eq!(uuid::Uuid::try_parse_ascii(keys[0].as_bytes()).unwrap().get_version_num(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_callers_key_is_kept_in_the_form_that_the_provider_takes() {
    for (provider, own, sent) in [
        (Provider::stripe_v1(), "order-7", "order-7"),
        (Provider::stripe_v1(), " order-7\t", "order-7"),
        (Provider::ietf(), "order-7", r#""order-7""#),
        (Provider::ietf(), r#" "order-7" "#, r#""order-7""#),
        (Provider::ietf(), r#"a"b\c"#, r#""a\"b\\c""#),
    ] {
        let upstream = Script::new().reset().ok();
        // Below the retry layer, the key layer meets the caller's spelling again on each attempt.
        let stack = ServiceBuilder::new()
            .layer(RetryPolicyLayer::default())
            .layer(IdempotencyKeyLayer::new(provider.retention(DAY)))
            .service(upstream.clone());
        stack.oneshot(charge_with_key(own)).await.unwrap();
        let keys: Vec<_> = upstream.history().iter().map(|attempt| attempt.headers[KEY].clone()).collect();
        assert_eq!(keys, [sent, sent]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_cannot_be_used_is_refused_unsent() {
    let too_long = [b'k'; 256];
    for (keys, cause) in [
        (&[&b" "[..]][..], "empty"),
        (&[&too_long], "longer"),
        (&["clé".as_bytes()], "ASCII"),
        (&[b"one", b"two"], "several"),
        (&[b"a\tb"], "tab"),
        (&[br#""a"b""#], "one quoted string"),
        (&[br#""a\""#], "one quoted string"),
    ] {
        let upstream = Script::new();
        let mut request = charge();
        for key in keys {
            request.headers_mut().append(KEY, HeaderValue::from_bytes(key).unwrap());
        }
        let client = builder().keys(Provider::ietf()).build(upstream.clone()).unwrap();
        let error = client.send(request).await.unwrap_err();
        assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::InvalidRequest, Outcome::NotProcessed));
        assert!(error.source().unwrap().to_string().contains(cause), "{error:?}");
        assert_eq!(upstream.attempts(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_unlocks_nothing_until_its_provider_and_retention_are_named() {
    let unstated = Provider::new("ledger", HeaderName::from_static(KEY));
    for (client, reason) in [(builder(), Reason::MayHaveBeenApplied), (builder().keys(unstated), Reason::DuplicateRisk)]
    {
        let upstream = Script::new().apply_then_reset();
        let error = client.build(upstream.clone()).unwrap().send(charge_with_key("order-7")).await.unwrap_err();
        assert_eq!((upstream.effects(), error.report().outcome()), (1, Outcome::Uncertain));
        assert_eq!(error.report().reason(), reason);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_on_a_method_that_the_provider_ignores_unlocks_nothing() {
    let upstream = Script::new().apply_then_reset();
    let mut request = charge_with_key("order-7");
    *request.method_mut() = Method::DELETE;
    builder().keys(Provider::stripe_v1()).build(upstream.clone()).unwrap().send(request).await.unwrap_err();
    assert_eq!(upstream.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_layer_alone_sends_nothing_twice_and_offers_an_operation() {
    let bank = Bank::new([Fault::LoseReply]);
    let stack = IdempotencyKeyLayer::new(bank.provider()).layer(bank.transport());
    let error = stack.clone().oneshot(charge()).await.unwrap_err();
    assert_eq!(bank.attempts(), 1);

    let operation = error.report().operation().unwrap();
    assert_eq!((operation.outcome(), operation.key()), (Outcome::Uncertain, error.report().key()));
    stack.oneshot(resumed(operation, &bank.provider()).await).await.unwrap();
    assert_eq!((bank.charges(), operation.outcome()), (1, Outcome::Answered));
}

#[tokio::test(start_paused = true)]
async fn replays_draw_on_the_shared_attempts_and_budget() {
    let one_token = RetryBudget::new(0.0, 1, DAY).unwrap();
    for (client, attempts, reason) in
        [(builder(), 3, Reason::AttemptsSpent), (builder().budget(one_token), 2, Reason::BudgetSpent)]
    {
        let bank = Bank::new([Fault::LoseReply; 9]);
        let error = client.keys(bank.provider()).build(bank.transport()).unwrap().send(charge()).await.unwrap_err();
        assert_eq!((bank.attempts(), bank.charges(), error.report().reason()), (attempts, 1, reason));
    }
}

#[tokio::test(start_paused = true)]
async fn stacked_key_layers_share_one_key_and_refuse_two_providers() {
    let stack = |bank: &Bank, inner| {
        ServiceBuilder::new()
            .layer(IdempotencyKeyLayer::new(bank.provider()))
            .layer(RetryPolicyLayer::default())
            .layer(IdempotencyKeyLayer::new(inner))
            .service(bank.transport())
    };
    let bank = Bank::new([Fault::LoseReply]);
    stack(&bank, bank.provider()).oneshot(charge()).await.unwrap();
    assert_eq!((bank.attempts(), bank.charges()), (2, 1));

    let error = stack(&bank, Provider::paypal()).oneshot(charge()).await.unwrap_err();
    assert!(matches!(error.source().unwrap().downcast_ref(), Some(OperationError::ProviderDiffers(_))));
    assert_eq!(bank.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_does_not_let_a_write_be_hedged() {
    let upstream = Script::new().ok().after(5 * SECOND);
    let client = builder().keys(Provider::stripe_v1()).hedge(HedgeLayer::after(SECOND));
    client.build(upstream.clone()).unwrap().send(charge()).await.unwrap();
    assert_eq!(upstream.attempts(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_may_be_stored_never_moves_to_a_fallback() {
    let (bank, backup) = (Bank::new([Fault::Refuse; 3]), Script::new());
    let client = builder().fallback(FallbackLayer::new(backup.clone())).build(bank.transport()).unwrap();
    let (operation, request) = begin(&bank.provider()).await;
    client.send(request).await.unwrap_err();
    assert_eq!((backup.attempts(), operation.outcome()), (0, Outcome::NotProcessed));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_then_still_running_then_the_stored_result_is_a_success() {
    let bank = Bank::new([Fault::Slow(10 * SECOND + SECOND / 8)]);
    let client = builder().attempts(4).keys(bank.provider()).build(bank.transport()).unwrap();
    let answer = client.send(charge()).await;
    let report = report(&answer);
    let statuses: Vec<_> = report.attempts().iter().map(|attempt| attempt.ending.status().map(u16::from)).collect();
    assert_eq!(statuses, [None, Some(409), Some(201)]);
    assert_eq!((bank.charges(), report.outcome()), (1, Outcome::Answered));
}

#[tokio::test(start_paused = true)]
async fn attempts_that_end_at_still_running_are_uncertain_and_not_rejected() {
    let bank = Bank::new([Fault::Slow(50 * SECOND)]);
    let answer = keyed(&bank).send(charge()).await;
    assert_eq!((bank.charges(), report(&answer).outcome()), (1, Outcome::Uncertain));
    assert_eq!(answer.unwrap().status(), 409);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_on_a_generated_keys_first_use_is_the_applications_own() {
    let provider = Provider::stripe_v1();
    for (request, expected) in [
        (charge(), (1, Outcome::Answered)),
        (begin(&provider).await.1, (1, Outcome::Answered)),
        // Another call may be running under the caller's own key.
        (charge_with_key("order-7"), (3, Outcome::Uncertain)),
    ] {
        let upstream = Script::new().status(409);
        let answer = builder().keys(provider.clone()).build(upstream.clone()).unwrap().send(request).await;
        assert_eq!((upstream.attempts(), report(&answer).outcome()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_replayed_rejection_settles_an_earlier_doubt() {
    for (status, replayed, outcome) in [
        (402, "true", Outcome::Answered),
        (409, "true", Outcome::Answered),
        (500, "true", Outcome::Uncertain),
        (401, "false", Outcome::Uncertain),
        (412, "false", Outcome::Uncertain),
    ] {
        let upstream = Script::new().apply_then_reset().status(status).header("idempotent-replayed", replayed);
        let answer = builder().keys(Provider::stripe_v1()).build(upstream.clone()).unwrap().send(charge()).await;
        assert_eq!((upstream.attempts(), report(&answer).outcome()), (2, outcome), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_reused_with_other_parameters_is_named_and_the_response_kept() {
    let bank = Bank::new([]);
    let client = keyed(&bank);
    client.send(charge_with_key("order-7")).await.unwrap();
    let answer = client.send(charge_with_key("order-7").map(|_| String::from("amount=900"))).await;
    assert_eq!((bank.attempts(), bank.charges(), report(&answer).reason()), (2, 1, Reason::KeyMismatch));
    assert!(text(answer).await.contains("idempotency_error"));
}
