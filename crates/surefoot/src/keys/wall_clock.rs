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

    /// A reading from shortly before `moment`, which is about now. A key that is dated by it can only seem
    /// older than it is, which is the safe side, and a busy thread is spared a look at the clock for each.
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
