//! Lets one call's wait hold back the other calls of its scope.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use http::request::Parts;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::DEFAULT_MAX_WAIT;
use crate::jitter::Jitter;
use crate::nanos::Nanos;

/// While this many scopes are cooling, a further one's wait holds back only the call that got it.
const MOST_SCOPES: usize = 10_000;
/// So that one absurd hint cannot shut a scope until the process restarts.
const LONGEST: Nanos = Nanos::millis(3_600_000);

pub(super) struct CoolDown {
    scope_of: Box<dyn Fn(&Parts) -> u64 + Send + Sync>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    pauses: HashMap<u64, Pause, foldhash::fast::RandomState>,
    /// When a sweep of a full table can next free anything.
    first_end: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Pause {
    end: Instant,
    length: Nanos,
}

impl CoolDown {
    /// Only a keyed hash of each scope is kept: it is small, and may stand for a credential.
    pub(super) fn new<K: Hash>(scope_of: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        let hasher = RandomState::new();
        Self { scope_of: Box::new(move |request| hasher.hash_one(scope_of(request))), table: Mutex::default() }
    }
}

impl fmt::Debug for CoolDown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoolDown").finish_non_exhaustive()
    }
}

/// One call's view of its scope's cool-down.
pub(crate) struct Cooling {
    shared: Arc<CoolDown>,
    scope: u64,
    jitter: Jitter,
}

impl Cooling {
    pub(super) fn new(shared: &Arc<CoolDown>, request: &Parts, jitter: &Jitter) -> Self {
        Self { scope: (shared.scope_of)(request), shared: shared.clone(), jitter: jitter.clone() }
    }

    pub(crate) fn start(&self, wait: Nanos) {
        let (now, length) = (Instant::now(), wait.min(LONGEST));
        let pause = Pause { end: length.after(now), length };
        let table = &mut *self.shared.table.lock();
        if table.pauses.len() >= MOST_SCOPES && table.first_end.is_none_or(|first| first <= now) {
            table.pauses.retain(|_, pause| pause.end > now);
            table.first_end = table.pauses.values().map(|pause| pause.end).min();
        }
        if table.pauses.get(&self.scope).map_or(table.pauses.len() < MOST_SCOPES, |known| known.end < pause.end) {
            table.pauses.insert(self.scope, pause);
            table.first_end = table.first_end.min(Some(pause.end));
        }
    }

    fn current(&self) -> Option<(Pause, Nanos)> {
        let mut table = self.shared.table.lock();
        let pause = *table.pauses.get(&self.scope)?;
        let left = pause.end.saturating_duration_since(Instant::now());
        if left.is_zero() {
            table.pauses.remove(&self.scope);
            return None;
        }
        Some((pause, left.into()))
    }

    pub(crate) fn left(&self) -> Nanos {
        self.current().map_or(Nanos::ZERO, |(_, left)| left)
    }

    /// This call's share of the spread with which held calls are released: up to a fifth of the wait, and 6 s at most.
    pub(crate) fn spread(&self) -> Nanos {
        self.current().map_or(Nanos::ZERO, |(pause, _)| self.jitter.up_to(pause.length.min(DEFAULT_MAX_WAIT).part(5)))
    }
}
