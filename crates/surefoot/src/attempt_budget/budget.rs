use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::Uri;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config_error::require;
use crate::{ConfigError, events};

/// Further destinations share one bucket.
const MOST_DESTINATIONS: usize = 4_096;
const OVERFLOW: u64 = 1;
const NO_DESTINATION: u64 = 0;
/// Tokens are counted in millionths, so that ten deposits of a tenth make exactly one.
const TOKEN: u64 = 1_000_000;
/// How long savings last once they are drawn on. A busy client needs them all at once, when a
/// connection dies with many calls on it. A fleet of quieter ones would spend them on an outage.
const BURST: Duration = Duration::from_millis(100);

/// Limits retries and hedges to a share of the calls that succeed, so that they cannot feed an outage.
///
/// Each destination (the URI's host and port) has a bucket of tokens, and a retry takes one. Clones
/// share their buckets. By default:
///
/// - A bucket starts with a reserve of 10, and each success earns a tenth of a token.
/// - Below its reserve it regains one token a minute, so that a quiet service still retries.
/// - It can save 40 more for one burst of failures. What is left of them lapses after 100 ms.
/// - Hedges leave half of the reserve to retries.
#[derive(Clone, Debug)]
pub struct RetryBudget(Option<Arc<Buckets>>);

#[derive(Debug)]
struct Buckets {
    rules: Rules,
    /// Destinations whose buckets are full. Their successes only read this, and so never contend.
    full: [AtomicU64; 32],
    table: Mutex<Table>,
}

#[derive(Debug)]
struct Rules {
    earned: u64,
    reserve: u64,
    /// Tokens above this are savings.
    lasting: u64,
    ceiling: u64,
    refill_every: Duration,
}

#[derive(Debug, Default)]
struct Table {
    buckets: HashMap<u64, Bucket, foldhash::fast::RandomState>,
    swept: Option<Instant>,
}

#[derive(Debug)]
struct Bucket {
    level: u64,
    refilled: Instant,
    /// When the savings were first drawn on, and the level at which they are earned back.
    burst: Option<(Instant, u64)>,
}

impl RetryBudget {
    /// A budget in which each success earns `retries_per_success` tokens, and a bucket starts with
    /// `reserve` and regains one token every `refill_every` while it holds fewer.
    ///
    /// A bucket keeps its reserve or what 100 successes earn, whichever is more, and can save up to
    /// five times that for a burst.
    ///
    /// # Errors
    ///
    /// If `retries_per_success` is not between 0 and 1,000, or `refill_every` is zero.
    pub fn new(retries_per_success: f64, reserve: u32, refill_every: Duration) -> Result<Self, ConfigError> {
        require!(
            (0.0..=1000.0).contains(&retries_per_success),
            "retries per success must be between 0 and 1000, not {retries_per_success}; 0.1 allows 10% extra load"
        );
        require!(!refill_every.is_zero(), "a refill every 0 s is no budget; use RetryBudget::unlimited() for that");
        Ok(Self::with((retries_per_success * TOKEN as f64).round() as u64, reserve, refill_every))
    }

    /// No budget: only the cap on attempts limits retries.
    #[must_use]
    pub fn unlimited() -> Self {
        Self(None)
    }

    fn with(earned: u64, reserve: u32, refill_every: Duration) -> Self {
        let reserve = u64::from(reserve) * TOKEN;
        let lasting = reserve.max(100 * earned).max(TOKEN);
        let rules = Rules { earned, reserve, lasting, ceiling: 5 * lasting, refill_every };
        Self(Some(Arc::new(Buckets { rules, full: Default::default(), table: Mutex::default() })))
    }

    #[inline]
    pub(crate) fn destination(uri: &Uri) -> u64 {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        foldhash::fast::FixedState::default().hash_one(authority).max(OVERFLOW + 1)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub(crate) fn deposit(&self, destination: u64) {
        let Some(buckets) = &self.0 else { return };
        if buckets.slot(destination).load(Ordering::Relaxed) != destination {
            buckets.update(destination, |bucket, _| bucket.earn(&buckets.rules));
        }
    }

    pub(crate) fn withdraw(&self, destination: u64, is_hedge: bool) -> bool {
        let Some(buckets) = &self.0 else { return true };
        // A hedge only makes a call faster. A retry saves one.
        let kept = if is_hedge { buckets.rules.reserve / TOKEN / 2 * TOKEN } else { 0 };
        buckets.update(destination, |bucket, now| bucket.spend(&buckets.rules, kept, now))
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self::with(TOKEN / 10, 10, Duration::from_secs(60))
    }
}

impl Buckets {
    #[inline]
    fn slot(&self, destination: u64) -> &AtomicU64 {
        &self.full[destination as usize % self.full.len()]
    }

    fn update<T>(&self, destination: u64, change: impl FnOnce(&mut Bucket, Instant) -> T) -> T {
        let mut table = self.table.lock();
        let now = Instant::now();
        let has_room = table.buckets.len() < MOST_DESTINATIONS || table.buckets.contains_key(&destination);
        let key = if has_room || self.make_room(&mut table, now) { destination } else { OVERFLOW };
        let fresh = Bucket { level: self.rules.reserve, refilled: now, burst: None };
        let bucket = table.buckets.entry(key).or_insert(fresh);
        bucket.refill(&self.rules, now);
        let result = change(bucket, now);

        let (level, slot) = (bucket.level, self.slot(key));
        if level == self.rules.ceiling {
            slot.store(key, Ordering::Relaxed);
        } else if slot.load(Ordering::Relaxed) == key {
            slot.store(NO_DESTINATION, Ordering::Relaxed);
        }
        drop(table);
        events::budget_changed(level as f64 / TOKEN as f64);
        result
    }

    /// Forgets buckets that hold their reserve: meeting one again cannot give it more than it had.
    fn make_room(&self, table: &mut Table, now: Instant) -> bool {
        if table.swept.is_some_and(|swept| now - swept < Duration::from_secs(1)) {
            return false;
        }
        table.swept = Some(now);
        table.buckets.retain(|_, bucket| {
            bucket.refill(&self.rules, now);
            bucket.level < self.rules.reserve
        });
        self.full.iter().for_each(|slot| slot.store(NO_DESTINATION, Ordering::Relaxed));
        table.buckets.len() < MOST_DESTINATIONS
    }
}

impl Bucket {
    fn earn(&mut self, rules: &Rules) {
        self.level = (self.level + rules.earned).min(rules.ceiling);
        self.burst.take_if(|(_, level_before)| self.level >= *level_before);
    }

    /// Takes a token if that leaves `kept`.
    fn spend(&mut self, rules: &Rules, kept: u64, now: Instant) -> bool {
        if self.burst.take_if(|(began, _)| now - *began > BURST).is_some() {
            self.level = self.level.min(rules.lasting);
        }
        if self.level < kept + TOKEN {
            return false;
        }
        if self.level > rules.lasting {
            self.burst.get_or_insert((now, self.level));
        }
        self.level -= TOKEN;
        true
    }

    fn refill(&mut self, rules: &Rules, now: Instant) {
        let regained = ((now - self.refilled).div_duration_f64(rules.refill_every) * TOKEN as f64) as u64;
        // On a busy bucket each step rounds to nothing, so the time is left to add up.
        if regained > 0 {
            self.level = self.level.max(self.level.saturating_add(regained).min(rules.reserve));
            self.refilled = now;
        }
    }
}
