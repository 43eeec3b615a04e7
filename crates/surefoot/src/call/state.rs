use std::sync::Arc;

use http::request::Parts;
use tokio::time::Instant;

use super::{Budgets, CallId, Position, Scope};
use crate::events::Trace;
use crate::inbound::Hop;
use crate::keys::Key;
use crate::nanos::Nanos;
use crate::{Decision, Ending, Outcome, Phase, Safety};

pub(crate) struct State {
    pub(crate) start: Instant,
    /// Given when the first error needs it.
    id: Option<CallId>,
    /// Unset while the call is a plain first attempt, which needs no decision and no stored report.
    pub(crate) is_eventful: bool,
    pub(crate) attempts: Vec<Tried>,
    pub(crate) scopes: Vec<Scope>,
    /// The previous call's. Threads contend for their reference count, so this call takes them over if it can.
    pub(super) spare_budgets: Budgets,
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
    const FIRST: Self = Self {
        scope: 0,
        depth: 0,
        started: Nanos::ZERO,
        phase: Phase::Unknown,
        ending: None,
        outcome: Outcome::Uncertain,
        node: None,
        has_alternative: false,
        is_disproved: false,
        decision: None,
    };

    pub(crate) fn new(at: Position, started: Nanos) -> Self {
        Self { scope: at.scope, depth: at.depth, started, ..Self::FIRST }
    }

    /// If the request is still on its way after this, a handler has kept it for work of its own.
    #[inline]
    pub(crate) fn is_answered(&self) -> bool {
        self.ending.is_some_and(|ending| ending.status().is_some())
    }
}

impl State {
    /// The state of no call yet.
    pub(super) fn blank(start: Instant) -> Self {
        Self {
            start,
            id: None,
            is_eventful: false,
            attempts: vec![Tried::FIRST],
            scopes: vec![Scope::BLANK],
            spare_budgets: Budgets::NONE,
            granted: 1,
            retries: 0,
            by_method: Safety::Write,
            pinned: None,
            settled: None,
            reconciled: false,
            duplicate_risk: false,
            is_inbound: false,
            is_upgrade: false,
            hop: None,
            trace: Trace::NONE,
        }
    }

    /// Starts a call in a blank state.
    #[inline(always)]
    pub(super) fn begin(&mut self, start: Instant, request: &Parts) {
        (self.start, self.by_method, self.hop) = (start, Safety::of(&request.method), Hop::current());
        self.trace.start_call(request);
    }

    /// Makes it blank again, unless it has more room than most calls need.
    #[inline(always)]
    pub(super) fn clear(&mut self) -> bool {
        // Every field is named, so that a new one cannot leak from call to call.
        let Self {
            start: _,
            by_method: _,
            id,
            is_eventful,
            attempts,
            scopes,
            spare_budgets,
            granted,
            retries,
            pinned,
            settled,
            reconciled,
            duplicate_risk,
            is_inbound,
            is_upgrade,
            hop,
            trace,
        } = self;
        let ([attempt], [scope]) = (&mut attempts[..], &mut scopes[..]) else { return false };
        *spare_budgets = std::mem::take(&mut scope.budgets);
        scope.key.take().into_iter().for_each(Key::keep_as_spare);
        *scope = Scope::BLANK;
        *attempt = Tried::FIRST;
        *trace = Trace::NONE;
        (*id, *pinned, *settled, *hop, *granted, *retries) = (None, None, None, None, 1, 0);
        (*is_eventful, *reconciled, *duplicate_risk, *is_inbound, *is_upgrade) = Default::default();
        true
    }

    pub(crate) fn id(&mut self) -> CallId {
        *self.id.get_or_insert_with(CallId::next)
    }

    pub(crate) fn now(&self) -> Nanos {
        Nanos::since(self.start)
    }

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
        // That a request is safe to repeat is said of its own upstream, and not of a fallback.
        let pinned = self.pinned.filter(|&safety| scope.first_attempt == 0 || safety != Safety::ReplaySafe);
        self.by_method.declared(pinned.or(scope.declared))
    }

    pub(crate) fn may_hedge(&self, at: Position) -> bool {
        self.safety(self.scope(at)) != Safety::Write && !self.is_upgrade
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
}
