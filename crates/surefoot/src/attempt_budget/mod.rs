//! Caps on attempts: for one call, and for a destination across calls.

mod budget;

use tower_layer::Layer;

pub use self::budget::RetryBudget;
use crate::ConfigError;
use crate::call::{Budgets, Limits};
use crate::config_error::require;
use crate::run::{Limit, Rule};

/// Every attempt is kept for the report, so a cap also bounds memory.
const MOST_ATTEMPTS: u32 = 10_000;

/// Sets one cap over every retry, hedge and fallback of a call, and the [`RetryBudget`] that its
/// retries draw on.
///
/// Without this layer a call gets one retry, plus one attempt for each fallback, under a default
/// budget. The budget is common to all clones of the layer and of its services.
///
/// ```
/// let three_attempts = surefoot::AttemptBudgetLayer::new(3)?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AttemptBudgetLayer {
    attempts: Option<u32>,
    budget: RetryBudget,
}

impl AttemptBudgetLayer {
    /// Allows each call this many attempts, counting the first.
    ///
    /// # Errors
    ///
    /// If `attempts` is zero or above 10,000.
    pub fn new(attempts: u32) -> Result<Self, ConfigError> {
        require!(
            (1..=MOST_ATTEMPTS).contains(&attempts),
            "attempts must be between 1 and {MOST_ATTEMPTS}, not {attempts}; the first attempt counts, so 1 means no retries"
        );
        Ok(Self { attempts: Some(attempts), ..Self::uncapped() })
    }

    /// Sets a budget, and leaves the cap at its default.
    pub(crate) fn uncapped() -> Self {
        Self { attempts: None, budget: RetryBudget::default() }
    }

    /// Replaces the default budget. Give clones of one budget to several stacks to share it.
    pub fn budget(self, budget: RetryBudget) -> Self {
        Self { budget, ..self }
    }
}

impl<S: 'static> Layer<S> for AttemptBudgetLayer {
    type Service = Limit<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Limit::new(self.clone(), inner)
    }
}

impl Rule for AttemptBudgetLayer {
    fn limits(&self) -> Limits {
        Limits { attempts: self.attempts, budgets: Budgets::of(&self.budget, true), ..Limits::default() }
    }

    fn reads_requests(&self) -> bool {
        false
    }
}
