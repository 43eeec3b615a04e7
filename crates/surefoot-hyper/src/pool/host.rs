//! How a request gets a connection to one origin.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Shared, WeakShared, select},
};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::{
    runtime::{self, Handle},
    sync::{Notify, Semaphore},
    task::JoinHandle,
    time::timeout,
};

use super::{Common, Lease, idle::Idle};
use crate::{
    connection::{Connection, Info},
    dialer::DialError,
    origin::Origin,
};

/// Keeps a very short idle timeout from spinning while its connection is busy.
const SHORTEST_REVIEW: Duration = Duration::from_millis(50);

/// Where new connections hang and old ones work, every request would leave a dial behind.
const MOST_SPARE_DIALS: usize = 64;

type Http2Dial = BoxFuture<'static, Result<Arc<Connection>, DialError>>;

pub(crate) struct Host {
    origin: Origin,
    pub(super) header: HeaderValue,
    idle: Mutex<Idle>,
    freed: Notify,
    spare_dials: Arc<Semaphore>,
    /// Weak, so that a dial ends when the last request stops waiting for it. Each runtime has its
    /// own, because a dial's timers panic once their runtime has shut down.
    http2_dials: Mutex<HashMap<runtime::Id, WeakShared<Http2Dial>>>,
    pool: Arc<Common>,
}

impl Host {
    pub(super) fn new(origin: Origin, pool: Arc<Common>) -> Self {
        let (header, idle) = (origin.host_header(), Mutex::new(Idle::new(pool.limits)));
        let spare_dials = Arc::new(Semaphore::new(MOST_SPARE_DIALS));
        Self { origin, header, idle, freed: Notify::new(), spare_dials, http2_dials: Mutex::default(), pool }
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
                    self.finish_for_pool(dial);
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

    /// Demand has outgrown the pool, so a dial is worth finishing though its request has gone ahead.
    fn finish_for_pool(self: &Arc<Self>, dial: BoxFuture<'static, Result<Connection, DialError>>) {
        let Ok(permit) = self.spare_dials.clone().try_acquire_owned() else { return };
        let host = self.clone();
        tokio::spawn(async move { drop((dial.await.map(|spare| Lease::new(spare, host)), permit)) });
    }

    fn join_http2_dial(self: &Arc<Self>) -> Shared<Http2Dial> {
        let (runtime, mut dials) = (Handle::current().id(), self.http2_dials.lock());
        let running = dials.get(&runtime).and_then(WeakShared::upgrade).filter(|dial| dial.peek().is_none());
        running.unwrap_or_else(|| {
            let dial = self.clone().dial().map(|dialled| dialled.map(Arc::new)).boxed().shared();
            dials.retain(|_, dial| dial.upgrade().is_some());
            dials.extend(dial.downgrade().map(|dial| (runtime, dial)));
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
