//! Every label comes from a fixed set. Those of a plain success are literals, which allocate nothing.

use metrics::{IntoF64, counter, gauge, histogram};

use super::{KeyEvent, labels};
use crate::call::State;
use crate::nanos::Nanos;
use crate::{Decision, Ending, ErrorKind, Outcome};

/// Reads the clock only if a recorder is installed.
struct Since<'a>(&'a State, Nanos);

impl IntoF64 for Since<'_> {
    fn into_f64(self) -> f64 {
        (self.0.now() - self.1).duration().as_secs_f64()
    }
}

pub(super) fn attempt_ended(state: &State, started: Nanos, ending: Ending) {
    counter!("surefoot_attempts_total").increment(1);
    histogram!("surefoot_attempt_duration_seconds").record(Since(state, started));
    // A hedge's loser, or an attempt that its caller dropped, says nothing against the upstream.
    if !ending.is_success() && ending.kind() != Some(ErrorKind::Cancelled) {
        failed(ending);
    }
}

pub(super) fn failed(ending: Ending) {
    let by_status = ending.is_failure().then_some(("status", "response"));
    if let Some((kind, phase)) = labels(ending).or(by_status) {
        counter!("surefoot_failures_total", "kind" => kind, "phase" => phase).increment(1);
        if matches!(ending.kind(), Some(ErrorKind::Timeout | ErrorKind::Deadline)) {
            counter!("surefoot_timeouts_total", "phase" => phase).increment(1);
        }
    }
}

pub(super) fn hedge_refused(reason: &'static str) {
    counter!("surefoot_hedge_refusals_total", "reason" => reason).increment(1);
}

pub(super) fn decided(decision: Decision) {
    match decision {
        Decision::Retry { reason, .. } => counter!("surefoot_retries_total", "reason" => reason.as_str()),
        Decision::FallBack(_) => counter!("surefoot_fallbacks_total"),
        Decision::Hedge => counter!("surefoot_hedges_total"),
        // Several layers may stop one call, so refusals are counted when it ends.
        Decision::Stop(_) => return,
    }
    .increment(1);
}

pub(super) fn call_ended(state: &State, outcome: Outcome, ending: Option<Ending>) {
    histogram!("surefoot_call_duration_seconds").record(Since(state, Nanos::ZERO));
    let result = match ending {
        Some(ending) if !ending.is_success() && (ending.is_failure() || outcome != Outcome::Answered) => {
            counter!("surefoot_refusals_total", "reason" => state.reason(ending).as_str()).increment(1);
            "failed"
        }
        Some(_) if outcome == Outcome::Answered => {
            return counter!("surefoot_calls_total", "outcome" => "answered", "result" => "served").increment(1);
        }
        Some(_) => "served",
        None => "cancelled",
    };
    counter!("surefoot_calls_total", "outcome" => outcome.as_str(), "result" => result).increment(1);
}

pub(super) fn doubt(outcome: Outcome, duplicate_risk: bool) {
    if outcome == Outcome::Uncertain {
        counter!("surefoot_uncertain_writes_total").increment(1);
    }
    if duplicate_risk {
        counter!("surefoot_duplicate_risk_total").increment(1);
    }
}

pub(super) fn budget_changed(tokens: f64) {
    gauge!("surefoot_retry_budget_tokens").set(tokens);
}

pub(super) fn key(event: KeyEvent) {
    match event {
        KeyEvent::StillRunning => counter!("surefoot_key_conflicts_total", "kind" => "still_running"),
        KeyEvent::Mismatch => counter!("surefoot_key_conflicts_total", "kind" => "parameters_differ"),
        KeyEvent::Replayed => counter!("surefoot_key_replays_total"),
    }
    .increment(1);
}
