use std::ops::{Add, Sub};
use std::time::Duration;

use tokio::time::Instant;

/// A span of time, or a moment counted from the start of a call.
///
/// Arithmetic saturates and `NEVER` absorbs it, so no setting or header can overflow a clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Nanos(pub(crate) u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) const fn millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub(crate) fn since(origin: Instant) -> Self {
        origin.elapsed().into()
    }

    pub(crate) fn part(self, divisor: u64) -> Self {
        if self == Self::NEVER { self } else { Self(self.0 / divisor) }
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::from_nanos(self.0)
    }

    pub(crate) fn finite(self) -> Option<Duration> {
        (self != Self::NEVER).then(|| self.duration())
    }

    pub(crate) fn after(self, origin: Instant) -> Instant {
        // Some platforms cannot represent an instant a century away.
        const THIRTY_YEARS: Nanos = Nanos::millis(30 * 365 * 86_400_000);
        origin + self.min(THIRTY_YEARS).duration()
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        if self == Self::NEVER { self } else { Self(self.0.saturating_sub(other.0)) }
    }
}
