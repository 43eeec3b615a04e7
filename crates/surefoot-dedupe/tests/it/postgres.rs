use futures_util::future::join_all;
use sqlx::{Executor, PgPool};
use surefoot_dedupe::{PostgresStore, store::Store};
use tokio::time::timeout;

use crate::{
    contract::{bid, held},
    format::{assert_opens_the_fixtures, bytes, fixtures},
    remote::{self, Relay},
    support::{HOUR, MOMENT, eventually, unique},
};

/// The URL of an empty schema, and a pool on it.
pub(crate) async fn database() -> (String, PgPool) {
    let (server, schema) = (remote::url("SUREFOOT_TEST_POSTGRES"), unique());
    let url = format!("{server}?options=-csearch_path%3D{schema}");
    let pool = PgPool::connect(&url).await.unwrap();
    let create = format!("CREATE SCHEMA {schema}");
    pool.execute(&*create).await.unwrap();
    (url, pool)
}

pub(crate) async fn store() -> PostgresStore {
    PostgresStore::connect(&database().await.0).await.unwrap()
}

pub(crate) async fn count(pool: &PgPool, table: &str) -> i64 {
    let sql = format!("SELECT count(*) FROM {table}");
    sqlx::query_scalar(&sql).fetch_one(pool).await.unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_first_request_takes_two_round_trips_and_a_replay_one() {
    let (relay, url) = Relay::to(&database().await.0).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    relay.assert_round_trips(store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn an_outage_means_503_and_ends_with_the_servers_return() {
    let (relay, url) = Relay::to(&database().await.0).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    relay.assert_survives_an_outage(store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn replicas_that_start_together_create_the_tables_once() {
    let (url, pool) = database().await;
    for store in join_all((0..8).map(|_| PostgresStore::connect(&url))).await {
        store.unwrap();
    }
    assert_eq!(count(&pool, "surefoot_dedupe_schema").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn tables_of_the_first_version_are_opened_and_newer_ones_refused() {
    let (url, pool) = database().await;
    let schema = include_str!("../fixtures/schema-1.sql");
    pool.execute(schema).await.unwrap();
    for fixture in fixtures() {
        let sql = "INSERT INTO surefoot_dedupe_keys VALUES ($1, $2, $3, now(), now() + '1h', $4)";
        let insert = sqlx::query(sql)
            .bind(bytes(&fixture.id))
            .bind(bytes(&fixture.fingerprint))
            .bind(bytes(&fixture.owner))
            .bind(fixture.outcome.as_deref().map(bytes));
        insert.execute(&pool).await.unwrap();
    }
    assert_opens_the_fixtures(PostgresStore::connect(&url).await.unwrap()).await;

    let upgrade = "INSERT INTO surefoot_dedupe_schema VALUES (99)";
    pool.execute(upgrade).await.unwrap();
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("version 99"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn expired_records_are_deleted_and_live_ones_kept() {
    let (url, pool) = database().await;
    held(&PostgresStore::connect(&url).await.unwrap(), HOUR, HOUR).await;
    let expired = "INSERT INTO surefoot_dedupe_keys
                   SELECT int4send(n), '', '', now(), now() FROM generate_series(1, 2500) n";
    pool.execute(expired).await.unwrap();
    let _store = PostgresStore::connect(&url).await.unwrap();
    eventually(|| async { count(&pool, "surefoot_dedupe_keys").await <= 1 }).await;
    assert_eq!(count(&pool, "surefoot_dedupe_keys").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn connections_that_went_silent_do_not_use_up_the_pool() {
    let (relay, url) = Relay::to(&database().await.0).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    relay.silence_at(Some(b"WITH live"));
    for _ in 0..15 {
        let claim = bid(HOUR, HOUR);
        timeout(2 * MOMENT, store.claim(&claim)).await.unwrap_err();
    }
    relay.silence_at(None);
    held(&store, HOUR, HOUR).await;
}
