use std::time::Duration;

use http::{Request, StatusCode};
use surefoot::{
    AttemptBudgetLayer, Body, Client, ConfigError, DeadlineLayer, ErrorKind, FallbackLayer, OriginLayer, Outcome,
    Phase, RetryPolicyLayer, Settings,
};
use surefoot_test::Script;
use tower::limit::ConcurrencyLimit;
use tower::{Service, ServiceExt};

use crate::support::{arrivals, get, ms, post, report, timed};

#[tokio::test(start_paused = true)]
async fn the_defaults_are_one_retry_and_thirty_seconds() {
    let client = |upstream: Script| Client::builder().build(upstream).unwrap();
    assert_eq!(report(&client(Script::new().status(503)).send(get()).await).attempts().len(), 2);
    assert_eq!(client(Script::new().status(429).retry_after(3).ok()).send(get()).await.unwrap().status(), 200);
    let hung = client(Script::new().hang());
    assert_eq!(timed(tokio::spawn(async move { hung.send(get()).await })).await.1, ms(30_000));
}

#[tokio::test(start_paused = true)]
async fn a_transport_that_is_never_ready_fails_the_call_unsent_and_stays_usable() {
    let upstream = Script::new();
    let mut hog = ConcurrencyLimit::new(upstream.clone(), 1);
    let client = Client::builder().deadline(ms(100)).build(hog.clone()).unwrap();
    ServiceExt::<Request<Body>>::ready(&mut hog).await.unwrap();

    let (answer, took) = timed(client.send(post())).await;
    let error = answer.unwrap_err();
    assert_eq!((took, error.kind(), error.phase()), (ms(100), ErrorKind::Deadline, Phase::Queue));
    assert_eq!((error.report().outcome(), upstream.attempts()), (Outcome::NotProcessed, 0));

    hog.call(get()).await.unwrap();
    assert_eq!(client.send(post()).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_queued_and_then_hung_is_uncertain() {
    let limited = ConcurrencyLimit::new(Script::new().ok().after(ms(50)).apply_then_hang(), 1);
    let client = Client::builder().deadline(ms(100)).build(limited).unwrap();
    let (_, second) = tokio::join!(client.send(post()), client.send(post()));
    assert_eq!(report(&second).outcome(), Outcome::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_shed_is_retried() {
    let upstream = Script::new().ok().after(ms(20));
    let shedding = tower::load_shed::LoadShed::new(ConcurrencyLimit::new(upstream.clone(), 1));
    let client = Client::builder().build(shedding).unwrap();
    let (_, second) = tokio::join!(client.send(post()), client.send(post()));
    assert_eq!(report(&second).attempts()[0].outcome, Outcome::NotProcessed);
    assert_eq!((second.unwrap().status().as_u16(), upstream.effects()), (200, 2));
}

#[test]
fn what_users_keep_or_send_across_threads_can_be() {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    shared::<(Client, Body, surefoot::Error, surefoot::Report, FallbackLayer, RetryPolicyLayer)>();
    assert_eq!(size_of::<surefoot::Error>(), size_of::<usize>());
}

fn message<T>(result: Result<T, ConfigError>) -> String {
    result.err().expect("the setting was accepted").to_string()
}

#[test]
fn nonsense_settings_are_an_error_that_names_them() {
    let build = |builder: surefoot::ClientBuilder| builder.build(Script::new());
    let fallback = || FallbackLayer::new(Script::new());
    let second = DeadlineLayer::new(ms(1_000));
    for (message, names) in [
        (message(AttemptBudgetLayer::new(0)), "attempts must be between 1"),
        (message(build(Client::builder().attempts(0))), "attempts must be between 1"),
        (message(build(Client::builder().attempts(1).fallback(fallback()))), "none for the fallback"),
        (message(build(Client::builder().deadline(Duration::ZERO))), "a deadline of 0ns"),
        (
            message(build(Client::builder().deadline(ms(100)).fallback(fallback().reserve(ms(100)).unwrap()))),
            "100ms is reserved",
        ),
        (message(second.clone().reserve(ms(2_000))), "2s is reserved"),
        (message(second.clone().reserve(Duration::MAX)), "is reserved"),
        (message(second.clone().useful_attempt(ms(1_000))), "a useful attempt takes 1s"),
        (message(second.attempt_timeout(Duration::ZERO)), "attempt timeout"),
        (message(fallback().reserve(Duration::MAX)), "at most a day"),
        (message(RetryPolicyLayer::default().backoff(ms(2), ms(1))), "backoff"),
        (message(RetryPolicyLayer::default().rejects_unprocessed_with(StatusCode::OK)), "not a rejection"),
        (message(OriginLayer::new("http://shop.test/v1")), "a path or query"),
        (message(OriginLayer::new("shop.test:80800")), "port"),
        (message(OriginLayer::new("htp://shop.test")), "not http or https"),
        (message(OriginLayer::new("/items")), "no host"),
    ] {
        assert!(message.contains(names), "{message}");
    }
    assert!(!message(OriginLayer::new("http://user:s3cret@shop.test")).contains("s3cret"));
}

fn from_file(json: &str) -> Result<surefoot::ClientBuilder, String> {
    serde_json::from_str::<Settings>(json)
        .map_err(|error| error.to_string())?
        .builder()
        .map_err(|error| error.to_string())
}

#[tokio::test(start_paused = true)]
async fn settings_from_a_file_take_effect() {
    let upstream = Script::new().apply_then_hang();
    let file = r#"{ "deadline": "1.5s", "attempt_timeout": "500 ms", "attempts": 5, "replay_safe_methods": ["post"],
                    "backoff": { "first": "0s", "max": "0s" } }"#;
    let client = from_file(file).unwrap().build(upstream.clone()).unwrap();
    assert_eq!(timed(client.send(post())).await.1, ms(1_500));
    assert_eq!(arrivals(&upstream), [0, 500, 1_000]);
}

#[test]
fn a_mistake_in_a_file_is_named() {
    for (file, names) in [
        (r#"{ "dedline": "1s" }"#, "unknown field `dedline`"),
        (r#"{ "deadline": 500 }"#, "a duration with its unit"),
        (r#"{ "deadline": "500" }"#, "a duration with its unit"),
        (r#"{ "deadline": "1s", "reserve": "2s" }"#, "2s is reserved"),
        (r#"{ "attempt_timeout": "500m" }"#, "is minutes"),
        (r#"{ "replay_safe_methods": ["PTU"] }"#, "not a standard HTTP method"),
        (r#"{ "write_paths": ["/unsubscribe/*"] }"#, "not a plain path"),
        (r#"{ "write_paths": ["/unsubscribe/{id}"] }"#, "not a plain path"),
        (r#"{ "read_paths": ["http://shop.test/search"] }"#, "not a plain path"),
        (r#"{ "preset": "proxy" }"#, "`client` or `gateway`"),
        (r#"{ "replay_safe_methods": ["PUT, DELETE"] }"#, "list each one by itself"),
        (r#"{ "rejects_unprocessed_with": [42] }"#, "42 is not an HTTP status"),
    ] {
        let message = from_file(file).unwrap_err();
        assert!(message.contains(names), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn code_that_adds_to_a_file_keeps_its_writes_and_its_timeout() {
    let builder = from_file(r#"{ "attempt_timeout": "500ms", "write_paths": ["/unsubscribe"] }"#).unwrap();
    let builder = builder.deadline(ms(9_000)).retry(RetryPolicyLayer::client());
    for path in ["/unsubscribe", "/unsubscribe/", "/unsubscribe/42?all"] {
        let upstream = Script::new().apply_then_hang();
        let client = builder.clone().build(upstream.clone()).unwrap();
        let (_, took) = timed(client.send(Request::get(path).body(Body::empty()).unwrap())).await;
        assert_eq!((upstream.effects(), took), (1, ms(500)), "{path}");
    }
}

#[test]
fn an_invalid_request_names_its_cause_and_is_not_called_safe_to_resend() {
    let error = surefoot::Error::from(Request::get("http://shop test/").body(()).unwrap_err());
    assert_eq!(error.to_string(), "the request cannot be sent as it is: invalid uri character");
}
