//! The stored form. `operation-1.json` must open in every release, so it never changes.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use surefoot::{Operation, Outcome, Provider, Recovery, Retention};
use tokio::time::advance;

use crate::bank::{Bank, Fault};
use crate::support::*;

const FORMAT_1: &str = include_str!("operation-1.json");

fn at(hours_after_first_send: u32) -> Provider {
    Provider::stripe_v1()
        .clock(move || SystemTime::UNIX_EPOCH + Duration::from_secs(1_900_000_000) + hours_after_first_send * HOUR)
}

fn fixture() -> Value {
    serde_json::from_str(FORMAT_1).unwrap()
}

fn refusal(stored: &str) -> String {
    serde_json::from_str::<Operation>(stored).unwrap_err().to_string()
}

#[tokio::test(start_paused = true)]
async fn the_first_format_opens_and_resumes() {
    let operation = load(FORMAT_1);
    assert_eq!((operation.outcome(), operation.recovery(&at(2))), (Outcome::Uncertain, Recovery::Wait(HOUR)));
    assert_eq!(resumed(&operation, &at(2)).await.headers()[KEY], "order-7");
    assert_eq!(load(FORMAT_1).recovery(&at(4)), Recovery::Replay);
    assert_eq!(load(FORMAT_1).retention(&at(22)), Retention::Expired);
}

#[tokio::test(start_paused = true)]
async fn this_release_writes_the_first_format_with_no_body_or_credentials() {
    let bank = Bank::new([Fault::LoseReply, Fault::Throttle(2 * HOUR)]);
    let (client, provider) = (builder().attempts(1).build(bank.transport()).unwrap(), bank.provider());
    let mut request = charge_with_key("order-7");
    request.headers_mut().insert("authorization", "Bearer secret".parse().unwrap());
    let operation = Operation::begin(&provider, &mut request).await.unwrap();
    client.send(request).await.unwrap_err();
    advance(HOUR).await;
    client.send(resumed(&operation, &provider).await).await.unwrap();
    operation.accept_duplicate_risk();
    assert_eq!(serde_json::to_value(&operation).unwrap(), fixture());
}

#[tokio::test(start_paused = true)]
async fn what_is_loaded_may_have_been_sent_since_it_was_stored() {
    let (unsent, _) = begin(&Provider::keyless("shop")).await;
    let loaded = load(&store(&unsent));
    assert_eq!((unsent.outcome(), loaded.outcome(), loaded.key()), (Outcome::NotProcessed, Outcome::Uncertain, None));

    let (bank, throttled) = after(Fault::Throttle(SECOND)).await;
    let loaded = load(&store(&throttled));
    assert_eq!(loaded.outcome(), Outcome::Answered);
    bank.books().faults.push_back(Fault::Throttle(HOUR));
    let answer = keyed(&bank).send(resumed(&loaded, &bank.provider()).await).await;
    assert_eq!(report(&answer).outcome(), Outcome::Uncertain);
}

#[test]
fn a_newer_format_is_named_as_such_whatever_its_fields() {
    // Stores such as PostgreSQL's jsonb reorder fields.
    for stored in [r#"{"version":2,"region":{"eu":1}}"#, r#"{"region":{"eu":1},"outcome":"applied","version":2}"#] {
        let message = refusal(stored);
        assert!(message.contains("format 2") && message.contains("reads format 1"), "{message}");
    }
}

#[test]
fn a_changed_or_missing_field_is_an_error() {
    for (name, value) in fixture().as_object().unwrap().iter().filter(|(name, _)| *name != "version") {
        let mut changed = fixture();
        changed[name] = match value {
            Value::Bool(flag) => json!(!flag),
            Value::Number(number) => json!(number.as_u64().unwrap() + 1),
            _ => json!("answered"),
        };
        assert!(refusal(&changed.to_string()).contains("damaged"), "{name}");
        changed.as_object_mut().unwrap().remove(name);
        assert!(refusal(&changed.to_string()).contains(name), "{name}");
    }
}

#[test]
fn no_cut_or_flipped_bit_opens_as_another_operation() {
    let stored = fixture().to_string().into_bytes();
    for index in 0..stored.len() {
        assert!(serde_json::from_slice::<Operation>(&stored[..index]).is_err());
        for bit in 0..8 {
            let mut damaged = stored.clone();
            damaged[index] ^= 1 << bit;
            assert!(serde_json::from_slice::<Operation>(&damaged).is_err(), "byte {index}, bit {bit}");
        }
    }
}
