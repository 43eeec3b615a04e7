//! The record that all layers share for one call.
//!
//! Layers register their rules in it on the way down and decide from it on the way up, so their
//! order cannot break a promise.

mod conclude;
mod guard;
mod limits;
mod scope;
mod settle;
mod state;
mod ticket;
mod timer;
mod timing;
mod visit;

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

pub(crate) use self::guard::Guard;
pub(crate) use self::limits::{Budgets, Limits};
pub(crate) use self::scope::Scope;
pub(crate) use self::state::{State, Tried};
pub(crate) use self::ticket::{Position, Ticket};
pub(crate) use self::timer::Timer;
pub(crate) use self::visit::{Entry, Visit};
use crate::Deadline;
use crate::nanos::Nanos;

pub(crate) struct Record {
    start: Instant,
    /// Unset while the call is a plain first attempt, which needs no decision and no stored report.
    eventful: AtomicBool,
    state: Mutex<State>,
}

impl Record {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn now(&self) -> Nanos {
        Nanos::since(self.start)
    }

    #[inline]
    pub(crate) fn instant(&self, moment: Nanos) -> Instant {
        moment.after(self.start)
    }

    /// Moments of this call, as a deadline for the calls made inside it.
    #[inline]
    pub(crate) fn deadline(&self, head: Nanos, body: Nanos) -> Option<Deadline> {
        Deadline::within(self.start, head, body)
    }

    #[inline]
    pub(crate) fn is_eventful(&self) -> bool {
        self.eventful.load(Ordering::Relaxed)
    }

    pub(crate) fn mark_eventful(&self) {
        self.eventful.store(true, Ordering::Relaxed);
    }
}
