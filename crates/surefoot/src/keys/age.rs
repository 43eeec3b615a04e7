//! A key's age, on two clocks of which either may mislead.
//!
//! The monotonic clock stops in some suspends and does not survive the process. The wall clock can
//! be set back. An age is the larger of the two readings, so that a key never seems younger than it is.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::{Provider, Retention};

#[derive(Clone, Copy, Debug)]
pub(super) struct Age {
    /// The first possible send, on the wall clock.
    pub(super) born: SystemTime,
    /// What the age was known to be at `anchor`.
    pub(super) at_anchor: Duration,
    pub(super) anchor: Instant,
    pub(super) trust: Trust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    Sound,
    /// It was stored for a time that only the wall clock can tell.
    #[cfg_attr(not(feature = "serde"), allow(dead_code))]
    Unchecked,
    /// The wall clock was set back while it was stored, by an unknown amount.
    Lost,
}

impl Age {
    #[inline]
    pub(super) fn zero(born: SystemTime, now: Instant) -> Self {
        Self { born, at_anchor: Duration::ZERO, anchor: now, trust: Trust::Sound }
    }

    pub(super) fn at_least(&self) -> Duration {
        self.at_anchor.saturating_add(self.anchor.elapsed())
    }

    /// Brings the age up to date with both clocks.
    pub(super) fn observed(self, provider: &Provider) -> Self {
        let (now, at_least) = (provider.now(), self.at_least());
        let born_by = now.checked_sub(at_least).unwrap_or(SystemTime::UNIX_EPOCH);
        let set_back = self.born.duration_since(born_by).unwrap_or_default();
        Self {
            born: self.born.min(born_by),
            at_anchor: at_least.max(now.duration_since(self.born).unwrap_or_default()),
            anchor: Instant::now(),
            trust: match self.trust {
                Trust::Unchecked if set_back > provider.safety_margin() => Trust::Lost,
                Trust::Unchecked => Trust::Sound,
                known => known,
            },
        }
    }

    /// The key's retention when a request that leaves after `wait` arrives.
    pub(super) fn retention(self, provider: &Provider, wait: Duration) -> Retention {
        let age = self.observed(provider);
        let on_arrival = (age.trust == Trust::Sound).then(|| age.at_anchor.saturating_add(wait));
        Retention::on_arrival(on_arrival, provider.0.retention, provider.safety_margin())
    }
}
