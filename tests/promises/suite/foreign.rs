//! The promises in random stacks: layers missing, doubled, and with other people's in between.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{HeaderValue, Request, Response, StatusCode};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use surefoot::{
    Body, DeadlineLayer, Error, FallbackLayer, HedgeLayer, IdempotencyKeyLayer, Outcome, Provider, RetryAfterLayer,
    RetryPolicyLayer, Safety,
};
use surefoot_test::Script;
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_http::trace::TraceLayer;

use crate::oracle::{ATTEMPT_TIMEOUT, Case, Step};
use crate::support::{Boxed, attempts, boxed, get, ms, post, report};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Deadline(u64),
    Budget(u32),
    Fallback,
    Client,
    Gateway,
    After,
    Hedge,
    Keys,
    /// Two of ours with nothing in between, so that runs of both kinds meet.
    ClientOverAfter,
    KeysOverClient,
    ClientOverHedge,

    Buffer,
    ConcurrencyLimit,
    Trace,
    Signer,
    OtherBody,
    /// Gives up on the inner future, without the layers below hearing of it.
    Timeout,
    /// Hides our error inside its own.
    OtherError,
}

fn wrap(part: Part, index: usize, inner: Boxed, backup: &Script) -> Boxed {
    let (client, after) = (RetryPolicyLayer::client().seed(1), RetryAfterLayer::default().seed(1));
    let (keys, hedge) = (IdempotencyKeyLayer::new(Provider::stripe_v2()), HedgeLayer::after(ms(150)));
    match part {
        Part::Deadline(millis) => {
            boxed(DeadlineLayer::new(ms(millis)).attempt_timeout(ATTEMPT_TIMEOUT).unwrap().layer(inner))
        }
        Part::Budget(cap) => boxed(attempts(cap).layer(inner)),
        Part::Fallback => boxed(FallbackLayer::new(backup.clone()).reserve(ms(100)).unwrap().layer(inner)),
        Part::Client => boxed(client.layer(inner)),
        Part::Gateway => boxed(RetryPolicyLayer::gateway().layer(inner)),
        Part::After => boxed(after.layer(inner)),
        Part::Hedge => boxed(hedge.layer(inner)),
        Part::Keys => boxed(keys.layer(inner)),
        Part::ClientOverAfter => boxed((client, after).layer(inner)),
        Part::KeysOverClient => boxed((keys, client).layer(inner)),
        Part::ClientOverHedge => boxed((client, hedge).layer(inner)),

        Part::Buffer => boxed(Buffer::new(inner, 4)),
        Part::ConcurrencyLimit => boxed(ConcurrencyLimit::new(inner, 1)),
        Part::Trace => boxed(TraceLayer::new_for_http().layer(inner)),
        Part::Signer => boxed(inner.map_request(move |mut request: Request<Body>| {
            request.headers_mut().append("signature", HeaderValue::from(index));
            request
        })),
        Part::OtherBody => boxed(
            inner.map_request(|request: Request<Body>| request.map(|body| Body::new(axum::body::Body::new(body)))),
        ),
        Part::Timeout => boxed(tower::timeout::Timeout::new(inner, ms(550))),
        Part::OtherError => boxed(inner.map_err(std::io::Error::other)),
    }
}

fn parts() -> impl Strategy<Value = Vec<Part>> {
    use Part::*;
    let fixed = &[
        Fallback,
        Client,
        Gateway,
        After,
        Hedge,
        Keys,
        ClientOverAfter,
        KeysOverClient,
        ClientOverHedge,
        Buffer,
        ConcurrencyLimit,
        Trace,
        Signer,
        OtherBody,
        Timeout,
        OtherError,
    ];
    let deadline = || (200..2_000u64).prop_map(Deadline);
    let part = prop_oneof![12 => select(fixed), 1 => deadline(), 2 => (1..6u32).prop_map(Budget)];
    let some =
        (prop::collection::vec(part, 0..9), deadline()).prop_map(|(parts, deadline)| [parts, vec![deadline]].concat());
    // One of ours is outermost, since only there is the report complete.
    (select(&fixed[..9]), some.prop_shuffle()).prop_map(|(top, parts)| [vec![top], parts].concat())
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let fixed = &[Step::Ok, Step::Refuse, Step::Refuse, Step::ApplyThenReset, Step::ApplyThenHang, Step::SlowBody];
    let step = prop_oneof![
        4 => select(fixed),
        2 => select(&[404, 409, 429, 500, 502, 503]).prop_map(Step::Status),
        2 => (select(&[429, 503, 502]), 0..1_500u64).prop_map(|(status, millis)| Step::Wait(status, millis)),
    ];
    prop::collection::vec(step, 1..6)
}

