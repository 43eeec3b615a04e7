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

/// Limits retries to a share of the calls that succeed, so that they cannot feed an outage.
///
/// Each destination (the URI's host and port) has a bucket of tokens, and a retry takes one. By
/// default a bucket starts with a reserve of 10, each success earns a tenth of a token up to five
/// times the reserve, and a bucket below its reserve regains one every 30 seconds, so that a quiet
/// service still retries. Clones share their buckets.
#[derive(Clone, Debug)]
pub struct RetryBudget(Option<Arc<Buckets>>);

#[derive(Debug)]
struct Buckets {
    earned: u64,
    reserve: u64,
    ceiling: u64,
    refill_every: Duration,
    /// A destination whose bucket is full. Its successes only read this, and so never contend.
    full: AtomicU64,
    table: Mutex<Table>,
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
}

impl RetryBudget {
    /// A budget in which each success earns `retries_per_success` tokens, and a bucket starts with
    /// `reserve` and regains one token every `refill_every` while it holds fewer.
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
        Self(Some(Arc::new(Buckets {
            earned,
            reserve,
            ceiling: (5 * reserve).max(5 * TOKEN),
            refill_every,
            full: AtomicU64::new(NO_DESTINATION),
            table: Mutex::default(),
        })))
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
        if let Some(buckets) = self.0.as_ref().filter(|buckets| buckets.full.load(Ordering::Relaxed) != destination) {
            let (_, tokens) = buckets.update(destination, |level| Some(level + buckets.earned));
            events::budget_changed(tokens);
        }
    }

    pub(crate) fn withdraw(&self, destination: u64) -> bool {
        let Some(buckets) = &self.0 else { return true };
        let (granted, tokens) = buckets.update(destination, |level| level.checked_sub(TOKEN));
        events::budget_changed(tokens);
        granted
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self::with(TOKEN / 10, 10, Duration::from_secs(30))
    }
}

impl Buckets {
    /// Returns whether `change` gave a new level, and the tokens now held.
    fn update(&self, destination: u64, change: impl FnOnce(u64) -> Option<u64>) -> (bool, f64) {
        let now = Instant::now();
        let mut table = self.table.lock();
        let has_room = table.buckets.len() < MOST_DESTINATIONS || table.buckets.contains_key(&destination);
        let key = if has_room || self.make_room(&mut table, now) { destination } else { OVERFLOW };
        let bucket = table.buckets.entry(key).or_insert(Bucket { level: self.reserve, refilled: now });
        self.refill(bucket, now);
        let changed = change(bucket.level);
        bucket.level = changed.unwrap_or(bucket.level).min(self.ceiling);

        if bucket.level == self.ceiling {
            self.full.store(key, Ordering::Relaxed);
        } else if self.full.load(Ordering::Relaxed) == key {
            self.full.store(NO_DESTINATION, Ordering::Relaxed);
        }
        (changed.is_some(), bucket.level as f64 / TOKEN as f64)
    }

    fn refill(&self, bucket: &mut Bucket, now: Instant) {
        let regained = ((now - bucket.refilled).div_duration_f64(self.refill_every) * TOKEN as f64) as u64;
        // On a busy bucket each step rounds to nothing, so the time is left to add up.
        if regained > 0 {
            bucket.level = bucket.level.max(bucket.level.saturating_add(regained).min(self.reserve));
            bucket.refilled = now;
        }
    }

    /// Forgets buckets that hold their reserve: meeting one again cannot give it more than it had.
    fn make_room(&self, table: &mut Table, now: Instant) -> bool {
        if table.swept.is_some_and(|swept| now - swept < Duration::from_secs(1)) {
            return false;
        }
        table.swept = Some(now);
        table.buckets.retain(|_, bucket| {
            self.refill(bucket, now);
            bucket.level < self.reserve
        });
        self.full.store(NO_DESTINATION, Ordering::Relaxed);
        table.buckets.len() < MOST_DESTINATIONS
    }
}
