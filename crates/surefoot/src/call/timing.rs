//! When an attempt may start, and when it must end.

use super::{Position, State};
use crate::keys::Key;
use crate::nanos::Nanos;
use crate::{Deadline, ErrorKind, Recovery, Safety};

impl State {
    pub(crate) fn tighten_to(&mut self, at: Position, deadline: Deadline) {
        let (head, body) = deadline.counted_from(self.start);
        self.scope_mut(at).tighten(head, body);
    }

    /// When attempts made at `at` must be over, leaving the fallbacks above their reserve.
    #[inline(always)]
    pub(crate) fn work_by(&self, at: Position) -> Nanos {
        let scope = self.scope(at);
        scope.less_reserve(scope.work_by, at.backups(self.safety(scope)).reserve())
    }

    #[inline(always)]
    pub(crate) fn has_time_for_attempt(&self, at: Position, start: Nanos) -> bool {
        self.work_by(at) - start >= self.scope(at).useful_attempt
    }

    /// The last check before the attempt at `at` is handed on. It is made again after any queueing.
    #[inline(always)]
    pub(crate) fn may_start(&self, at: Position, now: Nanos) -> Result<(), ErrorKind> {
        if !self.has_time_for_attempt(at, now) {
            return Err(ErrorKind::Deadline);
        }
        match self.scope(at).key() {
            Some(key) if at.attempt > 0 || key.is_stored => self.may_send_under(key, at, now),
            _ => Ok(()),
        }
    }

    #[cold]
    fn may_send_under(&self, key: &Key, at: Position, now: Nanos) -> Result<(), ErrorKind> {
        let scope = self.scope(at);
        if self.safety(scope) != Safety::Write {
            return Ok(());
        }
        let wait = scope.rare().map_or(Nanos::ZERO, |rare| rare.not_before - now);
        match key.recovery(self.doubt_before(scope, at.attempt as usize), wait, Nanos::ZERO) {
            Recovery::Wait(_) => Err(ErrorKind::Overloaded),
            Recovery::Reconcile | Recovery::DuplicateRisk => Err(ErrorKind::DuplicateRisk),
            Recovery::Send | Recovery::Replay => Ok(()),
        }
    }

    /// Whether this is a resumed operation that no key lets us replay.
    pub(crate) fn needs_reconciling(&self, at: Position) -> bool {
        let recovery = self.scope(at).key().map(|key| key.recovery(key.earlier, Nanos::ZERO, Nanos::ZERO));
        at.attempt == 0 && !matches!(recovery, None | Some(Recovery::Send | Recovery::Replay))
    }

    /// When the attempt at `at` is cut off, and as what.
    #[inline(always)]
    pub(crate) fn cutoff(&self, at: Position) -> (Nanos, ErrorKind) {
        let scope = self.scope(at);
        // With no retry layer, what runs below may be a handler, for which the reserve is kept.
        let deadline = if scope.resends { self.work_by(at) } else { scope.deadline };
        let timeout = self.attempt(at).started + scope.attempt_timeout;
        if timeout < deadline { (timeout, ErrorKind::Timeout) } else { (deadline, ErrorKind::Deadline) }
    }
}
