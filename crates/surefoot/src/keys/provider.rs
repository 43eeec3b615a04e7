use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderName, Method};

use super::wall_clock::WallClock;
use super::{OperationError, Sign};
use crate::ConfigError;
use crate::config_error::require;

/// The length of a generated key, a hyphenated UUID.
const GENERATED_LENGTH: usize = 36;

/// How one upstream treats idempotency keys.
///
/// A key protects a write only while the upstream retains it, so until the retention is known
/// (shipped with the profile or [stated](Self::retention)) a key unlocks no retry.
///
/// ```
/// # use std::time::Duration;
/// use http::{HeaderName, StatusCode};
/// use surefoot::{Provider, Sign};
///
/// let ledger = Provider::new("ledger", HeaderName::from_static("x-request-key"))
///     .retention(Duration::from_secs(30 * 60))
///     .still_running(Sign::status(StatusCode::CONFLICT));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Provider(pub(super) Arc<Profile>);

#[derive(Clone, Debug)]
pub(super) struct Profile {
    pub(super) name: String,
    pub(super) header: Option<HeaderName>,
    pub(super) quoted: bool,
    pub(super) max_length: usize,
    pub(super) methods: Vec<Method>,
    pub(super) retention: Option<Duration>,
    pub(super) margin: Option<Duration>,
    pub(super) still_running: Vec<Sign>,
    pub(super) parameters_differ: Vec<Sign>,
    pub(super) replayed: Option<HeaderName>,
    pub(super) stores_errors: bool,
    pub(super) should_retry: Option<HeaderName>,
    pub(super) retries_only_when_told: bool,
    pub(super) clock: WallClock,
}

impl Provider {
    /// A provider that takes a bare key of up to 255 characters in `header`, on POST and PATCH.
    /// `name` is stored in each [`Operation`](crate::Operation), so keep it stable.
    pub fn new(name: &str, header: HeaderName) -> Self {
        Self::keyless(name).with(|profile| profile.header = Some(header))
    }

    /// An upstream that has no keys. Its [`Operation`](crate::Operation)s are recovered by
    /// [reconciliation](crate::ReconcileLayer) alone.
    pub fn keyless(name: &str) -> Self {
        Self(Arc::new(Profile {
            name: name.to_owned(),
            header: None,
            quoted: false,
            max_length: 255,
            methods: vec![Method::POST, Method::PATCH],
            retention: None,
            margin: None,
            still_running: Vec::new(),
            parameters_differ: Vec::new(),
            replayed: None,
            stores_errors: false,
            should_retry: None,
            retries_only_when_told: false,
            clock: WallClock::default(),
        }))
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Profile)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sends the key as a quoted string.
    pub fn quoted(self) -> Self {
        self.with(|profile| profile.quoted = true)
    }

    /// The longest key that the upstream takes. A request with a longer one is refused unsent.
    ///
    /// # Errors
    ///
    /// If it is below 36, the length of a generated key.
    pub fn max_length(self, length: usize) -> Result<Self, ConfigError> {
        require!(
            length >= GENERATED_LENGTH,
            "generated keys have {GENERATED_LENGTH} characters, so a limit of {length} is too short"
        );
        Ok(self.with(|profile| profile.max_length = length))
    }

    /// The methods on which the upstream honours a key. Other writes get none.
    pub fn methods(self, methods: impl IntoIterator<Item = Method>) -> Self {
        self.with(|profile| profile.methods = methods.into_iter().collect())
    }

    /// The least time for which the upstream retains a key.
    pub fn retention(self, retention: Duration) -> Self {
        self.with(|profile| profile.retention = Some(retention))
    }

    /// How long before the end of its retention a key stops being trusted. It covers a request's
    /// time in transit, and a wall clock that was set back by less than this while an operation was
    /// stored. The default is a tenth of the retention.
    pub fn margin(self, margin: Duration) -> Self {
        self.with(|profile| profile.margin = Some(margin))
    }

    /// A response which says that the key's first request has not finished. It is retried.
    pub fn still_running(self, sign: Sign) -> Self {
        self.with(|profile| profile.still_running.push(sign))
    }

    /// A response which says that the key was first used with other parameters.
    pub fn parameters_differ(self, sign: Sign) -> Self {
        self.with(|profile| profile.parameters_differ.push(sign))
    }

    /// The header that is `true` on a stored response.
    pub fn replayed_header(self, header: HeaderName) -> Self {
        self.with(|profile| profile.replayed = Some(header))
    }

    /// Says that the upstream stores a 500 as the key's result, so that no rule should retry one.
    pub fn stores_errors(self) -> Self {
        self.with(|profile| profile.stores_errors = true)
    }

    /// A header whose `true` or `false` overrides the decision by status.
    pub fn should_retry_header(self, header: HeaderName) -> Self {
        self.with(|profile| profile.should_retry = Some(header))
    }

    /// Retries no error response unless that header is `true`.
    pub fn retries_only_when_told(self) -> Self {
        self.with(|profile| profile.retries_only_when_told = true)
    }

    /// Replaces the wall clock on which a key's age is measured, for tests.
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.with(|profile| profile.clock = WallClock(Some(Arc::new(now))))
    }

    /// Checks that this is the provider at which a write was given its key.
    pub(super) fn must_be(&self, name: &str) -> Result<(), OperationError> {
        if self.0.name == name { Ok(()) } else { Err(OperationError::ProviderDiffers(name.to_owned())) }
    }

    #[inline]
    pub(super) fn now(&self) -> SystemTime {
        self.0.clock.now()
    }

    pub(super) fn safety_margin(&self) -> Duration {
        self.0.margin.unwrap_or_else(|| self.0.retention.unwrap_or_default() / 10)
    }

    /// The header that carries this method's key, if the upstream honours one.
    #[inline]
    pub(super) fn header_for(&self, method: &Method) -> Option<&HeaderName> {
        self.0.header.as_ref().filter(|_| self.0.methods.contains(method))
    }
}
