//! Records outlive the release that wrote them. The fixtures are never edited: a new format gets
//! new fixtures beside them.

use std::time::Duration;

use serde::Deserialize;
use surefoot_dedupe::{
    MemoryStore,
    store::{Change, Claim, Owner, Store},
};

use crate::support::{App, HOUR, layer, post};

/// What release 0.1 stored for `POST /orders?gift=1` with the body `boots`, from the caller `ada`
/// in the namespace `shop`. Bytes are in hexadecimal.
#[derive(Deserialize)]
pub(crate) struct Fixture {
    pub(crate) id: String,
    pub(crate) fingerprint: String,
    pub(crate) owner: String,
    pub(crate) outcome: Option<String>,
}

pub(crate) fn fixtures() -> Vec<Fixture> {
    serde_json::from_str(include_str!("../fixtures/records-1.json")).unwrap()
}

pub(crate) fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex).unwrap()
}

fn repeat(key: &str) -> axum::extract::Request {
    let mut request = post(key, "boots");
    *request.uri_mut() = "/orders?gift=1".parse().unwrap();
    request
}

/// Checks a store that holds the fixtures, with their leases lapsed.
pub(crate) async fn assert_opens_the_fixtures(store: impl Store) {
    let app = App::orders(layer().namespace("shop").store(store));
    let done = app.send(repeat("done")).await;
    done.assert_replay("order 7");
    assert_eq!(done.status, 201);
    assert_eq!(done.headers["location"], "/orders/7");
    assert_eq!(done.trailers.unwrap()["checksum"], "abc");

    let too_large = app.send(repeat("too-large")).await;
    too_large.assert_problem(500, "response-not-stored");
    let crashed = app.send(repeat("crashed")).await;
    crashed.assert_problem(500, "outcome-uncertain");
    let rolled_back = app.send(repeat("rolled-back")).await;
    rolled_back.assert_fresh("order 1");
}

async fn load(fixtures: &[Fixture]) -> MemoryStore {
    let store = MemoryStore::default();
    for fixture in fixtures {
        let claim = Claim {
            id: bytes(&fixture.id).try_into().unwrap(),
            fingerprint: bytes(&fixture.fingerprint).try_into().unwrap(),
            owner: Owner(bytes(&fixture.owner).try_into().unwrap()),
            lease: Duration::ZERO,
            retention: HOUR,
        };
        store.claim(&claim).await.unwrap();
        if let Some(outcome) = &fixture.outcome {
            let complete = Change::Complete(bytes(outcome).into());
            assert!(store.update(&claim, &complete).await.unwrap());
        }
    }
    store
}

#[tokio::test]
async fn records_of_the_first_format_are_understood() {
    assert_opens_the_fixtures(load(&fixtures()).await).await;
}

#[tokio::test]
async fn a_damaged_or_newer_outcome_is_neither_replayed_nor_run_again() {
    let mut done = fixtures().remove(0);
    let whole = done.outcome.take().unwrap();
    let cut_off = (0..whole.len()).step_by(2).map(|end| whole[..end].into());
    for outcome in cut_off.chain([format!("02{}", &whole[2..])]) {
        done.outcome = Some(outcome);
        let store = load(std::slice::from_ref(&done)).await;
        let app = App::orders(layer().namespace("shop").store(store));
        let answer = app.send(repeat("done")).await;
        answer.assert_problem(503, "store-unavailable");
        assert_eq!(app.runs(), 0);
    }
}
