//! Through a proxy, a caller's timeout header can only shorten the deadline. A well-formed one does
//! so exactly, and the next hop is told no more than is left.
#![no_main]

use std::time::Duration;

use arbitrary::Arbitrary;
use http::{HeaderValue, Request};
use surefoot::{Body, DeadlineLayer, InboundLayer};
use surefoot_fuzz::{TICK, Text, run};
use surefoot_test::Script;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

const OURS: &str = "x-request-timeout-ms";
const ENVOY: &str = "x-envoy-expected-rq-timeout-ms";
const GRPC: &str = "grpc-timeout";

#[derive(Arbitrary, Debug)]
struct Input {
    local_ms: u32,
    is_grpc: bool,
    headers: Vec<(u8, Text)>,
}

/// The strict grammar. The layers may also read a value that this does not.
fn strictly(name: &str, value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    let (digits, unit) = if name == GRPC { text.split_at(text.len().checked_sub(1)?) } else { (text, "m") };
    let is_number = digits.bytes().all(|byte| byte.is_ascii_digit()) && (name != GRPC || digits.len() <= 8);
    let amount: u32 = digits.parse().ok().filter(|_| is_number)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    // Envoy's zero means no timeout.
    Some(if name == ENVOY && amount == 0 { Duration::MAX } else { unit * amount })
}

async fn check(input: Input) {
    let local = TICK * input.local_ms;
    let content_type = if input.is_grpc { "application/grpc" } else { "text/plain" };
    let mut request = Request::post("/").header("content-type", content_type);
    let (mut limit, mut all_strict) = (local, true);
    for (name, Text(value)) in input.headers {
        let name = [OURS, ENVOY, GRPC][usize::from(name) % 3];
        let stated = strictly(name, &value);
        (limit, all_strict) = (limit.min(stated.unwrap_or(limit)), all_strict && stated.is_some());
        request = request.header(name, value);
    }

    let (upstream, started) = (Script::new().hang(), Instant::now());
    let proxy = (InboundLayer::new(), DeadlineLayer::new(local)).layer(upstream.clone());
    let Ok(response) = proxy.oneshot(request.body(Body::empty()).unwrap()).await;
    let took = started.elapsed();

    assert!(took <= limit + TICK, "took {took:?}, over the limit of {limit:?}");
    // With too little time for a useful attempt, it is refused at once.
    let is_hopeless = limit <= 10 * TICK && upstream.attempts() == 0;
    assert!(!all_strict || is_hopeless || took + TICK >= limit, "took {took:?}, and had {limit:?}");
    assert!(response.status() == 504 || response.headers()["grpc-status"] == "4");
    assert!(!limit.is_zero() || upstream.attempts() == 0, "sent with no time left");

    // A headers-only limit does not bound a gRPC stream, so the next hop may be told the local one.
    let (name, most) = if input.is_grpc { (GRPC, local + Duration::from_secs(1)) } else { (OURS, limit + TICK) };
    for attempt in upstream.history() {
        let told: Vec<_> = attempt.headers.get_all(name).iter().map(|value| strictly(name, value)).collect();
        assert!(matches!(told[..], [Some(told)] if told <= most), "told the next hop {:?}", attempt.headers);
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| run(check(input)));
