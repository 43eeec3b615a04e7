use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use smallvec::SmallVec;

use super::{Position, Record, Scope};
use crate::events::{self, Trace};
use crate::inbound::Hop;
use crate::keys::Key;
use crate::nanos::Nanos;
use crate::retry_after::wait_hint;
use crate::{Attempt, Decision, Ending, ErrorKind, Outcome, Phase, Reason, Recovery, Report, Safety};

pub(crate) struct State {
    pub(crate) attempts: SmallVec<[Tried; 1]>,
    pub(crate) scopes: SmallVec<[Scope; 1]>,
    /// Attempts that passed the gate, including any still waiting to start.
    pub(crate) granted: u32,
    /// Those of them that were retries or hedges.
    pub(crate) retries: u32,
    pub(crate) by_method: Safety,
    /// The request's own `Safety` extension.
    pub(crate) pinned: Option<Safety>,
    /// The scope whose upstream has given a final answer, which lifts the doubt about it.
    pub(crate) settled: Option<u16>,
    /// Whether a look-up has found the write applied.
    pub(crate) reconciled: bool,
    pub(crate) duplicate_risk: bool,
    /// Whether this call is a request that we serve.
    pub(crate) is_inbound: bool,
    pub(crate) is_upgrade: bool,
    /// The inbound request on whose behalf this call is made.
    pub(crate) hop: Option<Arc<Hop>>,
    pub(crate) trace: Trace,
}

/// An attempt as the layers see it.
pub(crate) struct Tried {
    pub(crate) scope: u16,
    /// The deepest layer that it has entered. Only that one enforces the attempt timeout.
    pub(crate) depth: u16,
    pub(crate) started: Nanos,
    pub(crate) phase: Phase,
    pub(crate) ending: Option<Ending>,
    /// Uncertain until it has ended.
    pub(crate) outcome: Outcome,
    pub(crate) node: Option<Arc<str>>,
    /// Whether a retry would go to a different node.
    pub(crate) has_alternative: bool,
    /// Whether a look-up has shown that it was not applied after all.
    pub(crate) is_disproved: bool,
    pub(crate) decision: Option<Decision>,
}

impl Tried {
    #[inline]
    pub(crate) fn new(at: Position, started: Nanos) -> Self {
        Self {
            scope: at.scope,
            depth: at.depth,
            started,
            phase: Phase::Unknown,
            ending: None,
            outcome: Outcome::Uncertain,
            node: None,
            has_alternative: false,
            is_disproved: false,
            decision: None,
        }
    }
}

impl State {
    #[inline]
    pub(crate) fn scope(&self, at: Position) -> &Scope {
        &self.scopes[usize::from(at.scope)]
    }

    #[inline]
    pub(crate) fn scope_mut(&mut self, at: Position) -> &mut Scope {
        &mut self.scopes[usize::from(at.scope)]
    }

    #[inline]
    pub(crate) fn attempt(&self, at: Position) -> &Tried {
        &self.attempts[at.attempt as usize]
    }

    #[inline]
    pub(crate) fn attempt_mut(&mut self, at: Position) -> &mut Tried {
        &mut self.attempts[at.attempt as usize]
    }

    #[inline]
    pub(crate) fn safety(&self, scope: &Scope) -> Safety {
        self.by_method.declared(self.pinned.or(scope.declared))
    }

    pub(crate) fn is_read(&self) -> bool {
        self.scopes.iter().all(|scope| self.safety(scope) == Safety::Read)
    }

    /// The most doubt that any attempt of this scope, or of its fallbacks, has left.
    pub(crate) fn doubt(&self, scope: &Scope) -> Outcome {
        self.doubt_before(scope, self.attempts.len())
    }

    pub(crate) fn doubt_before(&self, scope: &Scope, attempt: usize) -> Outcome {
        let attempts = self.attempts[scope.first_attempt as usize..attempt].iter().map(|attempt| attempt.outcome);
        attempts.chain(scope.key().map(Key::unwaived_doubt)).max().unwrap_or(Outcome::NotProcessed)
    }

