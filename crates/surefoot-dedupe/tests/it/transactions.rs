use std::sync::Arc;

use axum::extract::Request;
use http::StatusCode;
use sqlx::{Executor, PgPool};
use surefoot_dedupe::{DedupeBuilder, PostgresStore, Resolution, Transaction};
use tokio::sync::Barrier;

use crate::{
    postgres::{count, database},
    remote::Relay,
    support::{App, HOUR, MOMENT, eventually, layer, request},
};

struct Shop {
    url: String,
    store: PostgresStore,
    pool: PgPool,
}

impl Shop {
    async fn open() -> Self {
        let (url, pool) = database().await;
        let table = "CREATE TABLE orders (run int UNIQUE DEFERRABLE INITIALLY DEFERRED)";
        pool.execute(table).await.unwrap();
        let store = PostgresStore::connect(&url).await.unwrap();
        Self { url, store, pool }
    }

    fn layer(&self) -> DedupeBuilder {
        let layer = layer().namespace("shop").lease(HOUR);
        layer.transactional(self.store.clone(), self.pool.clone())
    }

    async fn committed_runs(&self) -> Vec<i32> {
        let query = sqlx::query_scalar("SELECT run FROM orders ORDER BY run");
        query.fetch_all(&self.pool).await.unwrap()
    }
}

fn transaction(request: &Request) -> Transaction {
    request.extensions().get().cloned().unwrap()
}

async fn insert(transaction: &Transaction, run: usize) -> sqlx::Result<()> {
    let query = sqlx::query("INSERT INTO orders VALUES ($1)").bind(run as i32);
    query.execute(&mut *transaction.connection().await?).await?;
    Ok(())
}

/// Inserts a row in each run, and then ends as `ending` says.
fn app<F>(layer: DedupeBuilder, ending: impl Fn(usize, Transaction) -> F + Clone + Send + Sync + 'static) -> App
where
    F: Future<Output = u16> + Send,
{
    App::new(layer, move |run, request| {
        let (transaction, ending) = (transaction(&request), ending.clone());
        async move {
            insert(&transaction, run).await.unwrap();
            let status = StatusCode::from_u16(ending(run, transaction).await);
            (status.unwrap(), format!("run {run}"))
        }
    })
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn every_failure_rolls_back_and_the_repeat_commits_once() {
    let shop = Shop::open().await;
    let app = app(shop.layer(), |run, transaction| async move {
        match run {
            1 => return 502,
            2 => panic!("this panic is part of the test"),
            // A deferred constraint fails the commit itself.
            3 => insert(&transaction, run).await.unwrap(),
            // The handler overlooks an error that has aborted the transaction.
            4 => {
                let mut connection = transaction.connection().await.unwrap();
                connection.execute("SELECT 1 / 0").await.unwrap_err();
            }
            _ => {}
        }
        201
    });
    app.order("key").await.assert_fresh("run 1");
    app.order("key").await.assert_problem(500, "rolled-back");
    for _ in 3..=4 {
        let answer = app.order("key").await;
        answer.assert_problem(503, "store-unavailable");
    }
    app.order("key").await.assert_fresh("run 5");
    app.order("key").await.assert_replay("run 5");
    assert_eq!(shop.committed_runs().await, [5]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_refusal_is_replayed_and_its_writes_are_rolled_back() {
    let shop = Shop::open().await;
    let app = app(shop.layer(), |_, _| async { 402 });
    app.order("key").await.assert_fresh("run 1");
    app.order("key").await.assert_replay("run 1");
    assert_eq!(count(&shop.pool, "orders").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_stalled_run_that_was_replaced_cannot_commit() {
    let shop = Shop::open().await;
    let resume = Arc::new(Barrier::new(2));
    let resumed = resume.clone();
    let app = app(shop.layer(), move |run, _| {
        let resumed = resumed.clone();
        async move {
            if run == 1 {
                resumed.wait().await;
            }
            201
        }
    });
    let stalled = tokio::spawn(app.order("key"));
    app.started(1).await;
    app.order("key").await.assert_problem(409, "key-in-use");

    let lapse = "UPDATE surefoot_dedupe_keys SET lease_until = now()";
    shop.pool.execute(lapse).await.unwrap();
    app.order("key").await.assert_fresh("run 2");
    resume.wait().await;
    stalled.await.unwrap().assert_problem(409, "key-in-use");
    app.order("key").await.assert_replay("run 2");
    assert_eq!(shop.committed_runs().await, [2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_key_left_uncertain_without_a_transaction_stays_uncertain_with_one() {
    let shop = Shop::open().await;
    let before = App::panicking_once(shop.layer().store(shop.store.clone()));
    let after = App::orders(shop.layer().resolve_with(|_| async { Resolution::Unknown }));
    for app in [&before, &after, &after, &before] {
        let answer = app.order("key").await;
        answer.assert_problem(500, "outcome-uncertain");
    }
    assert_eq!((before.runs(), after.runs()), (1, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_write_without_a_key_gets_a_transaction_that_ends_with_its_response() {
    let shop = Shop::open().await;
    let (keep, kept) = std::sync::mpsc::channel();
    let app = app(shop.layer().optional_keys(), move |_, transaction| {
        keep.send(transaction).unwrap();
        async { 201 }
    });
    for expected in ["run 1", "run 2"] {
        let unkeyed = request().body("boots".into()).unwrap();
        app.send(unkeyed).await.assert_fresh(expected);
    }
    insert(&kept.recv().unwrap(), 3).await.unwrap_err();
    assert_eq!(shop.committed_runs().await, [1, 2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn a_replica_that_vanishes_before_its_commit_does_not_keep_the_key_locked() {
    let shop = Shop::open().await;
    let (relay, url) = Relay::to(&shop.url).await;
    relay.silence_at(Some(b"COMMIT"));
    let doomed = shop.layer().lease(4 * MOMENT).store_timeout(HOUR);
    let pool = PgPool::connect(&url).await.unwrap();
    let doomed = app(doomed.transactional(shop.store.clone(), pool), |_, _| async { 201 });
    tokio::spawn(doomed.order("key"));
    doomed.started(1).await;

    let survivor = app(shop.layer(), |_, _| async { 201 });
    eventually(|| async { survivor.order("key").await.status == 201 }).await;
    assert_eq!((survivor.runs(), count(&shop.pool, "orders").await), (1, 1));
}
