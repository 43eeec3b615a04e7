use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use http::{Request, Response};
use surefoot::{Body, Client, Error, FallbackLayer, HedgeLayer, Provider};
use surefoot_test::Script;
use tokio::time::timeout;
use tower::ServiceExt;
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Every event, and every span as it closes, one to a line and without quotes.
async fn logged(level: Level, work: impl AsyncFnOnce()) -> String {
    // With a single subscriber in the process, tracing asks only the thread that first reaches a
    // call site, which may be another test's.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_span_events(FmtSpan::CLOSE)
        .with_ansi(false)
        .without_time()
        .with_writer(move || writer.clone());
    let _installed = tracing::subscriber::set_default(subscriber.finish());
    work().await;
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap().replace('"', "")
}

#[track_caller]
fn assert_line(log: &str, parts: &[&str]) {
    let matching = log.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count();
    assert_eq!(matching, 1, "lines with {parts:?} in\n{log}");
}

#[tokio::test(start_paused = true)]
async fn spans_use_opentelemetry_s_field_names() {
    let client = over(three_attempts(), &Script::new().refuse().status(503).ok());
    let log = logged(Level::DEBUG, async || drop(client.send(get()).await)).await;

    let request = "http.request.method=GET server.address=upstream.test server.port=80";
    assert_line(&log, &[&format!("attempt{{{request} error.type=network}}"), "close"]);
    assert_line(&log, &["http.request.resend_count=1", "http.response.status_code=503 error.type=503", "close"]);
    assert_line(&log, &["http.request.resend_count=2", "http.response.status_code=200}", "close"]);
    assert_line(&log, &[&format!("call{{{request} surefoot.outcome=answered http.response.status_code=200}}: ")]);
    assert_line(&log, &["decision=retry reason=not_processed attempt=1"]);
    assert_line(&log, &["decision=retry reason=safe_to_repeat attempt=2"]);
}

#[tokio::test(start_paused = true)]
async fn the_transport_s_events_belong_to_their_attempt() {
    let transport = Script::new().hang().ok().map_request(|request: Request<Body>| {
        tracing::info!("dialling");
        request
    });
    let client = Client::builder().hedge(HedgeLayer::after(ms(10))).build(transport).unwrap();
    let log = logged(Level::DEBUG, async || drop(client.send(get()).await)).await;

    assert_line(&log, &["attempt{http.request.method=GET server.address", "dialling"]);
    assert_line(&log, &["http.request.resend_count=1", "dialling"]);
    assert_line(&log, &["error.type=cancelled", "close"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_s_attempt_is_marked_and_an_unknown_method_is_not_repeated() {
    let client = over(Client::builder().fallback(FallbackLayer::new(Script::new())), &Script::new().refuse());
    let request = Request::builder().method("PURGE").uri("https://upstream.test/").body(Body::empty()).unwrap();
    let log = logged(Level::DEBUG, async || drop(client.send(request).await)).await;

    assert_line(&log, &["http.request.method=_OTHER", "server.port=443", "surefoot.fallback=true"]);
    assert!(!log.contains("PURGE"), "{log}");
}

#[tokio::test(start_paused = true)]
async fn a_write_dropped_in_flight_warns_that_its_outcome_is_uncertain() {
    let upstream = Script::new().apply_then_hang();
    let client = over(Client::builder().keys(Provider::stripe_v1()), &upstream);
    let log = logged(Level::WARN, async || drop(timeout(ms(5), client.send(post())).await)).await;

    let key = format!("idempotency_key={}", upstream.history()[0].headers["idempotency-key"].to_str().unwrap());
    assert_eq!(upstream.effects(), 1);
    assert_line(&log, &["WARN", "outcome=uncertain", "cancelled=true", &key, "server.address=upstream.test"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_warns_unless_a_write_is_in_doubt() {
    let cases = [
        (Script::new().ok(), post()),
        (Script::new().dial_timeout(ms(1_000)), post()),
        // Dropped while it backs off.
        (Script::new().refuse(), post()),
        (Script::new().hang(), get()),
    ];
    for (upstream, request) in cases {
        let client = over(three_attempts(), &upstream);
        assert_eq!(logged(Level::INFO, async || drop(timeout(ms(5), client.send(request)).await)).await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn no_event_or_span_holds_a_body_a_query_or_a_credential() {
    let upstreams = || {
        [
            Script::new().ok().body("SECRET").header("set-cookie", "SECRET"),
            Script::new().status(503).body("SECRET").header("retry-after", "SECRET"),
            Script::new().status(429).retry_after(1),
            Script::new().refuse().apply_then_reset().hang(),
            Script::new().ok().body("SECRET").cut_body(),
            Script::new().hang(),
        ]
    };
    let backup = tower::service_fn(|request: Request<Body>| async move {
        Err::<Response<Body>, _>(Error::not_processed(format!("no route to {}", request.uri())))
    });
    let builder = three_attempts()
        .deadline(ms(3_000))
        .keys(Provider::stripe_v1())
        .hedge(HedgeLayer::after(ms(10)))
        .fallback(FallbackLayer::new(backup).accept_duplicate_risk());

    let log = logged(Level::TRACE, async || {
        for (method, patience) in [("GET", 5_000), ("GET", 20), ("POST", 5_000), ("POST", 20)] {
            for upstream in upstreams() {
                let request = Request::builder()
                    .method(method)
                    .uri("http://SECRET:SECRET@upstream.test/reset/SECRET?token=SECRET")
                    .header("authorization", "Bearer SECRET")
                    .header("cookie", "SECRET");
                let client = over(builder.clone().budget(Default::default()), &upstream);
                let call = client.send(request.body(Body::from("SECRET")).unwrap());
                if let Ok(Ok(response)) = timeout(ms(patience), call).await {
                    drop(response.into_body().bytes(64).await);
                }
            }
        }
    })
    .await;

    for reached in ["=retry", "=hedge", "=fall_back", "=stop", "cancelled=true", "body failed", "upstream.test"] {
        assert!(log.contains(reached), "no {reached} in\n{log}");
    }
    assert!(!log.contains("SECRET"), "{log}");
}
