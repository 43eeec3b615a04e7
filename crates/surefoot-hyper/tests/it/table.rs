//! The default decision table, cell by cell, over both protocols.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use http::{Method, Request};
use http_body::Frame;
use http_body_util::StreamBody;
use surefoot::{
    Body, DeadlineLayer, ErrorKind, IdempotencyKeyLayer, Outcome, Provider, Report, RetryAfterLayer, RetryPolicyLayer,
    Safety,
};
use surefoot_hyper::Timeouts;
use surefoot_test::Script;
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Retry,
    Stop,
    StopUncertain,
}
use Cell::{Retry, Stop, StopUncertain};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    Plain,
    ReplaySafe,
    Keyed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Preset {
    Client,
    Gateway,
}

/// The table's columns: writes, safe requests under `gateway`, and under `client` or a key.
const CALLERS: [(usize, Method, Class, Preset); 11] = [
    (0, Method::POST, Class::Plain, Preset::Client),
    (0, Method::POST, Class::Plain, Preset::Gateway),
    (0, Method::PUT, Class::Plain, Preset::Client),
    (0, Method::DELETE, Class::Plain, Preset::Client),
    (1, Method::GET, Class::Plain, Preset::Gateway),
    (1, Method::POST, Class::ReplaySafe, Preset::Gateway),
    (2, Method::GET, Class::Plain, Preset::Client),
    (2, Method::HEAD, Class::Plain, Preset::Client),
    (2, Method::OPTIONS, Class::Plain, Preset::Client),
    (2, Method::POST, Class::ReplaySafe, Preset::Client),
    (2, Method::POST, Class::Keyed, Preset::Client),
];

const LONG: Duration = Duration::from_secs(25);
const SHORT: Duration = Duration::from_secs(1);

/// One thing that can happen. The upstream does it every time, so a retry shows as two attempts.
struct Row {
    script: Box<dyn Fn() -> Script>,
    body: fn() -> Body,
    timeouts: Timeouts,
    attempt_timeout: Duration,
    protocols: &'static [Protocol],
}

fn row(script: impl Fn(Script) -> Script + 'static) -> Row {
    Row {
        script: Box::new(move || script(Script::new())),
        body: || Body::from("x"),
        timeouts: Timeouts::new(),
        attempt_timeout: LONG,
        protocols: &BOTH,
    }
}

impl Row {
    async fn reads(self, cells: [Cell; 3]) {
        let cases = self.protocols.iter().flat_map(|&protocol| CALLERS.map(|caller| (protocol, caller)));
        let checks = cases.map(|(protocol, (column, method, class, preset))| {
            (class, self.check(protocol, method, class, preset, cells[column]))
        });
        // Keyed calls run alone: fingerprinting a large body would hold up the others' timers.
        let (keyed, plain): (Vec<_>, Vec<_>) = checks.partition(|(class, _)| *class == Class::Keyed);
        join_all(plain.into_iter().map(|(_, check)| check)).await;
        for (_, check) in keyed {
            check.await;
        }
    }

    async fn check(&self, protocol: Protocol, method: Method, class: Class, preset: Preset, cell: Cell) {
        let case = format!("{protocol:?} {method} {class:?} {preset:?}");
        let script = (self.script)();
        let server = protocol.serve(&script).await;
        let transport = protocol.builder().connector(server.connector()).timeouts(self.timeouts).build().unwrap();

        let mut request = Request::builder().method(method).uri(server.uri("/")).body((self.body)()).unwrap();
        if class == Class::ReplaySafe {
            request.extensions_mut().insert(Safety::ReplaySafe);
        }
        let layers = ServiceBuilder::new()
            .layer(DeadlineLayer::new(LONG).attempt_timeout(self.attempt_timeout).unwrap())
            .layer(if preset == Preset::Client { RetryPolicyLayer::client() } else { RetryPolicyLayer::gateway() })
            .layer(RetryAfterLayer::default());
        let answer = if class == Class::Keyed {
            let provider = Provider::new("test", "idempotency-key".parse().unwrap()).retention(LONG * 1000);
            let keyed = ServiceBuilder::new().layer(IdempotencyKeyLayer::new(provider));
            keyed.service(layers.service(transport)).oneshot(request).await
        } else {
            layers.service(transport).oneshot(request).await
        };

        let report = Report::of_result(&answer);
        assert!(!answer.is_err_and(|error| error.kind() == ErrorKind::Deadline), "{case}: {report:?}");
        let attempts = if cell == Retry { 2 } else { 1 };
        assert_eq!(report.attempts().len(), attempts, "{case}: {report:?}");
        until(|| script.attempts() >= attempts).await;
        assert_eq!(script.attempts(), attempts, "{case}");
        if cell == StopUncertain {
            assert_eq!(report.outcome(), Outcome::Uncertain, "{case}");
        }
    }
}

