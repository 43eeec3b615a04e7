//! The one loop that sends a request again, and the one gate that it passes.
//!
//! Every layer that can re-send is a [`Rule`] for this service, so that attempts add and never
//! multiply. "May this be sent again?" is answered in `gate.rs`.

mod again;
mod future;
mod gate;
mod hold;
mod replay;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use tower_service::Service;

pub(crate) use self::again::Resending;
pub use self::future::ResendFuture;
pub(crate) use self::gate::Plan;
pub(crate) use self::replay::Replay;
use crate::call::{Entry, Position, Sent, State, Visit, announce, is_surefoot};
use crate::http_service::{Answer, BoxedService, boxed};
use crate::nanos::Nanos;
use crate::{Body, Error, Facts, HttpBody, HttpService, Reason};

/// What sets one re-sending layer apart from the others.
pub(crate) trait Rule: fmt::Debug + Send + Sync + 'static {
    /// Runs on every pass through the layer, so doing it twice must equal doing it once.
    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error>;

    /// What to do about a failure, or `None` if it is not this layer's to decide.
    fn plan(&self, facts: &Facts<'_>, state: &State, at: Position) -> Option<Result<Plan, Reason>>;

    /// Finds out more before a decision, and may replace the answer.
    fn examine<'a>(&'a self, _call: &'a Resending, _answer: &'a mut Answer) -> Option<BoxFuture<'a, ()>> {
        None
    }

    /// Whether a resumed operation that cannot be replayed is held here for `examine`.
    fn reconciles(&self) -> bool {
        false
    }

    fn replay_cap(&self) -> Option<usize> {
        None
    }

    /// How long an attempt may run before a second is started beside it.
    fn hedge(&self) -> Option<&crate::hedge::Delay> {
        None
    }
}

pub(crate) struct Resender {
    /// What later attempts go to. It is cloned only then, and the clone is readied by itself.
    target: Mutex<BoxedService>,
    target_is_direct: bool,
    rule: Box<dyn Rule>,
}

/// A service that may send a request again. Requests reach the inner service with a [`Body`].
#[derive(Clone)]
pub struct Resend<S> {
    inner: S,
    direct: bool,
    resender: Arc<Resender>,
}

impl<S: 'static> Resend<S> {
    /// Later attempts go to `inner` as well.
    pub(crate) fn to_inner(rule: impl Rule, inner: S) -> Self
    where
        S: HttpService + Clone + Send,
    {
        let (direct, target) = (is_surefoot(&inner), boxed(inner.clone()));
        Self::new(rule, inner, target, direct)
    }

    pub(crate) fn new(rule: impl Rule, inner: S, target: BoxedService, target_is_direct: bool) -> Self {
        let resender = Arc::new(Resender { target: Mutex::new(target), target_is_direct, rule: Box::new(rule) });
        announce(Self { direct: is_surefoot(&inner), inner, resender })
    }
}

impl<S: HttpService + Clone + Send + 'static, B: HttpBody> Service<Request<B>> for Resend<S> {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResendFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::unready)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let mut body = Body::new(body);
        let rule = &*self.resender.rule;
        let (visit, guard, (registered, replay, is_held)) =
            Visit::enter(&mut head, self.direct, |entry| enter(rule, entry, &mut body));
        let call = Resending { visit, replay, resender: self.resender.clone() };

        if is_held && registered.is_ok() {
            // Dropping the readied instance gives back any permit that it holds.
            let spare = self.inner.clone();
            drop(std::mem::replace(&mut self.inner, spare));
            let inner = boxed(self.inner.clone());
            return ResendFuture::boxed(call.hold(inner, self.direct, Request::from_parts(head, body)));
        }
        let sent =
            Sent::new(&call.visit.record, registered.and(guard), || self.inner.call(Request::from_parts(head, body)));
        match call.hedge_delay() {
            Some(_) => ResendFuture::boxed(crate::hedge::race(call, sent)),
            None => ResendFuture::first(call, sent),
        }
    }
}

/// Returns the rule's verdict, the run's snapshot, and whether the first attempt has to wait.
fn enter(rule: &dyn Rule, entry: &mut Entry<'_>, body: &mut Body) -> (Result<(), Error>, Arc<Replay>, bool) {
    let registered = rule.register(entry);
    let replay = match entry.replay {
        Some(replay) => replay.clone(),
        None => {
            let destination = crate::RetryBudget::destination(&entry.request.uri);
            let scope = entry.scope();
            (scope.resends, scope.destination) = (true, destination);
            entry.replay.insert(Replay::record(entry.request, body)).clone()
        }
    };
    if let Some(cap) = rule.replay_cap() {
        replay.body.set_cap(cap);
    }
    let (now, scope) = (entry.now(), entry.state.scope(*entry.at));
    let is_held = scope.rare().is_some()
        && !entry.state.attempt(*entry.at).is_surveying
        && (scope.clear_at(now) - now > Nanos::ZERO || (rule.reconciles() && entry.state.needs_reconciling(*entry.at)));
    (registered, replay, is_held)
}

impl<S: fmt::Debug> fmt::Debug for Resend<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resend").field("layer", &self.resender.rule).field("inner", &self.inner).finish()
    }
}
