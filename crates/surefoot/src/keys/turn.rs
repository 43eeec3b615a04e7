//! One call's part in an operation that other calls may be sending too.

use std::cell::Cell;

use tokio::time::Instant;

use super::progress::{Progress, Wait};
use super::{Operation, Provider};
use crate::Outcome;
use crate::nanos::Nanos;

pub(super) struct Turn {
    pub(super) operation: Operation,
    /// Which of the operation's calls this is.
    number: u64,
    began_alone: bool,
    is_running: Cell<bool>,
}

impl Turn {
    /// Returns the turn and the doubt that earlier calls have left. Until the turn
    /// [ends](Self::end), the operation is uncertain to everyone else.
    pub(super) fn begin(operation: &Operation, progress: &mut Progress) -> (Self, Outcome) {
        let known = std::mem::replace(&mut progress.outcome, Outcome::Uncertain);
        let earlier = if std::mem::take(&mut progress.is_stale) { Outcome::Uncertain } else { known };
        let began_alone = progress.running == 0;
        progress.calls += 1;
        progress.running += 1;
        (Self { operation: operation.clone(), number: progress.calls, began_alone, is_running: true.into() }, earlier)
    }

    /// Takes the operation up again, for a retry from above the run of layers that ended the turn.
    /// Returns the doubt that other calls have added.
    pub(super) fn go_on(&self) -> Outcome {
        let mut progress = self.operation.0.progress.lock();
        progress.running += u64::from(!self.is_running.replace(true));
        progress.outcome = Outcome::Uncertain;
        if progress.calls == self.number { Outcome::NotProcessed } else { Outcome::Uncertain }
    }

    /// Whether no other call has had the operation since before this one began.
    pub(super) fn is_alone(&self) -> bool {
        self.began_alone && self.operation.0.progress.lock().calls == self.number
    }

    /// Hands back what the call has learned. A call may do so once for each of its runs.
    pub(super) fn end(&self, provider: &Provider, outcome: Outcome, wait: Nanos, has_sent: bool) {
        let mut progress = self.operation.0.progress.lock();
        progress.running -= u64::from(self.is_running.replace(false));
        if Nanos::from(progress.observe(provider)) < wait {
            progress.wait = Wait::of(wait, provider);
        }
        if has_sent {
            progress.quiet_since = Instant::now();
        }
        // Only the latest call has heard of all the others.
        if progress.calls == self.number {
            progress.outcome = outcome;
        }
    }
}
