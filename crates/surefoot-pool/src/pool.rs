use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use surefoot::{Body, Error, HttpBody};
use tokio::sync::{Notify, watch};
use tower_service::Service;

use crate::health::{News, Prober, Publisher, Source};
use crate::member::Member;
use crate::roster::{Roster, Tried};
use crate::task::Task;
use crate::{Balance, Health, PassiveChecks, PoolBuilder, Verdict, attempt};

/// A service that sends each attempt to one of several nodes.
///
/// It never sends a request twice: that is for the layers above. A retry or a hedge goes to a node
/// that the call has not tried, while one is left. An unhealthy node is passed over unless all are.
///
/// The pool is always ready. A node that is not ready is skipped, and if none is, the attempt waits
/// for the first. Clones share their nodes, and background work stops when the last is dropped.
#[derive(Clone)]
pub struct Pool(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) roster: Mutex<Roster>,
    /// Wakes the attempts that wait for a node.
    pub(crate) changed: Notify,
    pub(crate) publisher: Publisher,
    pub(crate) balance: Balance,
    pub(crate) passive: Option<PassiveChecks>,
    pub(crate) prober: Option<Prober>,
    pub(crate) discovery: OnceLock<Task>,
}

impl Shared {
    /// Counts a verdict on work that began in the member's `era`.
    pub(crate) fn record(&self, member: &Member, era: u64, source: Source<'_>, verdict: Verdict) {
        let has_changed = member.vitals.standing.lock().record(era, source, verdict);
        if has_changed {
            self.update(|roster| vec![roster.review(&member.name)]);
        }
    }

    /// Changes the roster, and tells whoever depends on it.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Roster) -> Vec<News>) {
        self.publisher.publish(|| change(&mut self.roster.lock()));
        self.changed.notify_waiters();
    }
}

impl Pool {
    /// Starts from the defaults: weighted round robin, and no health checks.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }

    /// The nodes' health: `borrow` it to read it, and await `changed` to watch it.
    #[must_use]
    pub fn health(&self) -> watch::Receiver<Health> {
        self.0.publisher.watch()
    }

    /// Picks the node for a first attempt and sends nothing, for the benchmark. Not a stable API.
    #[doc(hidden)]
    #[must_use]
    pub fn pick(&self) -> Option<(Arc<str>, bool)> {
        let (mut roster, tried) = (self.0.roster.lock(), Tried::new(&[]));
        let choice = roster.pick(&tried)?;
        Some((choice.member.name.clone(), roster.has_alternative(&choice.member, &tried)))
    }
}

impl<B: HttpBody> Service<Request<B>> for Pool {
    type Response = Response<Body>;
    type Error = Error;
    type Future = PoolFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> PoolFuture {
        PoolFuture(Box::pin(attempt::send(self.0.clone(), request.map(Body::new))))
    }
}

/// The future of [`Pool`].
#[must_use = "futures do nothing unless polled"]
pub struct PoolFuture(BoxFuture<'static, Result<Response<Body>, Error>>);

impl Future for PoolFuture {
    type Output = Result<Response<Body>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let health = self.health().borrow().clone();
        f.debug_struct("Pool").field("balance", &self.0.balance).field("health", &health).finish_non_exhaustive()
    }
}

impl fmt::Debug for PoolFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolFuture").finish_non_exhaustive()
    }
}
