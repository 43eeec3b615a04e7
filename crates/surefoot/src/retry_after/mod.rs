//! Retries when the upstream says when.

mod cool_down;
mod hint;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use tower_layer::Layer;

use self::cool_down::CoolDown;
pub(crate) use self::cool_down::Cooling;
pub(crate) use self::hint::{decimal, forbids_retry, wait_hint};
use crate::call::{Entry, Limits, Position, State};
use crate::jitter::Jitter;
use crate::nanos::Nanos;
use crate::resend::Plan;
use crate::run::{Resend, Rule};
use crate::{Ending, Error, Facts, HttpService, Reason, RetryBudget};

pub(crate) const DEFAULT_MAX_WAIT: Nanos = Nanos::millis(30_000);

/// Retries a 429 or 503 after the wait that it asks for.
///
/// The wait is honoured in full or not begun: if it does not fit the deadline or the
/// [maximum](Self::max_wait), the caller gets the response at once, and
/// [`Report::retry_at`](crate::Report::retry_at) says when to try again. Jitter adds up to a tenth.
///
/// A hint says when, not whether a repeat is safe. A write is retried only if it is
/// [declared safe](crate::RetryPolicyLayer::declare), has a [key](crate::IdempotencyKeyLayer), or
/// the status is [declared a rejection](crate::RetryPolicyLayer::rejects_unprocessed_with).
///
/// ```
/// // One 429 holds back every call to the same host.
/// let retry_after = surefoot::RetryAfterLayer::default().cool_down(|request| request.uri.authority().cloned());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RetryAfterLayer {
    max_wait: Nanos,
    cool_down: Option<Arc<CoolDown>>,
    jitter: Jitter,
    budget: RetryBudget,
}

impl RetryAfterLayer {
    /// The longest requested wait that any layer of the stack takes. The default is 30 s.
    pub fn max_wait(self, max: Duration) -> Self {
        // An endless wait is too long under any maximum.
        Self { max_wait: Nanos::from(max).min(Nanos(u64::MAX - 1)), ..self }
    }

    /// Shares each wait with every call for which `scope` gives the same value, such as a host or a
    /// tenant. They are held until it is over and released spread out. One that cannot wait that
    /// long fails at once, not processed.
    ///
    /// A wait is shared for at most an hour, and for at most 10,000 scopes at a time.
    pub fn cool_down<K: Hash>(self, scope: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        Self { cool_down: Some(Arc::new(CoolDown::new(scope))), ..self }
    }

    /// Makes the jitter repeatable, for tests.
    pub fn seed(self, seed: u64) -> Self {
        Self { jitter: Jitter::seeded(seed), ..self }
    }
}

impl Default for RetryAfterLayer {
    fn default() -> Self {
        Self { max_wait: DEFAULT_MAX_WAIT, cool_down: None, jitter: Jitter::default(), budget: RetryBudget::default() }
    }
}

impl<S: HttpService + Clone + Send + 'static> Layer<S> for RetryAfterLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_inner(self.clone(), inner)
    }
}

impl Rule for RetryAfterLayer {
    fn limits(&self) -> Limits {
        Limits { longest_wait: self.max_wait, ..Limits::with_default_budget(&self.budget) }
    }

    fn reads_requests(&self) -> bool {
        self.cool_down.is_some()
    }

    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error> {
        if let Some(shared) = &self.cool_down {
            let cooling = Cooling::new(shared, entry.request, &self.jitter);
            entry.scope().rare_mut().cooling = Some(cooling);
        }
        Ok(())
    }

    fn plan(&self, facts: &Facts<'_>, _: &State, _: Position) -> Option<Result<Plan, Reason>> {
        let wait = Nanos::from(facts.wait_hint.filter(|_| facts.ending.is_throttling())?);
        // gRPC's pushback is exact.
        let jitter = if matches!(facts.ending, Ending::Grpc(_)) { Nanos::ZERO } else { wait.part(10) };
        Some(match facts.grounds() {
            None => Err(Reason::MayHaveBeenApplied),
            Some(_) => Ok(Plan::Retry { wait, jitter: self.jitter.up_to(jitter), reason: Reason::WaitHonoured }),
        })
    }
}
