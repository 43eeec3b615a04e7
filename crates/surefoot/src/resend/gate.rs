//! May this request be sent again? Every send after a call's first is decided here.

use std::sync::Arc;

use super::Replay;
use crate::call::{Position, State};
use crate::inbound::Hop;
use crate::nanos::Nanos;
use crate::{Body, Decision, Facts, Outcome, Reason, Recovery, Safety};

/// What a layer would like to do.
#[derive(Clone, Copy)]
pub(crate) enum Plan {
    /// Wait at least `wait`, and up to `jitter` more if there is time.
    Retry {
        wait: Nanos,
        jitter: Nanos,
        reason: Reason,
    },
    /// `from` is the position as the layer above the fallback sees it.
    FallBack {
        from: Position,
        takes_uncertain_writes: bool,
    },
    Hedge,
}

/// Leave to make one more attempt.
pub(crate) struct Pass {
    pub(crate) decision: Decision,
    pub(crate) at: Position,
    pub(crate) granted: Nanos,
    pub(crate) start: Nanos,
    pub(crate) body: Body,
}

/// Takes an attempt, and a token if one is due, or says why the call must stop.
pub(crate) fn admit(
    state: &mut State,
    at: Position,
    now: Nanos,
    plan: Plan,
    failure: Option<&Facts<'_>>,
    replay: &Replay,
) -> Result<Pass, Reason> {
    if state.reconciled {
        return Err(Reason::Reconciled);
    }
    replay.body.check()?;
    let (decision, at, start) = match plan {
        Plan::FallBack { from, takes_uncertain_writes } => {
            (fall_back(state, from, now, takes_uncertain_writes)?, from, now)
        }
        Plan::Retry { wait, jitter, reason } => {
            let start = pause(state, at, now, wait, jitter)?;
            repeat(state, at, now, start, failure)?;
            (Decision::Retry { wait: (start - now).duration(), reason }, at, start)
        }
        Plan::Hedge if !replay.body.is_complete() => return Err(Reason::BodyNotReplayable),
        Plan::Hedge if state.attempts.last().is_some_and(|last| last.node.is_some() && !last.has_alternative) => {
            return Err(Reason::NotRetryable);
        }
        Plan::Hedge if pause(state, at, now, Nanos::ZERO, Nanos::ZERO)? > now => return Err(Reason::WaitRequested),
        Plan::Hedge => {
            repeat(state, at, now, now, None)?;
            (Decision::Hedge, at, now)
        }
    };
    state.granted += 1;
    Ok(Pass { decision, at, granted: now, start, body: replay.body.rewind()? })
}

/// When an attempt can start: never before the upstream's wait is over, and only if it then fits.
pub(crate) fn pause(state: &State, at: Position, now: Nanos, wait: Nanos, jitter: Nanos) -> Result<Nanos, Reason> {
    let scope = state.scope(at);
    let (clear, spread) = (scope.clear_at(now), scope.cooling().map_or(Nanos::ZERO, |cooling| cooling.spread()));
    if clear - now > scope.max_wait() {
        return Err(Reason::WaitTooLong);
    }
    let earliest = clear.max(now + wait);
    if !state.has_time_for_attempt(at, earliest) {
        return Err(Reason::NoTimeLeft);
    }
    // Jitter is optional, so it gives way to the attempt and never causes a stop.
    let slack = (state.work_by(at) - earliest - scope.useful_attempt).part(2);
    let slack = if earliest <= scope.retry_by { slack.min(scope.retry_by - earliest) } else { slack };
    Ok(earliest + jitter.max(spread).min(slack))
}

/// Another attempt at the same upstream, starting at `start`. `failure` is `None` for a hedge.
fn repeat(
    state: &mut State,
    at: Position,
    now: Nanos,
    start: Nanos,
    failure: Option<&Facts<'_>>,
) -> Result<(), Reason> {
    let scope = state.scope(at);
    let (safety, doubt) = (state.safety(scope), state.doubt(scope));
    if scope.left_at.is_some() {
        return Err(Reason::FellBack);
    }
    if safety == Safety::Write && doubt != Outcome::NotProcessed {
        match scope.key().filter(|_| failure.is_some()).map(|key| key.recovery(doubt, Nanos::ZERO, start - now)) {
            Some(Recovery::Replay) => {}
            Some(_) => return Err(Reason::DuplicateRisk),
            None => return Err(Reason::MayHaveBeenApplied),
        }
    }
    if let Some(reason) = failure.and_then(|facts| facts.veto) {
        return Err(reason);
    }
    if start > scope.retry_by {
        return Err(Reason::RetryTimeSpent);
    }

    // Moving an unprocessed request to another node adds no load to what failed.
    let last = state.attempts.last().filter(|_| failure.is_some());
    let is_failover = last.is_some_and(|last| last.outcome == Outcome::NotProcessed && last.has_alternative);
    let retried_below = scope.rare().is_some_and(|rare| rare.retried_below);
    // Around a handler, a retry would also multiply the handler's own.
    let is_owned_elsewhere = |hop: &Arc<Hop>| hop.is_retry() || (state.is_inbound && hop.has_retried());
    if !is_failover && (retried_below || state.hop.as_ref().is_some_and(is_owned_elsewhere)) {
        return Err(Reason::RetriedElsewhere);
    }

    // Each fallback that would take this failure has an attempt held back for it.
    let is_unprocessed_write = doubt == Outcome::NotProcessed && safety != Safety::Read;
    let backups = if is_unprocessed_write { at.for_unprocessed_writes } else { at.backups(safety).count };
    let held = if failure.is_none_or(|facts| facts.ending.is_outage()) { backups } else { 0 };
    if scope.cap.map_or(state.retries >= 1, |cap| state.granted + held >= cap.get()) {
        return Err(Reason::AttemptsSpent);
    }
    if !is_failover && !scope.budgets.iter().all(|budget| budget.withdraw(scope.destination, failure.is_none())) {
        return Err(Reason::BudgetSpent);
    }
    state.retries += 1;
    Ok(())
}

/// A first attempt at another upstream, which no key or declaration of replay safety covers.
fn fall_back(state: &mut State, at: Position, now: Nanos, takes_uncertain_writes: bool) -> Result<Decision, Reason> {
    let scope = state.scope(at);
    if scope.left_at.is_some_and(|depth| depth <= at.depth) {
        return Err(Reason::FellBack);
    }
    // A stored operation could not know that it had gone elsewhere, and would be replayed here.
    if scope.key().is_some_and(|key| key.is_stored) {
        return Err(Reason::NotRetryable);
    }
    let reason = match state.doubt(scope) {
        Outcome::NotProcessed => Reason::NotProcessed,
        _ if state.is_read() => Reason::SafeToRepeat,
        _ if takes_uncertain_writes => Reason::DuplicateRiskAccepted,
        _ => return Err(Reason::MayHaveBeenApplied),
    };
    if !state.has_time_for_attempt(at, now) {
        return Err(Reason::NoTimeLeft);
    }
    if scope.cap.is_some_and(|cap| state.granted >= cap.get()) {
        return Err(Reason::AttemptsSpent);
    }
    state.scope_mut(at).left_at = Some(at.depth);
    Ok(Decision::FallBack(reason))
}
