use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

const REUSED_FOR: Duration = Duration::from_millis(1);

thread_local! {
    /// The thread's last reading of the system's clock, and from and until when it is reused.
    static LAST: Cell<Option<(SystemTime, Instant, Instant)>> = const { Cell::new(None) };
}

/// The system's wall clock, or a test's.
#[derive(Clone, Default)]
pub(super) struct WallClock(pub(super) Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>);

impl WallClock {
    pub(super) fn now(&self) -> SystemTime {
        self.0.as_ref().map_or_else(SystemTime::now, |now| now())
    }

    /// A reading from shortly before `moment`, which is about now. It spares a busy thread a look at the
    /// clock for each key. A key that is dated by it seems a little older than it is, which is the safe side.
    #[inline]
    pub(super) fn just_before(&self, moment: Instant) -> SystemTime {
        match LAST.get() {
            _ if self.0.is_some() => self.now(),
            Some((reading, from, until)) if (from..until).contains(&moment) => reading,
            _ => {
                let reading = self.now();
                LAST.set(Some((reading, moment, moment + REUSED_FOR)));
                reading
            }
        }
    }
}

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "custom" } else { "system" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_reused_only_just_after_it_was_taken() {
        let (clock, then) = (WallClock::default(), Instant::now() + Duration::from_secs(1));
        let is_reused = |moment| {
            LAST.set(Some((SystemTime::UNIX_EPOCH, then, then + REUSED_FOR)));
            clock.just_before(moment) == SystemTime::UNIX_EPOCH
        };
        assert_eq!([then - REUSED_FOR, then, then + REUSED_FOR].map(is_reused), [false, true, false]);
    }
}
