use std::time::Duration;

use tower_layer::Layer;

use crate::call::Limits;
use crate::config_error::require;
use crate::nanos::Nanos;
use crate::run::{Limit, Rule};
use crate::{ConfigError, Deadline};

/// Bounds a whole call: its attempts, the waits between them and the response's body.
///
/// Unlike a timeout, the deadline is known to the other layers wherever they sit, so they start no
/// attempt and no wait that cannot finish in time. Nested deadlines only tighten, and calls made by
/// the wrapped service (a handler's outbound calls) inherit it. A [`Deadline`] in a request's
/// extensions overrides it.
///
/// ```
/// # use std::time::Duration;
/// let deadline = surefoot::DeadlineLayer::new(Duration::from_secs(2))
///     .attempt_timeout(Duration::from_millis(800))?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DeadlineLayer {
    duration: Nanos,
    reserve: Option<Nanos>,
    attempt_timeout: Nanos,
    useful_attempt: Nanos,
    covers_body: bool,
}

impl DeadlineLayer {
    /// Gives each call this long. `Duration::MAX` means no limit.
    pub fn new(duration: Duration) -> Self {
        let duration = Nanos::from(duration);
        Self {
            duration,
            reserve: None,
            attempt_timeout: Nanos::NEVER,
            useful_attempt: duration.part(10).min(Nanos::millis(10)),
            covers_body: true,
        }
    }

    /// Stops the clock when the response's headers arrive: for event streams and downloads.
    pub fn headers_only(self) -> Self {
        Self { covers_body: false, ..self }
    }

    /// Gives up on an attempt whose response has not begun after this long. Off by default.
    ///
    /// # Errors
    ///
    /// If it is zero.
    pub fn attempt_timeout(self, timeout: Duration) -> Result<Self, ConfigError> {
        require!(!timeout.is_zero(), "an attempt timeout of zero would fail every attempt; leave it unset for none");
        Ok(Self { attempt_timeout: timeout.into(), ..self })
    }

    /// Keeps the last part of the deadline for the response path: retry layers' attempts, and calls
    /// that inherit the deadline, must end this much earlier.
    ///
    /// By default attempts may use all of it, and inheriting calls leave a twentieth, at most 100 ms.
    ///
    /// # Errors
    ///
    /// If that leaves no time for a useful attempt.
    pub fn reserve(self, reserve: Duration) -> Result<Self, ConfigError> {
        Self { reserve: Some(reserve.into()), ..self }.checked(None)
    }

    /// The least time in which an attempt can succeed. None starts with less left. The default is
    /// 10 ms, or a tenth of the deadline if that is less.
    ///
    /// # Errors
    ///
    /// If it does not fit in the deadline beside the reserve.
    pub fn useful_attempt(self, least: Duration) -> Result<Self, ConfigError> {
        Self { useful_attempt: least.into(), ..self }.checked(None)
    }

    /// Fills what this layer leaves unset from `earlier`.
    pub(crate) fn or(self, earlier: &Self) -> Self {
        let is_default = |layer: &Self| layer.useful_attempt == Self::new(layer.duration.duration()).useful_attempt;
        Self {
            reserve: self.reserve.or(earlier.reserve),
            attempt_timeout: if self.attempt_timeout == Nanos::NEVER {
                earlier.attempt_timeout
            } else {
                self.attempt_timeout
            },
            useful_attempt: if is_default(&self) && !is_default(earlier) {
                earlier.useful_attempt
            } else {
                self.useful_attempt
            },
            covers_body: self.covers_body && earlier.covers_body,
            ..self
        }
    }

    pub(crate) fn starting_now(&self) -> Deadline {
        let deadline = Deadline::after(self.duration.duration()).or_inherited();
        if self.covers_body { deadline } else { deadline.headers_only() }
    }

    /// Checks that an attempt fits beside the reserves.
    pub(crate) fn checked(self, fallback_reserve: Option<Duration>) -> Result<Self, ConfigError> {
        let reserved = self.reserve.unwrap_or_default() + fallback_reserve.unwrap_or_default().into();
        require!(
            reserved + self.useful_attempt < self.duration,
            "a deadline of {:?} leaves no time for an attempt: {:?} is reserved and a useful attempt takes {:?}; \
             lengthen the deadline or reserve less",
            self.duration.duration(),
            reserved.duration(),
            self.useful_attempt.duration(),
        );
        Ok(self)
    }
}

impl From<Duration> for DeadlineLayer {
    fn from(duration: Duration) -> Self {
        Self::new(duration)
    }
}

impl<S: 'static> Layer<S> for DeadlineLayer {
    type Service = Limit<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Limit::new(self.clone(), inner)
    }
}

impl Rule for DeadlineLayer {
    fn limits(&self) -> Limits {
        Limits {
            deadline: self.duration,
            body_deadline: if self.covers_body { self.duration } else { Nanos::NEVER },
            covers_body: self.covers_body,
            reserve: self.reserve,
            attempt_timeout: self.attempt_timeout,
            useful_attempt: self.useful_attempt,
            ..Limits::default()
        }
    }

    fn reads_requests(&self) -> bool {
        false
    }
}
