use sqlx::{Executor, PgPool};

use crate::store::StoreError;

const VERSION: i32 = 1;
/// The advisory lock under which replicas that start together take turns.
const LOCK: i64 = i64::from_be_bytes(*b"surefoot");

/// Creates the tables, or checks the version of those that exist. The check needs no right to
/// create anything, so the tables can come from the application's own migrations.
pub(super) async fn prepare(pool: &PgPool) -> Result<(), StoreError> {
    // At a stricter level we would not see the tables of a replica that we waited for.
    let mut transaction = pool.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
    let lock = sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(LOCK);
    lock.execute(&mut *transaction).await?;

    let exists = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM pg_class
                        WHERE relname = 'surefoot_dedupe_schema' AND pg_table_is_visible(oid))",
    );
    let exists: bool = exists.fetch_one(&mut *transaction).await?;
    if !exists {
        transaction.execute(include_str!("schema.sql")).await?;
    }

    let version = sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM surefoot_dedupe_schema");
    let version: i32 = version.fetch_one(&mut *transaction).await?;
    if version != VERSION {
        return Err(StoreError::new(format!(
            "the surefoot_dedupe tables are at version {version}, and this release of \
             surefoot-dedupe knows only version {VERSION}"
        )));
    }
    Ok(transaction.commit().await?)
}
