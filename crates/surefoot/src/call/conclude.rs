//! Sums a call up: for its caller, its budget, its operation and the request that it serves.

use super::{Scope, State};
use crate::{Attempt, Decision, Ending, ErrorKind, Outcome, Reason, Report, events};

impl State {
    pub(crate) fn outcome(&self) -> Outcome {
        if self.reconciled {
            return Outcome::Answered;
        }
        let is_read = self.is_read();
        let attempts = self.attempts.iter().map(|attempt| (attempt.scope, attempt.outcome));
        let earlier = (0..).zip(&self.scopes).filter_map(|(index, scope)| Some((index, scope.key()?.earlier)));
        let outcomes = attempts.chain(earlier).map(|(scope, outcome)| match self.settled {
            Some(settled) if is_read || settled == scope => outcome.min(Outcome::Answered),
            _ => outcome,
        });
        outcomes.max().unwrap_or(Outcome::NotProcessed)
    }

    /// Why a call that ends in `ending` stopped.
    pub(crate) fn reason(&self, ending: Ending) -> Reason {
        match (self.attempts.last().and_then(|attempt| attempt.decision), Report::plain_reason(ending)) {
            (_, Reason::ResponseBegun) => Reason::ResponseBegun,
            _ if self.reconciled => Reason::Reconciled,
            (Some(Decision::Stop(reason)), _) if !ending.is_success() => reason,
            (_, Reason::Answered | Reason::NotRetryable) if self.scopes.len() > 1 && ending.is_outage() => {
                Reason::FellBack
            }
            (_, plain) => plain,
        }
    }

    pub(crate) fn report(&self, ending: Ending) -> Report {
        let attempts = self.attempts.iter().map(|attempt| Attempt {
            started: attempt.started.duration(),
            ending: attempt.ending.unwrap_or(Ending::Failed { kind: ErrorKind::Cancelled, phase: attempt.phase }),
            outcome: attempt.outcome,
            node: attempt.node.clone(),
            is_fallback: attempt.scope != 0,
            decision: attempt.decision,
        });
        let key = self.scopes.last().and_then(Scope::key);
        let now = self.now();
        let waits = self.scopes.iter().map(|scope| scope.clear_at(now));
        Report {
            outcome: self.outcome(),
            reason: self.reason(ending),
            attempts: attempts.collect(),
            retry_at: waits.max().filter(|&moment| moment > now).map(|moment| moment.after(self.start)),
            duplicate_risk: self.duplicate_risk,
            is_read: self.is_read(),
            key: key.and_then(|key| key.value()),
            operation: key.and_then(|key| key.operation()).filter(|_| self.scopes.len() == 1).cloned(),
        }
    }

    /// Closes the call's accounts. `ending` is `None` if its future was dropped.
    #[inline]
    pub(crate) fn finish(&mut self, ending: Option<Ending>) {
        if self.is_eventful || ending.is_none() {
            self.cancel_open(0);
            if let Some(failure) = ending.filter(|ending| !ending.is_success()) {
                self.decide(Decision::Stop(self.reason(failure)));
            }
        }
        let served = ending.is_some_and(|ending| !ending.is_failure());
        if let Some(scope) = self.scopes.last().filter(|scope| served && scope.resends) {
            scope.budgets.iter().for_each(|budget| budget.deposit(scope.destination));
        }
        self.update_operation();
        events::call_ended(self, ending);
    }

    #[inline]
    pub(crate) fn update_operation(&self) {
        let scope = &self.scopes[0];
        if let Some(key) = scope.key().filter(|key| key.operation().is_some()) {
            let now = self.now();
            key.update_operation(self.outcome(), scope.clear_at(now) - now, self.has_sent());
        }
    }

    /// Tells the inbound request, if there is one, that retrying it would multiply our attempts.
    pub(crate) fn tell_hop(&self, ending: Ending) {
        let Some(hop) = self.hop.as_ref().filter(|_| ending.is_failure()) else { return };
        let retried_below = self.scopes.iter().any(|scope| scope.rare().is_some_and(|rare| rare.retried_below));
        if self.retries > 0 || retried_below || self.reason(ending) == Reason::BudgetSpent {
            hop.mark_retried();
        }
    }
}
