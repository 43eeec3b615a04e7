//! Damage to a stored operation is refused or changes nothing. Whatever its times say, it is sent
//! again only after its wait and while its key is retained, however often it is stored anew.
#![no_main]

use std::time::{Duration, SystemTime};

use arbitrary::Arbitrary;
use http::Request;
use serde_json::json;
use sha2::{Digest, Sha256};
use surefoot::{Body, Client, Operation, Outcome, Provider};
use surefoot_fuzz::{Text, run};
use surefoot_test::Script;
use tokio::time::Instant;

const NOW_MS: u64 = 1_900_000_000_000;
const RETENTION_MS: u64 = 86_400_000;

#[derive(Arbitrary, Debug)]
struct Input {
    first_send: Moment,
    age: Span,
    clock_trusted: bool,
    wait_until: Moment,
    wait: Span,
    stored_anew: bool,
    /// Where, how many bytes to cut, and what to put there.
    damage: Vec<(u16, u8, Text)>,
    key: Text,
}

/// Most values that matter are near the present, where a plain `u64` seldom falls.
#[derive(Arbitrary, Debug)]
enum Moment {
    Near(i32),
    Any(u64),
}

#[derive(Arbitrary, Debug)]
struct Span(u64, u8);

impl Moment {
    fn millis(&self) -> u64 {
        match *self {
            Self::Near(offset) => NOW_MS.saturating_add_signed((offset / 16).into()),
            Self::Any(millis) => millis,
        }
    }
}

impl Span {
    fn millis(&self) -> u64 {
        self.0 >> (self.1 % 64)
    }
}

fn charge() -> Request<Body> {
    Request::post("http://pay.test/charges").body("amount=5".into()).unwrap()
}

/// Format 1, with a checksum that holds. Every release must go on reading it.
fn write(input: &Input, key: &str, fingerprint: String) -> Vec<u8> {
    let fields = [
        ("version", json!(1)),
        ("provider", json!("stripe-v1")),
        ("key", json!(key)),
        ("fingerprint", json!(fingerprint)),
        ("outcome", json!("uncertain")),
        ("first_send_unix_ms", json!(input.first_send.millis())),
        ("age_ms", json!(input.age.millis())),
        ("clock_trusted", json!(input.clock_trusted)),
        ("wait_until_unix_ms", json!(input.wait_until.millis())),
        ("wait_ms", json!(input.wait.millis())),
    ];
    let lines = fields.each_ref().map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), String::from));
    let checksum = ("checksum", json!(hex::encode(&Sha256::digest(lines.join("\n"))[..8])));
    serde_json::to_vec(&serde_json::Value::from_iter(fields.into_iter().chain([checksum]))).unwrap()
}

async fn check(input: Input) {
    let started = Instant::now();
    let now = move || SystemTime::UNIX_EPOCH + Duration::from_millis(NOW_MS) + started.elapsed();
    let provider = Provider::stripe_v1().clock(now);
    let mut first = charge();
    first.headers_mut().insert("idempotency-key", input.key.0.clone());
    let Ok(begun) = Operation::begin(&provider, &mut first).await else { return };
    let key = begun.key().unwrap();

    let mut stored = write(&input, key.to_str().unwrap(), begun.fingerprint().to_string());
    for (place, cut, Text(text)) in &input.damage {
        let from = usize::from(*place) % (stored.len() + 1);
        stored.splice(from..stored.len().min(from + usize::from(cut % 8)), text.as_bytes().to_vec());
    }
    let mut operation: Operation = match serde_json::from_slice(&stored) {
        Ok(operation) => operation,
        Err(error) => return assert!(!input.damage.is_empty(), "refused a sound operation: {error}"),
    };
    if input.stored_anew {
        _ = operation.recovery(&provider);
        operation = serde_json::from_slice(&serde_json::to_vec(&operation).unwrap()).unwrap();
    }
    assert_eq!((operation.key(), operation.fingerprint()), (Some(key), begun.fingerprint()));
    assert_eq!(operation.outcome(), Outcome::Uncertain);

    let (upstream, mut again) = (Script::new(), charge());
    operation.resume(&provider, &mut again).await.unwrap();
    let answer = Client::builder().keys(provider).build(upstream.clone()).unwrap().send(again).await;

    let age = input.age.millis().max(NOW_MS.saturating_sub(input.first_send.millis()));
    let wait = input.wait.millis().min(input.wait_until.millis().saturating_sub(NOW_MS));
    for attempt in upstream.history() {
        let waited = (attempt.at - started).as_millis() as u64;
        assert!(waited >= wait, "sent after {waited} ms of a wait of {wait}");
        assert!(input.clock_trusted && age.saturating_add(waited) < RETENTION_MS, "sent under a key {age} ms old");
        assert_eq!(attempt.headers["idempotency-key"], key);
    }
    let clocks_agree = input.first_send.millis().saturating_add(input.age.millis()) <= NOW_MS;
    let is_plainly_safe = input.clock_trusted && clocks_agree && age < RETENTION_MS / 2 && wait < 10_000;
    assert!(answer.is_ok() || !is_plainly_safe, "held back a write under a fresh key: {answer:?}");
}

libfuzzer_sys::fuzz_target!(|input: Input| run(check(input)));
