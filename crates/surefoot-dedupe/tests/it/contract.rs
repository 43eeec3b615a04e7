//! What every store must do. Against a server these run in real time, so "soon" is a `MOMENT`
//! that the test sleeps past, and "not yet" is an `HOUR` that no loaded machine uses up.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use surefoot_dedupe::store::{Change, Claim, Owner, State, Store};
use tokio::{sync::Notify, time::sleep};

use crate::support::{App, HOUR, MOMENT, layer, post, retaining};

macro_rules! contract {
    ($(#[$attribute:meta])* mod $store:ident = $open:expr) => {
        mod $store {
            contract!(@tests [$(#[$attribute])*] $open;
                one_of_many_racing_claims_wins
                an_outcome_comes_back_byte_for_byte_and_is_final
                only_the_owner_changes_a_record
                a_live_lease_cannot_be_taken_over
                one_successor_takes_over_and_the_stale_owner_is_shut_out
                a_late_owner_that_nobody_replaced_can_still_finish
                a_released_key_is_free
                a_record_outlives_its_lease_by_the_retention
                an_expired_record_is_absent
                concurrent_duplicates_have_one_effect
                another_payload_is_refused
                callers_do_not_share_keys
                a_key_runs_again_after_its_retention
                a_panic_leaves_the_key_uncertain
            );
        }
    };
    (@tests $attributes:tt $open:expr; $($name:ident)*) => {
        $(contract!(@test $attributes $open; $name);)*
    };
    (@test [$($attribute:tt)*] $open:expr; $name:ident) => {
        $($attribute)*
        async fn $name() {
            super::$name($open).await;
        }
    };
}

contract!(
    #[tokio::test(start_paused = true)]
    mod memory = surefoot_dedupe::MemoryStore::default()
);
#[cfg(feature = "postgres")]
contract!(
    #[tokio::test]
    #[ignore = "needs PostgreSQL: run .ci/stores"]
    mod postgres = crate::postgres::store().await
);
#[cfg(feature = "redis")]
contract!(
    #[tokio::test]
    #[ignore = "needs Redis: run .ci/stores"]
    mod redis = crate::redis::store().await
);

pub(crate) fn bid(lease: Duration, retention: Duration) -> Claim {
    Claim { id: rand::random(), fingerprint: rand::random(), owner: Owner(rand::random()), lease, retention }
}

/// Another request's bid for the same key.
fn rival(claim: &Claim) -> Claim {
    Claim { id: claim.id, ..bid(HOUR, HOUR) }
}

pub(crate) async fn held(store: &impl Store, lease: Duration, retention: Duration) -> Claim {
    let claim = bid(lease, retention);
    assert_eq!(store.claim(&claim).await.unwrap().owner, claim.owner);
    claim
}

async fn state(store: &impl Store, claim: &Claim) -> State {
    let record = store.claim(&rival(claim)).await.unwrap();
    assert_eq!(record.fingerprint, claim.fingerprint, "it was forgotten");
    record.state
}

async fn assert_free(store: &impl Store, claim: &Claim) {
    let next = rival(claim);
    let record = store.claim(&next).await.unwrap();
    assert_eq!((record.owner, record.fingerprint, record.state), (next.owner, next.fingerprint, State::Running));
}

async fn assert_shut_out(store: &impl Store, claim: &Claim) {
    let complete = Change::Complete("stale".into());
    for change in [Change::Renew, Change::Abandon, complete, Change::Release] {
        assert!(!store.update(claim, &change).await.unwrap(), "{change:?}");
    }
}

async fn one_of_many_racing_claims_wins(store: impl Store) {
    // Every other race is for a key whose expired record may still be lying there.
    for round in 0..10 {
        let mut first = bid(HOUR, HOUR);
        if round % 2 == 1 {
            first = held(&store, MOMENT / 10, MOMENT / 10).await;
            sleep(MOMENT).await;
        }
        let claims: Vec<_> = (0..30).map(|_| rival(&first)).collect();
        let records = join_all(claims.iter().map(|claim| store.claim(claim))).await;
        let owners: Vec<_> = records.into_iter().map(|r| r.unwrap().owner).collect();
        assert!(owners.iter().all(|owner| *owner == owners[0]));
        assert!(claims.iter().any(|claim| claim.owner == owners[0]));
    }
}

async fn an_outcome_comes_back_byte_for_byte_and_is_final(store: impl Store) {
    let every_byte: Bytes = (0..=255).cycle().take(1 << 20).collect();
    for outcome in [every_byte, Bytes::new()] {
        let claim = held(&store, HOUR, HOUR + Duration::from_nanos(1)).await;
        let complete = Change::Complete(outcome.clone());
        assert!(store.update(&claim, &complete).await.unwrap());
        assert_shut_out(&store, &claim).await;
        let take_over = Change::TakeOver { from: claim.owner };
        assert!(!store.update(&rival(&claim), &take_over).await.unwrap());
        assert!(state(&store, &claim).await == State::Done(outcome));
    }
}

async fn only_the_owner_changes_a_record(store: impl Store) {
    let claim = held(&store, HOUR, HOUR).await;
    assert_shut_out(&store, &rival(&claim)).await;
    assert_shut_out(&store, &bid(HOUR, HOUR)).await;
    assert_eq!(state(&store, &claim).await, State::Running);
}

async fn a_live_lease_cannot_be_taken_over(store: impl Store) {
    let claim = held(&store, HOUR, HOUR).await;
    let (next, take_over) = (rival(&claim), Change::TakeOver { from: claim.owner });
    assert!(!store.update(&next, &take_over).await.unwrap());
    assert!(store.update(&claim, &Change::Abandon).await.unwrap());
    assert!(store.update(&next, &take_over).await.unwrap());
}

async fn one_successor_takes_over_and_the_stale_owner_is_shut_out(store: impl Store) {
    let claim = held(&store, MOMENT, HOUR).await;
    sleep(2 * MOMENT).await;
    let take_over = Change::TakeOver { from: claim.owner };
    let rivals: Vec<_> = (0..20).map(|_| rival(&claim)).collect();
    let won = join_all(rivals.iter().map(|rival| store.update(rival, &take_over))).await;
    assert_eq!(won.into_iter().filter_map(|r| r.unwrap().then_some(())).count(), 1);
    assert_shut_out(&store, &claim).await;
    assert_eq!(state(&store, &claim).await, State::Running);
}

async fn a_late_owner_that_nobody_replaced_can_still_finish(store: impl Store) {
    let mut claim = held(&store, MOMENT, HOUR).await;
    sleep(2 * MOMENT).await;
    assert_eq!(state(&store, &claim).await, State::Lapsed);
    claim.lease = HOUR;
    assert!(store.update(&claim, &Change::Renew).await.unwrap());
    assert_eq!(state(&store, &claim).await, State::Running);
}

async fn a_released_key_is_free(store: impl Store) {
    let claim = held(&store, HOUR, HOUR).await;
    assert!(store.update(&claim, &Change::Release).await.unwrap());
    assert_free(&store, &claim).await;
}

async fn a_record_outlives_its_lease_by_the_retention(store: impl Store) {
    let running = held(&store, HOUR, MOMENT).await;
    let crashed = held(&store, MOMENT, HOUR).await;
    sleep(3 * MOMENT).await;
    assert_eq!(state(&store, &running).await, State::Running);
    assert_eq!(state(&store, &crashed).await, State::Lapsed);
}

async fn an_expired_record_is_absent(store: impl Store) {
    let crashed = held(&store, MOMENT, MOMENT).await;
    let done = held(&store, HOUR, MOMENT).await;
    let complete = Change::Complete("old".into());
    assert!(store.update(&done, &complete).await.unwrap());
    sleep(3 * MOMENT).await;
    assert_shut_out(&store, &crashed).await;
    assert_free(&store, &crashed).await;
    assert_free(&store, &done).await;
}

async fn concurrent_duplicates_have_one_effect(store: impl Store) {
    let app = App::taking(MOMENT, layer().store(store));
    let answers = join_all((0..50).map(|_| app.order("key"))).await;
    let (fresh, others): (Vec<_>, Vec<_>) =
        answers.iter().partition(|answer| answer.status == 201 && !answer.is_replay());
    assert_eq!((fresh.len(), app.runs()), (1, 1));
    for answer in others.into_iter().filter(|answer| !answer.is_replay()) {
        answer.assert_problem(409, "key-in-use");
        assert_eq!(answer.headers["retry-after"], "1");
    }
    app.order("key").await.assert_replay("order 1");
}

async fn another_payload_is_refused(store: impl Store) {
    let finish = Arc::new(Notify::new());
    let finished = finish.clone();
    let app = App::new(layer().store(store), move |_, _| finished.clone().notified_owned());
    let first = tokio::spawn(app.order("key"));
    app.started(1).await;
    let while_running = app.send(post("key", "sandals")).await;
    finish.notify_one();
    assert_eq!(first.await.unwrap().status, 200);
    for answer in [while_running, app.send(post("key", "sandals")).await] {
        answer.assert_problem(422, "key-reused");
    }
    assert_eq!(app.runs(), 1);
}

async fn callers_do_not_share_keys(store: impl Store) {
    let app = App::orders(layer().store(store));
    let send = |tenant: &str, key| {
        let mut request = post(key, "boots");
        let tenant = tenant.parse().unwrap();
        request.headers_mut().insert("tenant", tenant);
        app.send(request)
    };
    send("ab", "c").await.assert_fresh("order 1");
    send("zz", "c").await.assert_fresh("order 2");
    send("a", "bc").await.assert_fresh("order 3");
    send("ab", "c").await.assert_replay("order 1");
    send("zz", "c").await.assert_replay("order 2");
}

async fn a_key_runs_again_after_its_retention(store: impl Store) {
    let app = App::orders(retaining(MOMENT).store(store));
    app.order("key").await.assert_fresh("order 1");
    sleep(2 * MOMENT).await;
    let another = app.send(post("key", "sandals")).await;
    another.assert_fresh("order 2");
}

async fn a_panic_leaves_the_key_uncertain(store: impl Store) {
    let app = App::panicking_once(layer().store(store));
    for _ in 0..3 {
        let answer = app.order("key").await;
        answer.assert_problem(500, "outcome-uncertain");
    }
    assert_eq!(app.runs(), 1);
}
