use redis::aio::MultiplexedConnection;
use surefoot_dedupe::{
    RedisStore,
    store::{Change, State, Store},
};

use crate::{
    contract::{bid, held},
    format::{assert_opens_the_fixtures, bytes, fixtures},
    remote::{self, Relay},
    support::HOUR,
};

fn url() -> String {
    remote::url("SUREFOOT_TEST_REDIS")
}

pub(crate) async fn store() -> RedisStore {
    RedisStore::connect(url()).await.unwrap()
}

async fn admin(url: &str) -> MultiplexedConnection {
    let config = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let client = redis::Client::open(url).unwrap();
    let connection = client.get_multiplexed_async_connection_with_config(&config);
    connection.await.unwrap()
}

async fn run(connection: &mut MultiplexedConnection, command: &str) {
    let words: Vec<_> = command.split(' ').collect();
    let mut command = redis::Cmd::new();
    command.arg(words).exec_async(connection).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run .ci/stores"]
async fn a_first_request_takes_two_round_trips_and_a_replay_one() {
    let (relay, url) = Relay::to(&url()).await;
    let store = RedisStore::connect(url).await.unwrap();
    relay.assert_round_trips(store).await;
}

#[tokio::test]
#[ignore = "needs Redis: run .ci/stores"]
async fn an_outage_means_503_and_ends_with_the_servers_return() {
    let (relay, url) = Relay::to(&url()).await;
    let store = RedisStore::connect(url).await.unwrap();
    relay.assert_survives_an_outage(store).await;
}

#[tokio::test]
#[ignore = "needs Redis: run .ci/stores"]
async fn records_of_the_first_version_are_opened_and_newer_ones_left_alone() {
    let mut admin = admin(&url()).await;
    for fixture in fixtures() {
        let key = format!("surefoot:dedupe:{}", fixture.id);
        run(&mut admin, &format!("DEL {key}")).await;
        let mut set = redis::cmd("HSET");
        set.arg((key, "version", 1, "lease_until", 0))
            .arg(("fingerprint", bytes(&fixture.fingerprint)))
            .arg(("owner", bytes(&fixture.owner)))
            .arg(fixture.outcome.map(|outcome| ("outcome", bytes(&outcome))));
        set.exec_async(&mut admin).await.unwrap();
    }
    let store = store().await;
    assert_opens_the_fixtures(store.clone()).await;

    let claim = held(&store, HOUR, HOUR).await;
    let upgrade = format!("HSET surefoot:dedupe:{} version 2", hex::encode(claim.id));
    run(&mut admin, &upgrade).await;
    let error = store.claim(&claim).await.unwrap_err();
    assert!(error.to_string().contains("newer release"), "{error}");
    store.update(&claim, &Change::Release).await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs a second Redis to reconfigure: run .ci/stores"]
async fn a_full_redis_refuses_new_keys_and_one_that_would_evict_is_not_used() {
    let url = remote::url("SUREFOOT_TEST_SPARE_REDIS");
    let mut admin = admin(&url).await;
    run(&mut admin, "CONFIG SET maxmemory 100mb").await;
    run(&mut admin, "CONFIG SET maxmemory-policy volatile-lru").await;
    let error = RedisStore::connect(&*url).await.unwrap_err();
    assert!(error.to_string().contains("noeviction"), "{error}");

    run(&mut admin, "CONFIG SET maxmemory-policy noeviction").await;
    let store = RedisStore::connect(url).await.unwrap();
    let running = held(&store, HOUR, HOUR).await;
    run(&mut admin, "CONFIG SET maxmemory 1").await;
    store.claim(&bid(HOUR, HOUR)).await.unwrap_err();
    let complete = Change::Complete("kept".into());
    assert!(store.update(&running, &complete).await.unwrap());
    let record = store.claim(&running).await.unwrap();
    assert_eq!(record.state, State::Done("kept".into()));
}
