//! How a request gets a connection to one origin.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Shared, WeakShared, select},
};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinHandle, time::timeout};

use super::{Common, Lease, idle::Idle};
use crate::{
    connection::{Connection, Info},
    dialer::DialError,
    origin::Origin,
};

/// Keeps a very short idle timeout from spinning while its connection is busy.
const SHORTEST_REVIEW: Duration = Duration::from_millis(50);

type Http2Dial = BoxFuture<'static, Result<Arc<Connection>, DialError>>;

pub(crate) struct Host {
    origin: Origin,
    pub(super) header: HeaderValue,
    idle: Mutex<Idle>,
    freed: Notify,
    /// Weak, so that the dial ends when the last request stops waiting for it.
    http2_dial: Mutex<Option<WeakShared<Http2Dial>>>,
    pool: Arc<Common>,
}

impl Host {
    pub(super) fn new(origin: Origin, pool: Arc<Common>) -> Self {
        let (header, idle) = (origin.host_header(), Mutex::new(Idle::new(pool.limits)));
        Self { origin, header, idle, freed: Notify::new(), http2_dial: Mutex::default(), pool }
    }

    /// A connection that is free now, or else the host back.
    pub(crate) fn checkout(self: Arc<Self>) -> Result<Lease, Arc<Self>> {
        match self.take() {
            Some(connection) => Ok(Lease::new(connection, self)),
            None => Err(self),
        }
    }

    /// Dials, but takes a connection that frees up sooner. Dropping the future ends its dial.
    pub(crate) async fn connect(self: Arc<Self>) -> Result<Lease, DialError> {
        let freed = pin!(self.next_freed());
        let connection = if self.pool.dialer.http2_only {
            let dial = self.join_http2_dial().map(|dialled| Ok(dialled?.share().expect("HTTP/2 can be shared")));
            select(freed.map(Ok), dial).await.factor_first().0?
        } else {
            match select(freed, self.clone().dial().boxed()).await {
                Either::Left((connection, dial)) => {
                    // Demand has outgrown the pool, so the dial is worth finishing.
                    let host = self.clone();
                    tokio::spawn(async move { drop(dial.await.map(|spare| Lease::new(spare, host))) });
                    connection
                }
                Either::Right((dialled, _)) => dialled?,
            }
        };
        Ok(Lease::new(connection, self.clone()))
    }

    pub(super) fn put(&self, connection: Connection) {
        if connection.is_reusable() {
            let serves_all = connection.is_http2();
            self.idle.lock().put(connection);
            if serves_all { self.freed.notify_waiters() } else { self.freed.notify_one() }
        }
    }

    pub(super) fn close(&self) {
        self.idle.lock().close();
    }

    fn take(&self) -> Option<Connection> {
        self.idle.lock().take()
    }

    async fn next_freed(&self) -> Connection {
        loop {
            let mut freed = pin!(self.freed.notified());
            freed.as_mut().enable();
            match self.take() {
                Some(connection) => return connection,
                None => freed.await,
            }
        }
    }

    fn join_http2_dial(self: &Arc<Self>) -> Shared<Http2Dial> {
        let mut current = self.http2_dial.lock();
        let running = current.as_ref().and_then(WeakShared::upgrade).filter(|dial| dial.peek().is_none());
        running.unwrap_or_else(|| {
            let dial = self.clone().dial().map(|dialled| dialled.map(Arc::new)).boxed().shared();
            *current = dial.downgrade();
            dial
        })
    }

    async fn dial(self: Arc<Self>) -> Result<Connection, DialError> {
        let (connection, task) = self.pool.dialer.dial(self.origin.uri()).await?;
        if let Some(shared) = connection.share() {
            self.put(shared);
        }
        tokio::spawn(self.watch(connection.info().clone(), task));
        Ok(connection)
    }

    /// Keeps the host alive for as long as a connection is, and enforces its idle timeout. It is a
    /// task apart from the connection's, which would otherwise poll a timer on every read.
    async fn watch(self: Arc<Self>, info: Arc<Info>, mut task: JoinHandle<()>) {
        let review = || self.idle.lock().review(&info).max(SHORTEST_REVIEW);
        while timeout(review(), &mut task).await.is_err() {}
        review();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.pool.forget(&self.origin);
    }
}
