use sqlx::{PgConnection, PgPool, Postgres, pool::PoolConnection};

/// A pooled connection that is closed if it is dropped in mid-query.
///
/// The pool would wait for that query's answer with no time limit, so after a failover the
/// connections to the old host would keep all of its places.
pub(super) struct Borrowed {
    connection: PoolConnection<Postgres>,
    answered: bool,
}

impl Borrowed {
    pub(super) async fn from(pool: &PgPool) -> sqlx::Result<Self> {
        Ok(Self { connection: pool.acquire().await?, answered: false })
    }

    pub(super) fn connection(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    pub(super) fn give_back(mut self) {
        self.answered = true;
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if !self.answered {
            self.connection.close_on_drop();
        }
    }
}
