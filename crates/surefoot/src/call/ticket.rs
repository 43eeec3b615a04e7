use std::sync::Arc;

use http::Extensions;

use super::Record;
use crate::Safety;
use crate::nanos::Nanos;
use crate::resend::Replay;
use crate::spares::Spares;

/// The request extension that leads to the call's record.
pub(crate) struct Ticket(pub(crate) Option<Stub>);

pub(crate) struct Stub {
    pub(crate) record: Record,
    pub(crate) at: Position,
    /// The run's snapshot, on a later attempt that goes straight to the rest of the run.
    pub(crate) replay: Option<Arc<Replay>>,
}

/// A copy of a request is another call, and must not share this one's counters.
impl Clone for Ticket {
    fn clone(&self) -> Self {
        Self(None)
    }
}

thread_local! {
    /// Maps that hold only a used ticket. A new one takes three allocations.
    static SPARES: Spares<Extensions> = const { Spares::new() };
}

impl Ticket {
    #[inline]
    pub(crate) fn attach(extensions: &mut Extensions, stub: Stub) {
        if extensions.is_empty()
            && let Some(spare) = Spares::take(&SPARES)
        {
            *extensions = spare;
        }
        extensions.get_or_insert(Self(None)).0 = Some(stub);
    }

    /// Takes the stub from a request that will meet no other layer.
    pub(crate) fn collect(extensions: &mut Extensions) -> Option<Stub> {
        let stub = extensions.get_mut::<Self>()?.0.take();
        if extensions.len() == 1 {
            Spares::keep(&SPARES, std::mem::take(extensions));
        }
        stub
    }
}

/// Where a request is: in which attempt, and under which layers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub(crate) attempt: u32,
    pub(crate) scope: u16,
    /// How many Surefoot layers it has entered.
    pub(crate) depth: u16,
    /// How many fallbacks above take a write that was not processed.
    pub(crate) for_unprocessed_writes: u32,
    pub(crate) for_reads: Backups,
    /// The fallbacks that also take writes which may have been applied.
    pub(crate) for_writes: Backups,
}

/// The fallbacks above a layer, and the time they have reserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backups {
    pub(crate) count: u32,
    pub(crate) reserve_millis: u32,
}

impl Backups {
    pub(crate) fn reserve(self) -> Nanos {
        Nanos::millis(self.reserve_millis.into())
    }

    #[inline]
    fn combine(self, other: Self, with: fn(u32, u32) -> u32) -> Self {
        Self { count: with(self.count, other.count), reserve_millis: with(self.reserve_millis, other.reserve_millis) }
    }
}

impl Position {
    /// The position after passing layers that take a request from the default one to `descent`.
    #[inline]
    pub(crate) fn after(self, descent: Self) -> Self {
        Self { depth: self.depth.saturating_add(descent.depth), ..self.with_backups(descent, u32::saturating_add) }
    }

    /// The position before passing them.
    pub(crate) fn before(self, descent: Self) -> Self {
        Self { depth: self.depth - descent.depth, ..self.with_backups(descent, u32::saturating_sub) }
    }

    #[inline]
    fn with_backups(self, other: Self, with: fn(u32, u32) -> u32) -> Self {
        let for_reads = self.for_reads.combine(other.for_reads, with);
        let for_writes = self.for_writes.combine(other.for_writes, with);
        let for_unprocessed_writes = with(self.for_unprocessed_writes, other.for_unprocessed_writes);
        Self { for_reads, for_writes, for_unprocessed_writes, ..self }
    }

    /// The fallbacks that would take this request after it may have reached the upstream.
    #[inline]
    pub(crate) fn backups(&self, safety: Safety) -> Backups {
        if safety == Safety::Read { self.for_reads } else { self.for_writes }
    }
}
