//! How long to wait before hedging, and whether to at all.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::nanos::Nanos;

const WINDOW: usize = 1_024;
/// How often the percentile is taken anew, and how many calls come before the first hedge.
const STRIDE: usize = 128;
/// The share of slow calls is an average over about this many, in 65,536ths.
const MEMORY: u32 = 64;
const ALL: u32 = 1 << 16;

/// Updates race, and may lose a sample. That costs an estimate nothing, and spares every call a lock.
#[derive(Debug)]
pub(crate) struct Delay {
    current: AtomicU64,
    tracked: Option<Latencies>,
    slow_share: AtomicU32,
    /// Above this share of slow calls the upstream is slow as a whole, and a hedge is only more load.
    most_slow: u32,
}

#[derive(Debug)]
struct Latencies {
    percentile: f64,
    samples: Box<[AtomicU64]>,
    seen: AtomicUsize,
}

impl Delay {
    pub(super) fn fixed(delay: Nanos) -> Self {
        Self { current: delay.0.into(), tracked: None, slow_share: 0.into(), most_slow: ALL / 5 }
    }

    pub(super) fn tracked(percentile: f64) -> Self {
        let samples = (0..WINDOW).map(|_| 0.into()).collect();
        Self {
            tracked: Some(Latencies { percentile, samples, seen: 0.into() }),
            most_slow: ALL / 5 + (f64::from(ALL) * (1.0 - percentile)) as u32,
            ..Self::fixed(Nanos::NEVER)
        }
    }

    pub(crate) fn current(&self) -> Nanos {
        Nanos(self.current.load(Relaxed))
    }

    /// Notes whether a call outlasted the delay, and returns whether a hedge is still worth it.
    pub(crate) fn note_slow(&self, is_slow: bool) -> bool {
        let before = self.slow_share.load(Relaxed);
        let share = before - before / MEMORY + if is_slow { ALL / MEMORY } else { 0 };
        if share != before {
            self.slow_share.store(share, Relaxed);
        }
        share <= self.most_slow
    }

    /// `latency` is asked for only if a percentile is tracked.
    pub(crate) fn note_latency(&self, latency: impl FnOnce() -> Nanos) {
        let Some(Latencies { percentile, samples, seen }) = &self.tracked else { return };
        let index = seen.fetch_add(1, Relaxed);
        samples[index % WINDOW].store(latency().0, Relaxed);
        if index % STRIDE == STRIDE - 1 {
            let mut window: Vec<u64> =
                samples.iter().take(index.saturating_add(1)).map(|sample| sample.load(Relaxed)).collect();
            let rank = ((window.len() as f64 * percentile) as usize).min(window.len() - 1);
            self.current.store(*window.select_nth_unstable(rank).1, Relaxed);
        }
    }
}
