//! Cuts tail latency with a second attempt beside a slow one.

mod delay;
mod race;

use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

pub(crate) use self::delay::Delay;
pub(crate) use self::race::race;
use crate::call::{Entry, Limits};
use crate::config_error::require;
use crate::run::{Resend, Rule};
use crate::{ConfigError, Error, HttpService, RetryBudget};

/// Starts a second attempt when the first is slow, and returns the first good answer.
///
/// Only reads and replay-safe requests whose body is fully recorded are hedged, and a hedge takes an
/// attempt and a token like any retry. Over a pool it goes to another node. An error, a 5xx or a 429
/// does not win while the other attempt runs; the loser is cancelled. When a fifth more calls are
/// slow than the delay allows for, the upstream is slow as a whole and hedging pauses.
///
/// Put it below the retry layers. The default hedges at the 95th percentile. Clones of a layer share
/// what it has measured, so give each upstream its own.
///
/// ```
/// let hedge = surefoot::HedgeLayer::after(std::time::Duration::from_millis(30));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HedgeLayer {
    delay: Arc<Delay>,
    budget: RetryBudget,
}

impl HedgeLayer {
    /// Hedges after a fixed delay.
    pub fn after(delay: Duration) -> Self {
        Self::new(Delay::fixed(delay.into()))
    }

    /// Hedges once an attempt is slower than this percentile of the last 1,024 calls, such as 95.0.
    /// The first 128 calls are only measured.
    ///
    /// # Errors
    ///
    /// Unless it is at least 50 and below 100.
    pub fn at_percentile(percentile: f64) -> Result<Self, ConfigError> {
        require!(
            (50.0..100.0).contains(&percentile),
            "a hedge percentile must be at least 50 and below 100, such as 95.0, not {percentile}"
        );
        Ok(Self::new(Delay::tracked(percentile / 100.0)))
    }

    fn new(delay: Delay) -> Self {
        Self { delay: Arc::new(delay), budget: RetryBudget::default() }
    }
}

impl Default for HedgeLayer {
    fn default() -> Self {
        Self::new(Delay::tracked(0.95))
    }
}

impl<S: HttpService + Clone + Send + 'static> Layer<S> for HedgeLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_inner(self.clone(), inner)
    }
}

impl Rule for HedgeLayer {
    fn limits(&self) -> Limits {
        Limits::with_default_budget(&self.budget)
    }

    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error> {
        // Only one connection can be upgraded.
        entry.state.is_upgrade =
            entry.request.headers.contains_key(http::header::UPGRADE) || entry.request.method == http::Method::CONNECT;
        Ok(())
    }

    fn hedge(&self) -> Option<&Arc<Delay>> {
        Some(&self.delay)
    }
}
