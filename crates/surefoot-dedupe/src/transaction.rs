use std::{fmt, ops::DerefMut, sync::Arc};

use http::Request;
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    handler::Ending,
    lease::Lease,
    problem::Problem,
    store::{Change, StoreError, postgres},
};

/// The PostgreSQL transaction in which a request's response will be recorded.
///
/// A [`transactional`](crate::DedupeBuilder::transactional) layer puts one in the extensions of
/// every write, and ends it according to the handler's status:
///
/// | Status | The handler's writes | A repeat |
/// |---|---|---|
/// | Below 400 | Committed with the record | Gets the response |
/// | 4xx | Rolled back | Gets the response |
/// | 5xx, or a panic, an error or a crash | Rolled back | Runs the handler |
///
/// ```
/// use axum::{Extension, http::StatusCode};
/// use surefoot_dedupe::Transaction;
///
/// async fn create(Extension(transaction): Extension<Transaction>, sku: String) -> StatusCode {
///     let insert = async {
///         let query = sqlx::query("INSERT INTO orders (sku) VALUES ($1)").bind(sku);
///         query.execute(&mut *transaction.connection().await?).await
///     };
///     match insert.await {
///         Ok(_) => StatusCode::CREATED,
///         Err(_) => StatusCode::SERVICE_UNAVAILABLE,
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Transaction(Arc<Mutex<Option<sqlx::Transaction<'static, Postgres>>>>);

impl Transaction {
    /// Borrows the connection, waiting while it is borrowed elsewhere. Leave `COMMIT` and
    /// `ROLLBACK` to the layer; savepoints are fine.
    ///
    /// # Errors
    ///
    /// If the handler has already answered, which ended the transaction.
    pub async fn connection(&self) -> sqlx::Result<impl DerefMut<Target = PgConnection> + Send> {
        MutexGuard::try_map(self.0.lock().await, |open| open.as_deref_mut()).map_err(|_| ended())
    }

    async fn take(&self) -> sqlx::Result<sqlx::Transaction<'static, Postgres>> {
        self.0.lock().await.take().ok_or_else(ended)
    }

    /// Commits if the key is still ours. The update locks the record until the commit, so no other
    /// request can take the key over in between.
    async fn commit(&self, lease: &Lease<'_>, record: &Change) -> Result<bool, StoreError> {
        let mut open = self.take().await?;
        let ours = postgres::update(&mut open, &lease.claim, record).await?;
        if ours {
            open.commit().await?;
        }
        Ok(ours)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

fn ended() -> sqlx::Error {
    sqlx::Error::InvalidArgument("the request's transaction ended with its response".into())
}

/// Runs `handle` inside a transaction.
pub(crate) async fn around<In, Out, E, F>(
    lease: &Lease<'_>,
    pool: &PgPool,
    mut request: Request<In>,
    handle: impl FnOnce(Request<In>) -> F,
) -> Ending<Out, E>
where
    F: Future<Output = Ending<Out, E>>,
{
    // Releasing is safe even when a commit got no answer: it leaves a completed record alone.
    let failed = |problem: Problem| Ending::new(problem.into_response(), Some(Change::Release));

    let Ok(open) = lease.ask(async { Ok(pool.begin().await?) }).await else {
        return failed(Problem::StoreUnavailable);
    };
    let transaction = Transaction(Arc::new(Mutex::new(Some(open))));
    request.extensions_mut().insert(transaction.clone());
    let Ending { reply, change } = handle(request).await;

    let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
    let change = match (status, change) {
        (Some(..400), Some(record @ Change::Complete(_))) => {
            return match lease.ask(transaction.commit(lease, &record)).await {
                Ok(true) => Ending { reply, change: None },
                Ok(false) => failed(Problem::KeyInUse),
                Err(_) => failed(Problem::StoreUnavailable),
            };
        }
        (Some(400..500), Some(record @ Change::Complete(_))) => record,
        _ => Change::Release,
    };
    // If this fails the writes are lost all the same, since nothing will commit them.
    let rollback = async { Ok(transaction.take().await?.rollback().await?) };
    let _ = lease.ask(rollback).await;
    let change = Some(change);
    Ending { reply, change }
}
