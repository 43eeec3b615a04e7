//! Finds out whether an uncertain write was applied.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{Request, Response};
use tower_layer::Layer;

use crate::body::Timed;
use crate::call::{Limits, Position, State};
use crate::http_service::Answer;
use crate::keys::Key;
use crate::nanos::Nanos;
use crate::resend::{Plan, Resending};
use crate::run::{Resend, Rule};
use crate::{
    Body, Deadline, Decision, Ending, Error, ErrorKind, Facts, HttpService, Outcome, Phase, Reason, Recovery,
    Retention, RetryBudget, Safety, keys,
};

/// What a look-up says about a write.
#[derive(Debug)]
pub enum Finding {
    /// It was applied. The caller gets this response.
    Applied(Response<Body>),
    /// There is no trace of it yet. That is no proof while an attempt may still be running, so it
    /// counts only after the [settle time](ReconcileLayer::settle_time).
    NotFound,
    /// It was not applied and no longer can be: the upstream has cancelled or rejected it for good.
    NotApplied,
    /// The look-up failed, or proves nothing.
    CannotTell,
}

type Lookup = Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Finding> + Send + Sync>;

/// Asks your look-up about a write whose outcome is uncertain, when no key lets it be replayed.
///
/// If the write was applied, the caller gets the look-up's result. If it was not, it is sent again,
/// within the call's attempts and budget. Otherwise the call stops with [`Reason::DuplicateRisk`].
///
/// Put the layer above the retry layers, so that a replay under a retained key comes first. A resumed
/// [`Operation`](crate::Operation) that needs a look-up never leaves the first Surefoot layers that it
/// meets, so keep this one among them, above any other middleware that splits the stack.
///
/// The look-up gets a copy of the request, with its key if it has one, and runs under the call's
/// deadline. Set an attempt timeout, or a hung write leaves it no time.
///
/// ```
/// # use std::time::Duration;
/// # async fn find_order(_: &str) -> Result<Option<String>, std::io::Error> { Ok(None) }
/// use surefoot::{Finding, ReconcileLayer};
///
/// let reconcile = ReconcileLayer::new(|write| async move {
///     match find_order(write.uri().path()).await {
///         Ok(Some(order)) => Finding::Applied(http::Response::new(order.into())),
///         Ok(None) => Finding::NotFound,
///         Err(_) => Finding::CannotTell,
///     }
/// })
/// .settle_time(Duration::from_secs(2));
/// ```
#[derive(Clone)]
#[must_use]
pub struct ReconcileLayer {
    lookup: Lookup,
    settle_time: Nanos,
    budget: RetryBudget,
}

