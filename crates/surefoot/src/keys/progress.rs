//! The part of an [`Operation`](super::Operation) that its calls change.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::Provider;
use super::age::Age;
use crate::Outcome;
use crate::nanos::Nanos;

#[derive(Debug)]
pub(super) struct Progress {
    pub(super) outcome: Outcome,
    /// Whether `outcome` comes from storage, which cannot know of later sends.
    pub(super) is_stale: bool,
    pub(super) age: Age,
    pub(super) wait: Option<Wait>,
    /// The end of the last call that may have sent it.
    pub(super) quiet_since: Instant,
    /// How many calls have taken it up, and how many of those are running.
    pub(super) calls: u64,
    pub(super) running: u64,
    pub(super) risk_accepted: bool,
}

/// What the upstream asked for, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) until: Instant,
    pub(super) until_wall: SystemTime,
    /// Whether it was stored, for a time that only the wall clock can tell.
    pub(super) was_stored: bool,
}

impl Progress {
    pub(super) fn new(outcome: Outcome, age: Age) -> Self {
        Self {
            outcome,
            is_stale: false,
            age,
            wait: None,
            quiet_since: Instant::now(),
            calls: 0,
            running: 0,
            risk_accepted: false,
        }
    }

    /// Brings the key's age and the wait up to date with both clocks, and returns what is left of
    /// the wait. Once it has been read here, no jump of the wall clock shortens it.
    pub(super) fn observe(&mut self, provider: &Provider) -> Duration {
        self.age = self.age.observed(provider);
        let Some(wait) = self.wait else { return Duration::ZERO };
        let mut left = wait.until.saturating_duration_since(Instant::now());
        if wait.was_stored {
            left = left.min(wait.until_wall.duration_since(provider.now()).unwrap_or_default());
        }
        self.wait = Wait::of(left.into(), provider);
        left
    }
}

impl Wait {
    pub(super) fn of(length: Nanos, provider: &Provider) -> Option<Self> {
        let now = Instant::now();
        let until = length.after(now);
        let until_wall = provider.now().checked_add(until - now)?;
        (length > Nanos::ZERO).then_some(Self { until, until_wall, was_stored: false })
    }
}
