//! An operation across calls and dropped futures.

use std::error::Error as _;
use std::fmt::Write as _;
use std::sync::LazyLock;

use http::{Method, Request};
use parking_lot::Mutex;
use surefoot::{
    Body, DeadlineLayer, ErrorKind, OperationError, Outcome, Provider, Recovery, Retention, RetryPolicyLayer,
};
use surefoot_test::Script;
use tokio::time::{advance, sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::bank::{Bank, Fault};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_operation_saved_after_a_failure_resumes_with_its_key_and_fingerprint() {
    let bank = Bank::new([Fault::LoseReply; 3]);
    let error = keyed(&bank).send(charge()).await.unwrap_err();
    let saved = error.report().operation().unwrap();
    let (stored, provider) = (store(saved), bank.provider());
    advance(3 * HOUR).await;

    let operation = load(&stored);
    assert_eq!((operation.key(), operation.fingerprint()), (saved.key(), saved.fingerprint()));
    keyed(&bank).send(resumed(&operation, &provider).await).await.unwrap();
    assert_eq!((bank.attempts(), bank.charges()), (4, 1));

    advance(DAY).await;
    let error = keyed(&bank).send(resumed(&load(&stored), &provider).await).await.unwrap_err();
    assert_eq!((bank.attempts(), error.kind()), (4, ErrorKind::DuplicateRisk));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_ran_out_of_time_still_offers_its_operation() {
    let client = surefoot::Client::builder().keys(Provider::stripe_v1()).build(Script::new().apply_then_hang());
    let error = client.unwrap().send(charge()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.report().operation().unwrap().outcome()),
        (ErrorKind::Deadline, Outcome::Uncertain)
    );
}

#[tokio::test(start_paused = true)]
async fn changed_parameters_are_refused_before_anything_is_sent() {
    let (bank, operation) = after(Fault::LoseReply).await;
    let changes: [fn(&mut Request<Body>); 5] = [
        |request| *request.body_mut() = "amount=900".into(),
        |request| *request.method_mut() = Method::PUT,
        |request| *request.uri_mut() = "https://bank.example/refunds".parse().unwrap(),
        |request| *request.uri_mut() = "https://bank.example/charges?capture=false".parse().unwrap(),
        |request| *request.uri_mut() = "https://eu.bank.example/charges".parse().unwrap(),
    ];
    for change in changes {
        let mut request = charge();
        change(&mut request);
        let refusal = operation.resume(&bank.provider(), &mut request).await;
        assert!(matches!(refusal, Err(OperationError::ParametersDiffer)));
        assert!(!request.headers().contains_key(KEY));
    }
    let refusal = operation.resume(&bank.provider(), &mut charge_with_key("another")).await;
    assert!(matches!(refusal, Err(OperationError::InvalidKey(_))));

    let mut renewed = charge();
    renewed.headers_mut().insert("authorization", "Bearer renewed".parse().unwrap());
    operation.resume(&bank.provider(), &mut renewed).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_operation_is_bound_to_its_provider() {
    let (bank, other) = (Bank::new([]), Provider::stripe_v2());
    let (operation, request) = begin(&other).await;
    let refusal = operation.resume(&bank.provider(), &mut charge()).await;
    assert!(matches!(refusal, Err(OperationError::ProviderDiffers(name)) if name == "stripe-v2"));
    assert_eq!(operation.retention(&bank.provider()), Retention::Unknown);

    let error = keyed(&bank).send(request).await.unwrap_err();
    assert!(matches!(error.source().unwrap().downcast_ref(), Some(OperationError::ProviderDiffers(_))));
    assert_eq!((bank.attempts(), operation.outcome()), (0, Outcome::NotProcessed));
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_was_never_processed_is_sent_at_any_age() {
    let (bank, operation) = after(Fault::Refuse).await;
    advance(9 * DAY).await;
    assert_eq!(operation.recovery(&bank.provider()), Recovery::Send);
    keyed(&bank).send(resumed(&operation, &bank.provider()).await).await.unwrap();
    assert_eq!(bank.charges(), 1);
}

#[tokio::test(start_paused = true)]
async fn doubt_sticks_across_calls() {
    let (bank, operation) = after(Fault::LoseReply).await;
    bank.books().faults.extend([Fault::Refuse; 3]);
    let error = keyed(&bank).send(resumed(&operation, &bank.provider()).await).await.unwrap_err();
    assert_eq!((error.report().outcome(), operation.outcome()), (Outcome::Uncertain, Outcome::Uncertain));
}

#[tokio::test(start_paused = true)]
async fn a_call_between_attempts_yields_to_another_that_has_sent_the_operation() {
    let (bank, provider) = (Bank::new([Fault::Refuse]), Provider::keyless("shop"));
    let stack = ServiceBuilder::new()
        .layer(RetryPolicyLayer::default())
        .concurrency_limit(9)
        .layer(DeadlineLayer::new(SECOND))
        .service(bank.transport());
    let (operation, request) = begin(&provider).await;
    let (first, second) = tokio::join!(stack.clone().oneshot(request), async {
        sleep(SECOND / 100).await;
        stack.clone().oneshot(resumed(&operation, &provider).await).await
    });
    assert_eq!((bank.charges(), second.is_ok(), first.unwrap_err().kind()), (1, true, ErrorKind::DuplicateRisk));
}

/// The warnings of every test, since a subscriber for one thread can miss events while others run.
static WARNINGS: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Warnings)).unwrap();
    Mutex::default()
});

struct Warnings;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Warnings {
    fn max_level_hint(&self) -> Option<tracing::metadata::LevelFilter> {
        Some(tracing::metadata::LevelFilter::WARN)
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            write!(line, "{field}={value:?} ").unwrap();
        });
        if line.contains("dropped-") {
            WARNINGS.lock().push(line);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_dropped_in_flight_is_uncertain_and_says_so() {
    LazyLock::force(&WARNINGS);
    let provider = Provider::stripe_v1();
    for (key, upstream, outcome) in [
        ("dropped-dialling", Script::new().dial_timeout(HOUR), Outcome::NotProcessed),
        ("dropped-in-flight", Script::new().apply_then_hang(), Outcome::Uncertain),
    ] {
        let mut request = charge_with_key(key);
        let operation = surefoot::Operation::begin(&provider, &mut request).await.unwrap();
        timeout(SECOND, builder().build(upstream).unwrap().send(request)).await.unwrap_err();
        assert_eq!(operation.outcome(), outcome);
    }
    let warnings = WARNINGS.lock();
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    for field in [r#"outcome="uncertain""#, "cancelled=true", r#"idempotency_key="dropped-in-flight""#] {
        assert!(warning.contains(field), "{warning}");
    }
}