impl ReconcileLayer {
    /// Reconciles with `lookup`, which must not itself have an effect.
    pub fn new<F>(lookup: impl Fn(Request<Body>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Finding> + Send + 'static,
    {
        let lookup: Lookup = Arc::new(move |request| Box::pin(lookup(request)));
        Self { lookup, settle_time: Nanos::NEVER, budget: RetryBudget::default() }
    }

    /// The longest that the upstream can take, after we have given up on a write, to apply it and
    /// show it to the look-up. [`Finding::NotFound`] is proof only from a look-up begun that long after
    /// the last attempt, or after the operation was loaded, and the layer waits for one if the
    /// deadline allows. Until this is set, it is never proof.
    pub fn settle_time(self, time: Duration) -> Self {
        Self { settle_time: time.into(), ..self }
    }

    async fn find(&self, call: &Resending) -> Finding {
        let (record, at) = (call.record(), call.at);
        let settled = {
            let (state, now) = (record.lock(), record.now());
            let quiet = state.scope(at).key().filter(|_| !state.has_sent()).map(|key| key.quiet_since);
            now + (self.settle_time - quiet.map_or(Nanos::ZERO, Nanos::since))
        };
        loop {
            let began = record.now();
            match self.ask(call).await {
                Finding::NotFound if began >= settled => return Finding::NotApplied,
                Finding::NotFound if settled != Nanos::NEVER && record.lock().has_time_for_attempt(at, settled) => {
                    call.sleep_until(settled).await;
                }
                finding => return finding,
            }
        }
    }

    async fn ask(&self, call: &Resending) -> Finding {
        let (record, at) = (call.record(), call.at);
        let body =
            call.replay.body.rewind().unwrap_or_else(|reason| {
                Body::failed(Error::new(ErrorKind::RequestBody, Phase::Body, reason.to_string()))
            });
        let Ok(mut request) = call.replay.request(body) else { return Finding::CannotTell };
        let deadline = {
            let state = record.lock();
            if !state.has_time_for_attempt(at, record.now()) {
                return Finding::CannotTell;
            }
            keys::prepare_for_lookup(state.scope(at).key(), &mut request);
            record.deadline(state.work_by(at), state.scope(at).body_deadline)
        };
        call.in_time(Deadline::scope(deadline, async { (self.lookup)(request).await }))
            .await
            .unwrap_or(Finding::CannotTell)
    }

    async fn reconcile(&self, call: &Resending, answer: &mut Answer) {
        let (record, at) = (call.record(), call.at);
        // Whatever a look-up found under this key would be another request's.
        if keys::stop_on_mismatch(call, answer).await {
            return;
        }
        if let Err(reason) = call.wait_as_directed().await {
            return record.lock().decide(Decision::Stop(reason));
        }
        let finding = self.find(call).await;
        let mut state = record.lock();
        let scope = state.scope(at);
        match finding {
            Finding::Applied(response) => {
                *answer = Ok(response.map(|body| Body::new(Timed::new(body, record.clone(), scope.body_deadline))));
                state.reconciled = true;
                state.decide(Decision::Stop(Reason::Reconciled));
            }
            Finding::NotApplied if !scope.key().is_some_and(Key::is_contested) => state.clear_doubt(at),
            _ if is_duplicate_risk(&state, at) => state.decide(Decision::Stop(Reason::DuplicateRisk)),
            _ => {}
        }
    }
}

/// Whether a further try could have a second effect, now that the look-up has failed to tell.
fn is_duplicate_risk(state: &State, at: Position) -> bool {
    let scope = state.scope(at);
    let retention = scope.key().map_or(Retention::Unknown, |key| key.retention(Nanos::ZERO));
    state.safety(scope) == Safety::Write
        && Recovery::decide(Outcome::Uncertain, Duration::ZERO, retention, true) == Recovery::DuplicateRisk
}

/// Whether the request was kept back for the very doubt that a look-up can lift.
fn is_refusal(ending: Ending) -> bool {
    ending.kind() == Some(ErrorKind::DuplicateRisk)
}

impl<S: HttpService + Clone + Send + 'static> Layer<S> for ReconcileLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_inner(self.clone(), inner)
    }
}

impl Rule for ReconcileLayer {
    fn limits(&self) -> Limits {
        Limits::with_default_budget(&self.budget)
    }

    fn reads_requests(&self) -> bool {
        false
    }

    fn reconciles(&self) -> bool {
        true
    }

    fn examine<'a>(&'a self, call: &'a Resending, answer: &'a mut Answer) -> Option<BoxFuture<'a, ()>> {
        let state = call.record().lock();
        let stopped = state.attempts.last().and_then(|attempt| attempt.decision).map(Decision::reason);
        let is_in_doubt = state.outcome() == Outcome::Uncertain
            || stopped == Some(Reason::DuplicateRisk)
            || is_refusal(Ending::of(answer));
        // The look-up knows the primary, and nothing of what a fallback did.
        let applies = is_in_doubt && !state.is_read() && state.scope(call.at).left_at.is_none();
        applies.then(|| Box::pin(self.reconcile(call, answer)) as _)
    }

    fn plan(&self, facts: &Facts<'_>, state: &State, _: Position) -> Option<Result<Plan, Reason>> {
        let plan = Plan::Retry { wait: Nanos::ZERO, jitter: Nanos::ZERO, reason: Reason::NotApplied };
        state
            .attempts
            .last()?
            .is_disproved
            .then(|| facts.hopeless().filter(|_| !is_refusal(facts.ending)).map_or(Ok(plan), Err))
    }
}

impl fmt::Debug for ReconcileLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReconcileLayer").field("settle_time", &self.settle_time.finite()).finish_non_exhaustive()
    }
}
