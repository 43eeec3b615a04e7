//! Where orders are kept. Nothing here prevents a duplicate: that is the layer's work.

use std::{collections::HashMap, sync::Arc};

use axum::BoxError;
use redis::{
    AsyncTypedCommands,
    aio::{ConnectionManager, ConnectionManagerConfig},
};
use serde::{Deserialize, Serialize};
use sqlx::{Executor, PgPool};
use surefoot_dedupe::Transaction;
use tokio::sync::Mutex;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: String,
    pub(crate) sku: String,
    /// The idempotency key that created it.
    pub(crate) key: String,
}

#[derive(Clone)]
pub(crate) enum Book {
    Memory(Arc<Mutex<HashMap<String, Vec<Order>>>>),
    Postgres(PgPool),
    Redis(ConnectionManager),
}

pub(crate) async fn open_postgres(url: &str) -> sqlx::Result<PgPool> {
    let pool = PgPool::connect(url).await?;
    // The lock makes servers that start together create the table one at a time.
    pool.execute(
        "SELECT pg_advisory_xact_lock(hashtext('orders'));
         CREATE TABLE IF NOT EXISTS orders (
             caller text, position bigserial, id text NOT NULL, sku text NOT NULL,
             key text NOT NULL, PRIMARY KEY (caller, position))",
    )
    .await?;
    Ok(pool)
}

pub(crate) async fn open_redis(url: &str) -> redis::RedisResult<ConnectionManager> {
    // Giving up on a slow write would report a failure for an order that then appears.
    let config = ConnectionManagerConfig::new().set_response_timeout(None);
    ConnectionManager::new_with_config(redis::Client::open(url)?, config).await
}

impl Book {
    pub(crate) async fn add(
        &self,
        caller: &str,
        order: &Order,
        transaction: Option<&Transaction>,
    ) -> Result<(), BoxError> {
        match self {
            Self::Memory(orders) => {
                let mut orders = orders.lock().await;
                orders.entry(caller.into()).or_default().push(order.clone());
            }
            Self::Postgres(_) => {
                let transaction = transaction.ok_or("the layer is not transactional")?;
                sqlx::query("INSERT INTO orders (caller, id, sku, key) VALUES ($1, $2, $3, $4)")
                    .bind(caller)
                    .bind(&order.id)
                    .bind(&order.sku)
                    .bind(&order.key)
                    .execute(&mut *transaction.connection().await?)
                    .await?;
            }
            Self::Redis(redis) => {
                let order = serde_json::to_string(order)?;
                redis.clone().rpush(list_of(caller), order).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn list(&self, caller: &str) -> Result<Vec<Order>, BoxError> {
        match self {
            Self::Memory(orders) => {
                let orders = orders.lock().await;
                Ok(orders.get(caller).cloned().unwrap_or_default())
            }
            Self::Postgres(pool) => {
                let sql = "SELECT id, sku, key FROM orders WHERE caller = $1 ORDER BY position";
                let rows = sqlx::query_as(sql).bind(caller).fetch_all(pool).await?;
                let order = |(id, sku, key)| Order { id, sku, key };
                Ok(rows.into_iter().map(order).collect())
            }
            Self::Redis(redis) => {
                let orders = redis.clone().lrange(list_of(caller), 0, -1).await?;
                let parsed = orders.iter().map(|order| Ok(serde_json::from_str(order)?));
                parsed.collect()
            }
        }
    }
}

fn list_of(caller: &str) -> String {
    format!("orders:{caller}")
}
