mod borrowed;
mod schema;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use sqlx::{Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tokio_util::task::AbortOnDropHandle;

use self::borrowed::Borrowed;
use super::{Change, Claim, Record, Store, StoreError, record_from};

const PURGE_EVERY: Duration = Duration::from_secs(60);
const PURGE_BATCH: u32 = 1000;
/// A connection that has been idle for longer is tested before use.
const TRUSTED_IDLE: Duration = Duration::from_secs(10);
/// A claim is repeated only after losing a race, and the next try reads the winner's record.
const CLAIM_TRIES: usize = 3;

// Statements use `statement_timestamp()`: inside a handler's transaction, `now()` stands still.
// There, this update also locks the record until the commit. The timeout frees it should the
// replica vanish in between without closing its connection.
const WRITE: &str = "
    UPDATE surefoot_dedupe_keys
    SET owner = $2, outcome = $4,
        lease_until = statement_timestamp() + $5, expires_at = statement_timestamp() + $5 + $6
    WHERE id = $1 AND owner = $3 AND outcome IS NULL AND expires_at > statement_timestamp()
      AND ($2 = $3 OR lease_until <= statement_timestamp())
    RETURNING set_config('idle_in_transaction_session_timeout', $7::text, true)";
const RELEASE: &str = "
    DELETE FROM surefoot_dedupe_keys
    WHERE id = $1 AND owner = $2 AND outcome IS NULL AND expires_at > statement_timestamp()";
const PURGE: &str = "
    DELETE FROM surefoot_dedupe_keys WHERE id = ANY (ARRAY (
        SELECT id FROM surefoot_dedupe_keys WHERE expires_at <= statement_timestamp()
        LIMIT $1 FOR UPDATE SKIP LOCKED))";

/// A store in PostgreSQL, in the tables `surefoot_dedupe_keys` and `surefoot_dedupe_schema`.
///
/// It creates them if they are missing, and deletes expired records once a minute for as long as
/// a clone of it exists. For TLS, enable one of `sqlx`'s TLS features in your own manifest.
#[derive(Clone)]
pub struct PostgresStore {
    pool: PgPool,
    _purger: Arc<AbortOnDropHandle<()>>,
}

impl PostgresStore {
    /// Connects to `url`, such as `postgres://shop@127.0.0.1/shop`, with a pool of its own of up
    /// to ten connections.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or its tables are of a newer version.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        // By default sqlx pings before every use, which doubles the round trips of a request.
        let options = PgPoolOptions::new().test_before_acquire(false).before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > TRUSTED_IDLE {
                    connection.ping().await?;
                }
                Ok(true)
            })
        });
        // A pool would keep dialling for 30 s and then report a timeout in place of the cause.
        PgConnection::connect(url).await?.close().await?;
        Self::with_pool(options.connect_lazy(url)?).await
    }

    /// Uses a pool that you configured.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub async fn with_pool(pool: PgPool) -> Result<Self, StoreError> {
        schema::prepare(&pool).await?;
        let purger = tokio::spawn(purge_forever(pool.clone()));
        Ok(Self { pool, _purger: Arc::new(AbortOnDropHandle::new(purger)) })
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(&self, claim: &Claim) -> Result<Record, StoreError> {
        for _ in 0..CLAIM_TRIES {
            let query = sqlx::query_as(include_str!("claim.sql"))
                .bind(claim.id)
                .bind(claim.fingerprint)
                .bind(claim.owner.0)
                .bind(interval(claim.lease))
                .bind(interval(claim.retention));
            let mut borrowed = Borrowed::from(&self.pool).await?;
            let row = query.fetch_optional(borrowed.connection()).await;
            borrowed.give_back();
            if let Some(row) = row? {
                return record_from(row);
            }
        }
        Err(StoreError::new("a key kept changing hands"))
    }

    async fn update(&self, claim: &Claim, change: &Change) -> Result<bool, StoreError> {
        let mut borrowed = Borrowed::from(&self.pool).await?;
        let changed = update(borrowed.connection(), claim, change).await;
        borrowed.give_back();
        changed
    }
}

pub(crate) async fn update(connection: &mut PgConnection, claim: &Claim, change: &Change) -> Result<bool, StoreError> {
    let on_record = |sql| sqlx::query(sql).bind(claim.id).bind(claim.owner.0);
    let query = match change.to_write(claim) {
        Some(write) => on_record(WRITE)
            .bind(write.holder.0)
            .bind(write.outcome.map(|outcome| &outcome[..]))
            .bind(interval(write.lease))
            .bind(interval(claim.retention))
            .bind(i32::try_from(claim.lease.as_millis()).unwrap_or(i32::MAX)),
        None => on_record(RELEASE),
    };
    Ok(query.execute(connection).await?.rows_affected() == 1)
}

/// sqlx refuses a duration that is not a whole number of microseconds.
fn interval(duration: Duration) -> Duration {
    Duration::new(duration.as_secs(), duration.subsec_micros() * 1000)
}

async fn purge_forever(pool: PgPool) {
    while !pool.is_closed() {
        let batch = sqlx::query(PURGE).bind(i64::from(PURGE_BATCH));
        match batch.execute(&pool).await {
            Ok(done) if done.rows_affected() == u64::from(PURGE_BATCH) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "expired idempotency keys were not deleted"),
        }
        tokio::time::sleep(PURGE_EVERY).await;
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::new(error)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
