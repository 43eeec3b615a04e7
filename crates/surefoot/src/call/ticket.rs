use std::sync::Arc;

use super::Record;
use crate::Safety;
use crate::nanos::Nanos;
use crate::resend::Replay;

/// The request extension that leads to the call's record.
#[derive(Default)]
pub(crate) struct Ticket(pub(crate) Option<Stub>);

pub(crate) struct Stub {
    pub(crate) record: Arc<Record>,
    pub(crate) at: Position,
    /// Whether the next service is a Surefoot layer, so that nothing can alter the request first.
    pub(crate) direct: bool,
    /// The run's snapshot. Present only while `direct`.
    pub(crate) replay: Option<Arc<Replay>>,
}

/// A copy of a request is another call, and must not share this one's counters.
impl Clone for Ticket {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl Ticket {
    pub(crate) fn new(record: Arc<Record>, at: Position, direct: bool, replay: Option<Arc<Replay>>) -> Self {
        Self(Some(Stub { record, at, direct, replay: replay.filter(|_| direct) }))
    }
}

/// Where a request is: in which attempt, and under which layers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub(crate) attempt: u32,
    pub(crate) scope: u16,
    /// How many Surefoot layers it has entered.
    pub(crate) depth: u16,
    pub(crate) for_reads: Backups,
    /// The fallbacks that also take writes which may have been applied.
    pub(crate) for_writes: Backups,
}

/// The fallbacks above a layer, and the time they have reserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backups {
    pub(crate) count: u16,
    pub(crate) reserve_millis: u32,
}

impl Backups {
    pub(crate) fn reserve(self) -> Nanos {
        Nanos::millis(self.reserve_millis.into())
    }
}

impl Position {
    /// The fallbacks that would take this request after it may have reached the upstream.
    #[inline]
    pub(crate) fn backups(&self, safety: Safety) -> Backups {
        if safety == Safety::Read { self.for_reads } else { self.for_writes }
    }
}