proptest! {
    #![proptest_config(Config { cases: 4_000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_stack_breaks_a_promise(
        parts in parts(),
        primary in steps(),
        backup in steps(),
        safety in select(&[Safety::Read, Safety::ReplaySafe, Safety::Write]),
    ) {
        let deadlines = parts.iter().filter_map(|part| if let Part::Deadline(millis) = part { Some(ms(*millis)) } else { None });
        let caps = parts.iter().filter_map(|part| if let Part::Budget(cap) = part { Some(*cap as usize) } else { None });
        let case = Case {
            safety,
            primary: &primary,
            backup: &backup,
            deadline: deadlines.min().unwrap(),
            cap: caps.min().unwrap_or(2 + parts.iter().filter(|part| **part == Part::Fallback).count()),
            is_keyed: parts.iter().any(|part| matches!(part, Part::Keys | Part::KeysOverClient)),
            is_sequential: false,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let checked = runtime.block_on(case.check(|primary, backup| {
            parts.iter().enumerate().rfold(boxed(primary), |inner, (index, &part)| wrap(part, index, inner, &backup))
        }));
        prop_assert!(checked.is_ok(), "broke promise {}", checked.unwrap_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_signer_between_two_retry_layers_signs_every_attempt_once() {
    let upstream = Script::new().status(429).retry_after(1).reset().ok();
    let signed = Arc::new(AtomicUsize::new(0));
    let stack = ServiceBuilder::new()
        .layer((attempts(3), RetryPolicyLayer::default()))
        .map_request(move |mut request: Request<Body>| {
            request.headers_mut().append("signature", signed.fetch_add(1, Ordering::Relaxed).into());
            request
        })
        .layer(RetryAfterLayer::default())
        .service(upstream.clone());

    assert_eq!(stack.oneshot(get()).await.unwrap().status(), 200);

    let history = upstream.history();
    let signatures: Vec<Vec<_>> =
        history.iter().map(|attempt| attempt.headers.get_all("signature").iter().collect()).collect();
    assert_eq!(signatures, [["0"], ["0"], ["1"]]);
}

#[tokio::test(start_paused = true)]
async fn a_proof_crosses_a_buffer_and_a_change_of_body() {
    let upstream = Script::new().refuse().refuse().ok();
    let lower = ServiceBuilder::new()
        .buffer(4)
        .map_request(|request: Request<Body>| request.map(axum::body::Body::new))
        .layer(attempts(3))
        .service(upstream.clone());

    let response = RetryPolicyLayer::default().layer(lower).oneshot(post()).await.unwrap();

    assert_eq!((response.status().as_u16(), upstream.attempts(), upstream.effects()), (200, 3, 1));
}

#[tokio::test(start_paused = true)]
async fn another_calls_refusal_is_no_proof_for_this_one() {
    let (ledger, mailer) = (Script::new(), Script::new().refuse());
    let handler = service_fn({
        let (ledger, mailer) = (ledger.clone(), mailer.clone());
        move |_: Request<Body>| {
            let (ledger, mailer) = (ledger.clone(), mailer.clone());
            async move {
                ledger.oneshot(post()).await?;
                mailer.oneshot(post()).await
            }
        }
    });

    let answer = RetryPolicyLayer::default().layer(handler).oneshot(post()).await;

    assert_eq!((ledger.effects(), report(&answer).outcome()), (1, Outcome::Uncertain));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_a_handler_turns_into_a_response_is_no_longer_proof() {
    let upstream = Script::new().refuse();
    let handler = boxed(attempts(3).layer(upstream.clone())).map_result(|_| {
        Ok::<_, BoxError>(Response::builder().status(StatusCode::BAD_GATEWAY).body(Body::empty()).unwrap())
    });

    let answer = RetryPolicyLayer::default().layer(handler).oneshot(post()).await;

    assert_eq!((upstream.attempts(), report(&answer).outcome()), (1, Outcome::Uncertain));
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_request_do_not_share_its_attempts() {
    let upstream = Script::new().reset().ok().cycle();
    let client = RetryPolicyLayer::default().layer(upstream.clone());
    let fan_out = service_fn(move |request: Request<Body>| {
        let (client, (head, _)) = (client.clone(), request.into_parts());
        async move {
            for _ in 0..3 {
                client.clone().oneshot(Request::from_parts(head.clone(), Body::empty())).await?;
            }
            Ok::<_, Error>(Response::new(Body::empty()))
        }
    });

    attempts(1).layer(fan_out).oneshot(get()).await.unwrap();

    assert_eq!(upstream.attempts(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_plain_service_is_uncertain_unless_it_says_otherwise() {
    for (proves, sends, outcome) in [(false, 1, Outcome::Uncertain), (true, 2, Outcome::NotProcessed)] {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        let plain = service_fn(move |_: Request<Body>| {
            counter.fetch_add(1, Ordering::Relaxed);
            let refused = std::io::Error::from(std::io::ErrorKind::ConnectionRefused);
            let error: BoxError = if proves { Error::not_processed(refused).into() } else { refused.into() };
            async { Err::<Response<String>, _>(error) }
        });

        let error =
            (RetryPolicyLayer::default(), RetryPolicyLayer::default()).layer(plain).oneshot(post()).await.unwrap_err();

        assert_eq!((sent.load(Ordering::Relaxed), error.report().outcome()), (sends, outcome));
        assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>(), "errors are never nested");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_never_gets_a_permit_is_not_reported() {
    let limited = ConcurrencyLimit::new(Script::new().ok().after(ms(100)), 1);
    let report = report(&HedgeLayer::after(ms(10)).layer(limited).oneshot(get()).await);
    assert_eq!((report.attempts().len(), report.attempts()[0].decision), (1, None));
}