#[tokio::test]
async fn what_was_provably_not_processed_is_retried() {
    row(Script::refuse).reads([Retry; 3]).await;
    row(|script| script.dial_timeout(Duration::ZERO)).reads([Retry; 3]).await;
}

#[tokio::test]
async fn a_network_error_after_sending_is_retried_unless_it_is_a_write() {
    row(Script::apply_then_reset).reads([StopUncertain, Retry, Retry]).await;
    row(Script::apply_then_close).reads([StopUncertain, Retry, Retry]).await;
}

#[tokio::test]
async fn a_send_timeout_is_retried_only_by_a_patient_and_safe_caller() {
    // 16 MiB, which is more than the socket buffers hold, and reopenable, so that it can be retried.
    let body = || {
        let frames = || stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::from_static(&[0; 16 << 10]))));
        Body::reopenable(move || Ok::<_, Infallible>(StreamBody::new(frames().take(1024))))
    };
    let stalled = row(|script| script.hang().after_reading(0));
    let timeouts = Timeouts::new().send(SHORT);
    Row { body, timeouts, ..stalled }.reads([StopUncertain, Stop, Retry]).await;
}

#[tokio::test]
async fn a_read_timeout_is_retried_only_by_a_patient_and_safe_caller() {
    let timeouts = Timeouts::new().read(SHORT);
    Row { timeouts, ..row(Script::apply_then_hang) }.reads([StopUncertain, Stop, Retry]).await;
}

#[tokio::test]
async fn an_attempt_timeout_is_retried_only_by_a_patient_and_safe_caller() {
    Row { attempt_timeout: SHORT * 2, ..row(Script::apply_then_hang) }.reads([StopUncertain, Stop, Retry]).await;
}

#[tokio::test]
async fn a_gateway_status_without_a_hint_is_retried_only_by_a_patient_and_safe_caller() {
    for status in [502, 503, 504] {
        row(move |script| script.status(status)).reads([StopUncertain, Stop, Retry]).await;
    }
}

#[tokio::test]
async fn a_wait_hint_is_followed_unless_it_is_a_write() {
    for status in [429, 503] {
        row(move |script| script.status(status).header("retry-after-ms", 20)).reads([Stop, Retry, Retry]).await;
    }
}

#[tokio::test]
async fn other_server_errors_stop() {
    for status in [500, 501] {
        row(move |script| script.status(status)).reads([StopUncertain, Stop, Stop]).await;
    }
}

#[tokio::test]
async fn client_errors_and_a_429_without_a_hint_stop() {
    for status in [400, 404, 408, 429] {
        row(move |script| script.status(status)).reads([Stop; 3]).await;
    }
}

#[tokio::test]
async fn an_upgrade_stops() {
    let upgrade = row(|script| script.status(101).header("upgrade", "websocket"));
    Row { protocols: &[Protocol::Http1], ..upgrade }.reads([Stop; 3]).await;
}

#[tokio::test]
async fn a_response_that_has_begun_stops() {
    row(|script| script.ok().body("half").cut_body()).reads([Stop; 3]).await;
}

#[tokio::test]
async fn a_failed_request_body_stops() {
    let body = || {
        let (producer, body) = streamed();
        producer.send(data("half")).unwrap();
        tokio::spawn(async move {
            tokio::time::sleep(SHORT).await;
            producer.send(Err("the disk is gone".into()))
        });
        body
    };
    Row { body, ..row(Script::ok) }.reads([Stop; 3]).await;
}