    /// Whether an attempt that has ended may have reached an upstream.
    pub(crate) fn has_sent(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.ending.is_some() && attempt.outcome != Outcome::NotProcessed)
    }

    /// Notes a look-up's proof that nothing sent so far was applied.
    pub(crate) fn clear_doubt(&mut self, at: Position) {
        let scope = &mut self.scopes[usize::from(at.scope)];
        scope.key_mut().into_iter().for_each(Key::start_over);
        for attempt in
            self.attempts[scope.first_attempt as usize..].iter_mut().filter(|attempt| attempt.ending.is_some())
        {
            (attempt.outcome, attempt.is_disproved) = (Outcome::NotProcessed, true);
            // A stop that rested on the doubt no longer explains anything.
            attempt.decision.take_if(|decision| matches!(decision, Decision::Stop(_)));
        }
    }

    /// When attempts made at `at` must be over, leaving the fallbacks above their reserve.
    #[inline]
    pub(crate) fn work_by(&self, at: Position) -> Nanos {
        let scope = self.scope(at);
        scope.less_reserve(scope.work_by, at.backups(self.safety(scope)).reserve())
    }

    #[inline]
    pub(crate) fn has_time_for_attempt(&self, at: Position, start: Nanos) -> bool {
        self.work_by(at) - start >= self.scope(at).useful_attempt
    }

    /// The last check before the attempt at `at` is handed on. It is made again after any queueing.
    #[inline]
    pub(crate) fn may_start(&self, at: Position, now: Nanos) -> Result<(), ErrorKind> {
        if !self.has_time_for_attempt(at, now) {
            return Err(ErrorKind::Deadline);
        }
        let scope = self.scope(at);
        let Some(key) = scope.key().filter(|_| self.safety(scope) == Safety::Write) else { return Ok(()) };
        let wait = scope.rare().map_or(Nanos::ZERO, |rare| rare.not_before - now);
        match key.recovery(self.doubt_before(scope, at.attempt as usize), wait, Nanos::ZERO) {
            Recovery::Wait(_) => return Err(ErrorKind::Overloaded),
            Recovery::Reconcile | Recovery::DuplicateRisk => return Err(ErrorKind::DuplicateRisk),
            Recovery::Send | Recovery::Replay => {}
        }
        Ok(())
    }

    /// Whether this is a resumed operation that no key lets us replay.
    pub(crate) fn needs_reconciling(&self, at: Position) -> bool {
        let recovery = self.scope(at).key().map(|key| key.recovery(key.earlier, Nanos::ZERO, Nanos::ZERO));
        at.attempt == 0 && !matches!(recovery, None | Some(Recovery::Send | Recovery::Replay))
    }

    /// When the attempt at `at` is cut off, and as what.
    #[inline]
    pub(crate) fn cutoff(&self, at: Position) -> (Nanos, ErrorKind) {
        let scope = self.scope(at);
        // With no retry layer, what runs below may be a handler, for which the reserve is kept.
        let deadline = if scope.resends { self.work_by(at) } else { scope.deadline };
        let timeout = self.attempt(at).started + scope.attempt_timeout;
        if timeout < deadline { (timeout, ErrorKind::Timeout) } else { (deadline, ErrorKind::Deadline) }
    }

    /// Notes what came back to the layer at `at`.
    #[inline]
    pub(crate) fn settle(&mut self, record: &Record, at: Position, ending: Ending, headers: Option<&HeaderMap>) {
        let ours = at.attempt as usize;
        if self.attempts[ours].ending.is_none() {
            self.end(record, ours, ending, headers);
        } else if !self.attempts[ours..].iter().any(|attempt| attempt.ending == Some(ending)) {
            // A foreign layer has replaced what a lower run saw.
            self.end(record, self.attempts.len() - 1, ending, headers);
        }
    }

    /// Ends the attempts from `first` on that are still running.
    pub(crate) fn cancel_open(&mut self, record: &Record, first: u32) {
        for index in first as usize..self.attempts.len() {
            if let Tried { ending: None, phase, .. } = self.attempts[index] {
                let settled = self.settled;
                self.end(record, index, Ending::Failed { kind: ErrorKind::Cancelled, phase }, None);
                self.settled = settled;
            }
        }
    }

    #[inline]
    fn end(&mut self, record: &Record, index: usize, ending: Ending, headers: Option<&HeaderMap>) {
        let scope = self.attempts[index].scope;
        let (outcome, is_final) = if ending.is_success() {
            (Outcome::Answered, true)
        } else {
            record.mark_eventful();
            self.judge_failure(record, index, ending, headers)
        };
        let attempt = &mut self.attempts[index];
        let is_amendment = attempt.ending.replace(ending).is_some();
        attempt.outcome = if is_amendment { attempt.outcome.max(outcome) } else { outcome };
        let outcome = attempt.outcome;
        self.settled = (is_final && outcome == Outcome::Answered).then_some(scope);
        if let Some(key) = self.scopes[usize::from(scope)].key() {
            self.duplicate_risk |= outcome != Outcome::NotProcessed && key.relies_on_waiver();
        }
        if !is_amendment {
            events::attempt_ended(record, self, index, ending, headers);
        }
    }

    /// Returns the failure's outcome, and whether it is the upstream's last word on the request.
    fn judge_failure(
        &mut self,
        record: &Record,
        index: usize,
        ending: Ending,
        headers: Option<&HeaderMap>,
    ) -> (Outcome, bool) {
        let is_read = self.is_read();
        let scope = usize::from(self.attempts[index].scope);
        let was_sent_before = self.doubt_before(&self.scopes[scope], index) != Outcome::NotProcessed;
        let scope = &mut self.scopes[scope];
        let mut outcome = Outcome::of(ending, is_read);
        let (Some(status), Some(headers)) = (ending.status(), headers) else { return (outcome, false) };

        if let Some(wait) = wait_hint(headers) {
            let allowed = scope.configured;
            let rare = scope.rare_mut();
            rare.not_before = rare.not_before.max(record.now() + wait.into());
            if ending.is_throttling() {
                outcome = Outcome::Answered;
                rare.cooling.iter().for_each(|cooling| cooling.start(wait.into(), allowed));
            }
        }
        if scope.rare().is_some_and(|rare| rare.rejections.contains(&status)) {
            outcome = Outcome::NotProcessed;
        }
        match scope.key() {
            Some(key) if !is_read => key.judge(status, headers, outcome, was_sent_before),
            _ => (outcome, is_read),
        }
    }

    /// Notes a decision about the latest attempt. Several layers may stop the same one.
    pub(crate) fn decide(&mut self, decision: Decision) {
        let Some(attempt) = self.attempts.last_mut() else { return };
        if let (Some(Decision::Stop(earlier)), Decision::Stop(reason)) = (attempt.decision, decision)
            && reason.rank() <= earlier.rank()
        {
            return;
        }
        attempt.decision = Some(decision);
        events::decided(self, decision);
    }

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
            (_, plain) => plain,
        }
    }

    pub(crate) fn report(&self, record: &Record, ending: Ending) -> Report {
        let attempts = self.attempts.iter().map(|attempt| Attempt {
            started: attempt.started.duration(),
            ending: attempt.ending.unwrap_or(Ending::Failed { kind: ErrorKind::Cancelled, phase: attempt.phase }),
            outcome: attempt.outcome,
            node: attempt.node.clone(),
            is_fallback: attempt.scope != 0,
            decision: attempt.decision,
        });
        let key = self.scopes.last().and_then(Scope::key);
        let now = record.now();
        let waits = self.scopes.iter().map(|scope| scope.clear_at(now));
        Report {
            outcome: self.outcome(),
            reason: self.reason(ending),
            attempts: attempts.collect(),
            retry_at: waits.max().filter(|&moment| moment > now).map(|moment| record.instant(moment)),
            duplicate_risk: self.duplicate_risk,
            is_read: self.is_read(),
            key: key.and_then(|key| key.value.clone()),
            operation: key.and_then(|key| key.operation()).filter(|_| self.scopes.len() == 1).cloned(),
        }
    }

    /// Closes the call's accounts. `ending` is `None` if its future was dropped.
    #[inline]
    pub(crate) fn finish(&mut self, record: &Record, ending: Option<Ending>) {
        if record.is_eventful() || ending.is_none() {
            self.cancel_open(record, 0);
        }
        let served = ending.is_some_and(|ending| {
            ending.is_success() || !(ending.is_outage() || ending.status() == Some(StatusCode::TOO_MANY_REQUESTS))
        });
        if let Some(scope) = self.scopes.last().filter(|scope| served && scope.resends) {
            scope.budgets.iter().for_each(|budget| budget.deposit(scope.destination));
        }
        self.update_operation(record);
        events::call_ended(record, self, ending);
    }

    #[inline]
    pub(crate) fn update_operation(&self, record: &Record) {
        let scope = &self.scopes[0];
        if let Some(key) = scope.key().filter(|key| key.operation().is_some()) {
            let now = record.now();
            key.update_operation(self.outcome(), scope.clear_at(now) - now, self.has_sent());
        }
    }

    /// Tells the inbound request, if there is one, that retrying it would multiply our attempts.
    pub(crate) fn tell_hop(&self, ending: Ending) {
        let Some(hop) = self.hop.as_ref().filter(|_| ending.is_outage() || ending.is_throttling()) else { return };
        let retried_below = self.scopes.iter().any(|scope| scope.rare().is_some_and(|rare| rare.retried_below));
        if self.retries > 0 || retried_below || self.reason(ending) == Reason::BudgetSpent {
            hop.mark_retried();
        }
    }
}
