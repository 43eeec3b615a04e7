//! The shipped profiles, by what they put on the wire and how they take a response.

use http::{HeaderName, Method, StatusCode};
use surefoot::{Outcome, Provider, Reason, Retention, RetryPolicyLayer, Sign};
use surefoot_test::Script;
use tokio::time::advance;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_profile_keys_its_methods_in_its_header_up_to_its_length() {
    use Method as M;
    for (provider, header, methods, quotes, longest) in [
        (Provider::stripe_v1(), KEY, &[M::POST][..], 0, 255),
        (Provider::stripe_v2(), KEY, &[M::POST, M::DELETE], 0, 255),
        (Provider::ietf(), KEY, &[M::POST, M::PATCH], 2, 255),
        (Provider::adyen(), KEY, &[M::POST], 0, 64),
        (Provider::paypal(), "paypal-request-id", &[M::POST], 0, 108),
    ] {
        let upstream = Script::new();
        let client = builder().keys(provider).build(upstream.clone()).unwrap();
        for method in [M::GET, M::POST, M::PUT, M::PATCH, M::DELETE] {
            let mut request = charge();
            *request.method_mut() = method.clone();
            client.send(request).await.unwrap();
            let key = upstream.history().pop().unwrap().headers.remove(header);
            let shape = key.map(|key| (key.len(), key.to_str().unwrap().matches('"').count()));
            assert_eq!(shape, methods.contains(&method).then_some((36 + quotes, quotes)), "{header} {method}");
        }
        for length in [longest, longest + 1] {
            let mut request = charge();
            request.headers_mut().insert(header, "k".repeat(length).parse().unwrap());
            assert_eq!(client.send(request).await.is_ok(), length == longest);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_trusted_for_nine_tenths_of_its_retention() {
    for (provider, retention) in [
        (Provider::stripe_v1(), DAY),
        (Provider::stripe_v2(), 30 * DAY),
        (Provider::adyen(), 7 * DAY),
        (Provider::paypal().retention(6 * HOUR), 6 * HOUR),
    ] {
        let (operation, _) = begin(&provider).await;
        advance(retention * 9 / 10 - SECOND).await;
        assert_eq!(operation.retention(&provider), Retention::LikelyRetained);
        advance(SECOND).await;
        assert_eq!(operation.retention(&provider), Retention::Expired);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unstated_retention_is_unknown() {
    let custom = Provider::new("ledger", HeaderName::from_static(KEY));
    for provider in [Provider::ietf(), Provider::paypal(), custom, Provider::keyless("shop").retention(DAY)] {
        assert_eq!(begin(&provider).await.0.retention(&provider), Retention::Unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn each_profile_reads_its_providers_signals() {
    use Outcome::{Answered, Uncertain};
    use Reason::{AttemptsSpent, KeyMismatch, NotRetryable, UpstreamForbids};
    let reply = |status| Script::new().status(status);
    let problem = |title: &'static str| reply(422).header("content-type", "Application/Problem+JSON").body(title);
    let (v1, v2, adyen) = (Provider::stripe_v1, Provider::stripe_v2, Provider::adyen);
    let (ietf, paypal) = (|| Provider::ietf().retention(DAY), || Provider::paypal().retention(DAY));
    let cases = [
        (v1(), reply(409), (3, Uncertain, AttemptsSpent)),
        (v1(), reply(400).body(r#"{"error":{"type":"idempotency_error"}}"#), (1, Answered, KeyMismatch)),
        (v1(), reply(400).body(r#"{"error":{"type":"invalid_request_error"}}"#), (1, Answered, NotRetryable)),
        (v1(), reply(429).header("stripe-should-retry", "true"), (3, Answered, AttemptsSpent)),
        (v1(), reply(503).header("stripe-should-retry", "false"), (1, Uncertain, UpstreamForbids)),
        (v1(), reply(503).retry_after(1).header("stripe-should-retry", "false"), (1, Answered, UpstreamForbids)),
        (v1(), reply(503), (3, Uncertain, AttemptsSpent)),
        (v1(), reply(503).header("idempotent-replayed", "true"), (1, Uncertain, NotRetryable)),
        (v1(), reply(500), (1, Uncertain, NotRetryable)),
        (v2(), reply(500), (3, Uncertain, AttemptsSpent)),
        (ietf(), reply(409), (3, Uncertain, AttemptsSpent)),
        (ietf(), problem(r#"{"title":"Idempotency-Key is already used"}"#), (1, Answered, KeyMismatch)),
        (ietf(), problem(r#"{"title":"The amount is too small"}"#), (1, Answered, NotRetryable)),
        (ietf(), reply(500), (1, Uncertain, NotRetryable)),
        (adyen(), reply(409).header("transient-error", "true"), (3, Uncertain, AttemptsSpent)),
        (adyen(), reply(422).header("transient-error", "true"), (3, Uncertain, AttemptsSpent)),
        (adyen(), reply(422), (1, Answered, UpstreamForbids)),
        (adyen(), reply(503), (1, Uncertain, UpstreamForbids)),
        (adyen(), reply(503).header("transient-error", "true"), (3, Uncertain, AttemptsSpent)),
        (paypal(), reply(409), (3, Uncertain, AttemptsSpent)),
    ];
    for (case, (provider, upstream, expected)) in cases.into_iter().enumerate() {
        // A rule that asks for 500s shows which providers store them.
        let retry = RetryPolicyLayer::default()
            .also_retry(|facts| facts.ending.status() == Some(StatusCode::INTERNAL_SERVER_ERROR));
        let client = builder().retry(retry).keys(provider).build(upstream.clone()).unwrap();
        let mut request = charge_with_key("order-7");
        request.headers_mut().insert("paypal-request-id", "order-7".parse().unwrap());
        let report = report(&client.send(request).await);
        assert_eq!((upstream.attempts(), report.outcome(), report.reason()), expected, "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_profile_can_be_built_for_another_provider() {
    let provider = Provider::new("ledger", HeaderName::from_static("x-request-key"))
        .methods([Method::POST])
        .retention(HOUR)
        .still_running(Sign::status(StatusCode::LOCKED));
    let upstream = Script::new().apply_then_reset().status(423).status(201);
    let response = builder().keys(provider.clone()).build(upstream.clone()).unwrap().send(charge()).await.unwrap();
    assert_eq!(response.status(), 201);
    assert!(upstream.history().iter().all(|attempt| attempt.headers.contains_key("x-request-key")));
    assert!(provider.max_length(35).unwrap_err().to_string().contains("36"));
}
