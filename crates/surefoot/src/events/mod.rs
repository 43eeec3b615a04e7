//! Everything that operators see: spans, events and metrics, each emitted here and nowhere else.
//!
//! Nothing emitted holds a body, a path, a query string, a credential or the text of a source error.

#[cfg(feature = "metrics")]
mod metrics;
mod spans;

use http::HeaderMap;

pub(crate) use self::spans::{AttemptSpan, Trace};
use crate::call::State;
use crate::{Decision, Ending, ErrorKind, Outcome, Phase, Reason};

/// Expands to its argument only with the `metrics` feature.
macro_rules! measure {
    ($function:ident($($argument:expr),*)) => {
        #[cfg(feature = "metrics")]
        metrics::$function($($argument),*);
        #[cfg(not(feature = "metrics"))]
        let _ = ($(&$argument,)*);
    };
}

#[derive(Clone, Copy)]
pub(crate) enum KeyEvent {
    StillRunning,
    Mismatch,
    Replayed,
}

impl State {
    /// A request that we serve with our own handler is no load on an upstream.
    #[inline]
    fn is_served_here(&self) -> bool {
        self.is_inbound && !self.scopes[0].resends
    }
}

#[inline]
pub(crate) fn attempt_ended(state: &mut State, index: usize, ending: Ending, headers: Option<&HeaderMap>) {
    let attempt = &state.attempts[index];
    state.trace.end_attempt(index, attempt, ending);
    if let Some((key, headers)) = state.scopes[usize::from(attempt.scope)].key().zip(headers) {
        key.note_response(headers);
    }
    if !state.is_served_here() {
        measure!(attempt_ended(state, attempt.started, ending));
    }
}

pub(crate) fn decided(state: &State, decision: Decision) {
    let attempt = state.attempts.last();
    let (action, wait) = match decision {
        Decision::Retry { wait, .. } => ("retry", Some(wait)),
        Decision::FallBack(_) => ("fall_back", None),
        Decision::Hedge => ("hedge", None),
        Decision::Stop(_) => ("stop", None),
    };
    state.trace.in_scope(|| {
        tracing::debug!(
            target: "surefoot",
            decision = action,
            reason = decision.reason().as_str(),
            attempt = state.attempts.len(),
            ending = attempt.and_then(|attempt| attempt.ending).map(tracing::field::display),
            node = attempt.and_then(|attempt| attempt.node.as_deref()),
            wait_ms = wait.map(|wait| wait.as_millis() as u64),
            "{decision}",
        );
    });
    measure!(decided(decision));
}

/// A slow attempt gets no hedge: for the gate's reason, or with `None` because hedging has paused.
pub(crate) fn hedge_refused(state: &State, reason: Option<Reason>) {
    let reason = reason.map_or("upstream_slow", Reason::as_str);
    state.trace.in_scope(|| tracing::debug!(target: "surefoot", decision = "no_hedge", reason, "no hedge"));
    measure!(hedge_refused(reason));
}

/// The response's body failed, after its call was counted as ended.
#[cold]
pub(crate) fn body_failed(state: &State, ending: Ending) {
    if !state.is_served_here() {
        tracing::debug!(target: "surefoot", %ending, "the response's body failed");
        measure!(failed(ending));
    }
}

/// `ending` is `None` if the call's future was dropped.
#[inline]
pub(crate) fn call_ended(state: &mut State, ending: Option<Ending>) {
    let outcome = if state.is_eventful { state.outcome() } else { Outcome::Answered };
    if !state.is_served_here() {
        if outcome == Outcome::Uncertain || state.duplicate_risk {
            warn_of_doubt(state, outcome, ending.is_none());
        }
        measure!(call_ended(state, outcome, ending));
    }
    state.trace.end_call(outcome, ending);
}

#[cold]
fn warn_of_doubt(state: &State, outcome: Outcome, cancelled: bool) {
    if state.is_read() {
        return;
    }
    let key = state.scopes.iter().find_map(|scope| scope.key()?.value());
    state.trace.in_scope(|| {
        tracing::warn!(
            target: "surefoot",
            outcome = outcome.as_str(),
            duplicate_risk = state.duplicate_risk,
            cancelled,
            idempotency_key = key.as_ref().and_then(|key| key.to_str().ok()),
            server.address = state.trace.host(),
            "{}",
            if state.duplicate_risk { "a write may have been applied twice" } else { "a write may or may not have been applied" },
        );
    });
    measure!(doubt(outcome, state.duplicate_risk));
}

#[inline]
pub(crate) fn budget_changed(tokens: f64) {
    measure!(budget_changed(tokens));
}

pub(crate) fn key(event: KeyEvent) {
    measure!(key(event));
}

/// The `error.type` of a span and the labels of a metric.
fn labels(ending: Ending) -> Option<(&'static str, &'static str)> {
    let Ending::Failed { kind, phase } = ending else { return None };
    let kind = match kind {
        ErrorKind::Network => "network",
        ErrorKind::Timeout => "timeout",
        ErrorKind::Deadline => "deadline",
        ErrorKind::Overloaded => "overloaded",
        ErrorKind::RequestBody => "request_body",
        ErrorKind::InvalidRequest => "invalid_request",
        ErrorKind::BodyTooLarge => "body_too_large",
        ErrorKind::DuplicateRisk => "duplicate_risk",
        ErrorKind::Cancelled => "cancelled",
        ErrorKind::Other => "other",
    };
    let phase = match phase {
        Phase::Queue => "queue",
        Phase::Connect => "connect",
        Phase::Admission => "admission",
        Phase::Send => "send",
        Phase::Read => "read",
        Phase::Body => "body",
        Phase::Unknown => "unknown",
    };
    Some((kind, phase))
}
