use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use http::request::Parts;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use triomphe::Arc;

use super::State;
use crate::Deadline;
use crate::nanos::Nanos;
use crate::spares::Spares;

/// A handle on one call's state. It is empty only before its call starts, and while it is dropped.
///
/// The last handle leaves the state as a spare. With no weak references, one load tells it that it is the last.
#[derive(Clone, Default)]
pub(crate) struct Record(Option<Arc<Shared>>);

struct Shared {
    /// The state's own, for those who hold no lock.
    start: Instant,
    state: Mutex<State>,
}

thread_local! {
    static SPARES: Spares<Arc<Shared>> = const { Spares::new() };
}

impl Record {
    #[inline]
    pub(super) fn start(request: &Parts) -> Self {
        let start = Instant::now();
        let new = || Arc::new(Shared { start, state: Mutex::new(State::blank(start)) });
        let mut shared = Spares::take(&SPARES).unwrap_or_else(new);
        let alone = Arc::get_mut(&mut shared).expect("a spare has no other handle");
        alone.start = start;
        alone.state.get_mut().begin(start, request);
        Self(Some(shared))
    }

    #[inline(always)]
    fn shared(&self) -> &Shared {
        self.0.as_ref().expect("the record is in use")
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.shared().state.lock()
    }

    pub(crate) fn now(&self) -> Nanos {
        Nanos::since(self.shared().start)
    }

    #[inline]
    pub(crate) fn instant(&self, moment: Nanos) -> Instant {
        moment.after(self.shared().start)
    }

    /// Moments of this call, as a deadline for the calls made inside it.
    #[inline]
    pub(crate) fn deadline(&self, head: Nanos, body: Nanos) -> Option<Deadline> {
        Deadline::within(self.shared().start, head, body)
    }
}

impl Drop for Record {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(last) = self.0.take_if(|shared| shared.is_unique()) {
            keep(last);
        }
    }
}

fn keep(mut shared: Arc<Shared>) {
    if Arc::get_mut(&mut shared).is_some_and(|last| last.state.get_mut().clear()) {
        Spares::keep(&SPARES, shared);
    }
}

/// Tells one call's errors from another's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId(NonZeroU64);

impl CallId {
    /// That of no record.
    pub(crate) const OTHER: Self = Self(NonZeroU64::MIN);

    pub(super) fn next() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(1);
        Self(Self::OTHER.0.saturating_add(ISSUED.fetch_add(1, Ordering::Relaxed)))
    }
}
