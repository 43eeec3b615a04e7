//! Retries by what the request is and how it failed.

mod facts;
mod requests;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tower_layer::Layer;

pub use self::facts::Facts;
pub use self::requests::Requests;
use crate::call::{Entry, Limits, Position, State};
use crate::config_error::require;
use crate::jitter::Jitter;
use crate::nanos::Nanos;
use crate::resend::Plan;
use crate::run::{Resend, Rule};
use crate::{ConfigError, Decision, Error, HttpService, Reason, RetryBudget, Safety};

type CustomRule = Arc<dyn Fn(&Facts<'_>) -> bool + Send + Sync>;

/// Retries a failed request when that is safe and useful.
///
/// Any request is retried on proof that it was not processed. Otherwise only reads (GET, HEAD,
/// OPTIONS), requests [declared](Self::declare) safe and writes under a retained
/// [key](crate::IdempotencyKeyLayer) are, and only for failures that another attempt can cure. A
/// call gets one retry unless an [`AttemptBudgetLayer`](crate::AttemptBudgetLayer) says otherwise.
///
/// ```
/// use surefoot::{Requests, RetryPolicyLayer, Safety};
///
/// let retry = RetryPolicyLayer::default()
///     .declare(Safety::ReplaySafe, Requests::idempotent())
///     .declare(Safety::Read, Requests::path("/search"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct RetryPolicyLayer {
    /// The `client` preset: it retries timeouts and 502, 503 and 504, and may sleep.
    patient: bool,
    first_backoff: Nanos,
    max_backoff: Nanos,
    max_retry_time: Nanos,
    replay_cap: Option<usize>,
    declarations: Vec<(Safety, Requests)>,
    rejections: Vec<StatusCode>,
    custom_rules: Vec<CustomRule>,
    jitter: Jitter,
    budget: RetryBudget,
}

impl RetryPolicyLayer {
    /// The default preset. It backs off, from 100 ms to at most 2 s, and retries safe requests after
    /// network errors, timeouts, 502, 503 and 504.
    pub fn client() -> Self {
        Self { patient: true, first_backoff: Nanos::millis(100), max_backoff: Nanos::millis(2_000), ..Self::gateway() }
    }

    /// The preset for a proxy. It never sleeps, and retries safe requests only after network errors.
    pub fn gateway() -> Self {
        Self {
            patient: false,
            first_backoff: Nanos::ZERO,
            max_backoff: Nanos::ZERO,
            max_retry_time: Nanos::NEVER,
            replay_cap: None,
            declarations: Vec::new(),
            rejections: Vec::new(),
            custom_rules: Vec::new(),
            jitter: Jitter::default(),
            budget: RetryBudget::default(),
        }
    }

    /// Says what repeating these requests can do. It holds for every layer of the stack. Where
    /// several declarations match, the most cautious wins.
    pub fn declare(mut self, safety: Safety, requests: Requests) -> Self {
        self.declarations.push((safety, requests));
        self
    }

    /// Declares that the upstream sends this status before doing anything, as some do with 429.
    /// It then counts as proof that the request was not processed, and writes are retried on it.
    ///
    /// # Errors
    ///
    /// If the status is below 400.
    pub fn rejects_unprocessed_with(mut self, status: StatusCode) -> Result<Self, ConfigError> {
        require!(status.as_u16() >= 400, "{status} is not a rejection; name a 4xx or 5xx status");
        self.rejections.push(status);
        Ok(self)
    }

