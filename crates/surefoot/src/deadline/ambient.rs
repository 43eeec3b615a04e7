//! The deadline that running code is under.
//!
//! It is set around each poll, like a task-local. Unlike tokio's, this one is set with a guard and
//! not a closure, through which every request and future would be copied.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use tokio::time::Instant;

use super::Deadline;
use crate::nanos::Nanos;

// A deadline's fields, apart: as one value it is written in pieces and read back whole, which stalls the processor.
thread_local! {
    static ORIGIN: Cell<Option<Instant>> = const { Cell::new(None) };
    static LIMITS: Cell<(Nanos, Nanos)> = const { Cell::new((Nanos::NEVER, Nanos::NEVER)) };
}

/// Puts the previous deadline back when dropped. Never hold it across an `await`.
pub(crate) struct Ambient {
    origin: Option<Instant>,
    limits: (Nanos, Nanos),
}

impl Ambient {
    #[inline]
    pub(super) fn get() -> Option<Deadline> {
        let (after, body_after) = LIMITS.get();
        Deadline::within(ORIGIN.get()?, after, body_after)
    }

    #[inline(always)]
    pub(crate) fn set(deadline: Option<Deadline>) -> Self {
        let limits = deadline.map_or((Nanos::NEVER, Nanos::NEVER), |it| (it.after, it.body_after));
        Self { origin: ORIGIN.replace(deadline.map(|it| it.origin)), limits: LIMITS.replace(limits) }
    }
}

impl Drop for Ambient {
    #[inline(always)]
    fn drop(&mut self) {
        ORIGIN.set(self.origin);
        LIMITS.set(self.limits);
    }
}

impl Deadline {
    pub(crate) async fn scope<F: Future>(deadline: Option<Self>, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let _ambient = Ambient::set(deadline);
            future.as_mut().poll(cx)
        })
        .await
    }
}
