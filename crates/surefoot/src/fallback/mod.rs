//! Moves a failed call to another service.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Request, Response};
use parking_lot::Mutex;
use tower_layer::Layer;

use crate::call::{Position, State};
use crate::config_error::require;
use crate::http_service::{BoxedService, boxed};
use crate::resend::Plan;
use crate::run::{Resend, Rule};
use crate::{Body, ConfigError, Facts, HttpBody, HttpService, Reason, Safety};

/// `X-Capability-Degraded`, which is `true` on every response that a fallback gave.
pub const DEGRADED: HeaderName = HeaderName::from_static("x-capability-degraded");

const LONGEST_RESERVE: Duration = Duration::from_secs(86_400);

/// Sends the same request to another service after an error, a timeout or a 5xx.
///
/// It does so once, and the switch is final. The response carries [`DEGRADED`]. A write falls back
/// only if it provably was not processed. To chain fallbacks, stack this layer again; the innermost
/// is tried first.
///
/// ```
/// # use std::time::Duration;
/// let cached = surefoot::FallbackLayer::from_fn(|_request| async { http::Response::new(String::from("[]")) })
///     .reads_only()
///     .reserve(Duration::from_millis(50))?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct FallbackLayer {
    backup: Arc<Mutex<BoxedService>>,
    rule: FallbackRule,
}

#[derive(Clone, Copy, Debug, Default)]
struct FallbackRule {
    reserve_millis: u32,
    takes_writes: Writes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Writes {
    None,
    #[default]
    Unprocessed,
    Uncertain,
}

impl FallbackLayer {
    /// Falls back to any Tower service: an axum `Router`, a [`Client`](crate::Client), or a
    /// transport that an [`OriginLayer`](crate::OriginLayer) points at another upstream.
    pub fn new(backup: impl HttpService + Clone + Send + 'static) -> Self {
        Self { backup: Arc::new(Mutex::new(boxed(backup))), rule: FallbackRule::default() }
    }

    /// Falls back to a function that always has an answer. If that answer is canned, add
    /// [`reads_only`](Self::reads_only).
    ///
    /// To use shared state, clone it into the future:
    ///
    /// ```
    /// let cache = std::sync::Arc::new(String::from("[]"));
    /// let cached = surefoot::FallbackLayer::from_fn(move |_| {
    ///     let cache = cache.clone();
    ///     async move { http::Response::new(cache.to_string()) }
    /// });
    /// ```
    pub fn from_fn<F, B>(answer: impl Fn(Request<Body>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Response<B>> + Send + 'static,
        B: HttpBody,
    {
        use futures_util::FutureExt;
        Self::new(tower::service_fn(move |request| answer(request).map(Ok::<_, Infallible>)))
    }

    /// Cuts the primary off this long before the deadline, so that a hung primary leaves the
    /// fallback time. A write that could not then fall back keeps the whole deadline.
    ///
    /// # Errors
    ///
    /// If it is more than a day.
    pub fn reserve(mut self, reserve: Duration) -> Result<Self, ConfigError> {
        require!(reserve <= LONGEST_RESERVE, "a fallback can reserve at most a day, not {reserve:?}");
        self.rule.reserve_millis = reserve.as_nanos().div_ceil(1_000_000) as u32;
        Ok(self)
    }

    /// Also sends writes that the primary may have applied. **Both services may then apply them**,
    /// which [`Report::has_duplicate_risk`](crate::Report::has_duplicate_risk) reports.
    pub fn accept_duplicate_risk(mut self) -> Self {
        self.rule.takes_writes = Writes::Uncertain;
        self
    }

    /// Takes no writes, not even those that were not processed. Use it for a cache or a canned
    /// answer, which would report a write as done without doing it.
    pub fn reads_only(mut self) -> Self {
        self.rule.takes_writes = Writes::None;
        self
    }

    pub(crate) fn reserved(&self) -> Duration {
        Duration::from_millis(self.rule.reserve_millis.into())
    }
}

impl<S: 'static> Layer<S> for FallbackLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_fallback(self.rule, inner, self.backup.lock().clone())
    }
}

impl Rule for FallbackRule {
    fn reads_requests(&self) -> bool {
        false
    }

    fn descent(&self) -> Position {
        let mut descent = Position::default();
        (descent.for_reads.count, descent.for_reads.reserve_millis) = (1, self.reserve_millis);
        if self.takes_writes == Writes::Uncertain {
            descent.for_writes = descent.for_reads;
        }
        if self.takes_writes != Writes::None {
            descent.for_unprocessed_writes = 1;
        }
        descent
    }

    fn plan(&self, facts: &Facts<'_>, _: &State, at: Position) -> Option<Result<Plan, Reason>> {
        let from = at.before(self.descent());
        let plan = Plan::FallBack { from, takes_uncertain_writes: self.takes_writes == Writes::Uncertain };
        let is_taken = facts.safety == Safety::Read || self.takes_writes != Writes::None;
        (is_taken && facts.ending.is_outage()).then(|| facts.hopeless().map_or(Ok(plan), Err))
    }
}

impl fmt::Debug for FallbackLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackLayer").field("rule", &self.rule).finish_non_exhaustive()
    }
}