    /// Also retries the failures for which `rule` holds. A rule adds to the defaults, and cannot
    /// make a write repeat that may have been applied.
    ///
    /// ```
    /// # use http::StatusCode;
    /// let retry = surefoot::RetryPolicyLayer::default()
    ///     .also_retry(|facts| facts.ending.status() == Some(StatusCode::INTERNAL_SERVER_ERROR));
    /// ```
    pub fn also_retry(mut self, rule: impl Fn(&Facts<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.custom_rules.push(Arc::new(rule));
        self
    }

    /// Sets the backoff, which starts at `first` and doubles up to `max`. Each wait is drawn between
    /// half of it and all of it. A retry to a different node does not back off.
    ///
    /// # Errors
    ///
    /// If `first` is above `max`.
    pub fn backoff(self, first: Duration, max: Duration) -> Result<Self, ConfigError> {
        require!(first <= max, "the first backoff ({first:?}) is above the maximum ({max:?}); swap them");
        Ok(Self { first_backoff: first.into(), max_backoff: max.into(), ..self })
    }

    /// Starts no retry later than this after the first attempt. It never interrupts one.
    pub fn max_retry_time(self, limit: Duration) -> Self {
        Self { max_retry_time: limit.into(), ..self }
    }

    /// How many bytes of a streamed request body are recorded for replay. The default is 64 KiB.
    pub fn replay_cap(self, bytes: usize) -> Self {
        Self { replay_cap: Some(bytes), ..self }
    }

    /// Makes the jitter repeatable, for tests.
    pub fn seed(self, seed: u64) -> Self {
        Self { jitter: Jitter::seeded(seed), ..self }
    }

    /// What this policy makes of a failure: a pure function, with no clock and no randomness.
    ///
    /// The wait is the shortest that jitter can draw. A retry must still pass the checks that all
    /// layers share: a replayable body, a wait within the maximum, a key still retained, an attempt and a token to spare.
    ///
    /// ```
    /// use http::StatusCode;
    /// use surefoot::{Decision, Ending, Facts, Reason, RetryPolicyLayer, Safety};
    ///
    /// let facts = Facts::new(Safety::Write, Ending::Status(StatusCode::BAD_GATEWAY));
    /// assert_eq!(RetryPolicyLayer::client().decide(&facts), Decision::Stop(Reason::MayHaveBeenApplied));
    /// ```
    #[must_use]
    pub fn decide(&self, facts: &Facts<'_>) -> Decision {
        let reason = match table::classify(facts, self.patient, || self.custom_rules.iter().any(|rule| rule(facts))) {
            Ok(reason) => reason,
            Err(reason) => return Decision::Stop(reason),
        };
        // Any response can carry a hint, and none may be cut short.
        let hint = facts.wait_hint.unwrap_or_default();
        let wait = self.half_backoff(facts).duration().max(hint);
        match facts.time_left {
            _ if !self.patient && !hint.is_zero() => Decision::Stop(Reason::WaitRequested),
            Some(left) if left <= wait => Decision::Stop(Reason::NoTimeLeft),
            _ => Decision::Retry { wait, reason },
        }
    }

    /// Takes over the requests that `earlier` declared writes: forgetting one could repeat an effect.
    pub(crate) fn with_writes_of(mut self, earlier: Self) -> Self {
        self.declarations.extend(earlier.declarations.into_iter().filter(|(safety, _)| *safety == Safety::Write));
        self
    }

    fn half_backoff(&self, facts: &Facts<'_>) -> Nanos {
        if facts.has_other_node {
            return Nanos::ZERO;
        }
        Nanos(self.first_backoff.0.saturating_mul(1 << facts.retries.min(63))).min(self.max_backoff).part(2)
    }
}

impl Default for RetryPolicyLayer {
    fn default() -> Self {
        Self::client()
    }
}

impl<S: HttpService + Clone + Send + 'static> Layer<S> for RetryPolicyLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_inner(self.clone(), inner)
    }
}

impl Rule for RetryPolicyLayer {
    fn limits(&self) -> Limits {
        Limits {
            retry_time: self.max_retry_time,
            replay_cap: self.replay_cap,
            ..Limits::with_default_budget(&self.budget)
        }
    }

    fn reads_requests(&self) -> bool {
        !(self.declarations.is_empty() && self.rejections.is_empty())
    }

    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error> {
        let matching = self.declarations.iter().filter(|(_, requests)| requests.contains(entry.request));
        let declared = matching.map(|&(safety, _)| safety).max();
        let scope = entry.scope();
        scope.declared = scope.declared.max(declared);
        for status in &self.rejections {
            let rejections = &mut scope.rare_mut().rejections;
            if !rejections.contains(status) {
                rejections.push(*status);
            }
        }
        Ok(())
    }

    fn plan(&self, facts: &Facts<'_>, _: &State, _: Position) -> Option<Result<Plan, Reason>> {
        Some(match self.decide(facts) {
            Decision::Retry { wait, reason } => {
                Ok(Plan::Retry { wait: wait.into(), jitter: self.jitter.up_to(self.half_backoff(facts)), reason })
            }
            other => Err(other.reason()),
        })
    }
}

impl fmt::Debug for RetryPolicyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryPolicyLayer")
            .field("preset", &if self.patient { "client" } else { "gateway" })
            .field("backoff", &(self.first_backoff.duration()..=self.max_backoff.duration()))
            .finish_non_exhaustive()
    }
}
