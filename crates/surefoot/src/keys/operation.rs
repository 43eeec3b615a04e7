use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderValue, Request};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::age::Age;
use super::{Fingerprint, Provider, Recovery, Retention, value};
use crate::body::Recording;
use crate::nanos::Nanos;
use crate::{Body, Error, Outcome};

/// One write, across calls, dropped futures and restarts.
///
/// It keeps apart the five things that recovery needs: the [outcome](Self::outcome), the
/// [wait](Self::wait) that the upstream asked for, the [key](Self::key), a
/// [fingerprint](Self::fingerprint) of the parameters, and the key's [retention](Self::retention).
/// Clones share their state, and the layers keep it up to date.
///
/// With the `serde` feature it can be stored, with no body and no credentials. What is stored cannot
/// know of later sends, so a loaded operation always counts as possibly applied. Let one process
/// work on an operation at a time.
///
/// ```
/// # use surefoot::{Body, Client, Operation, Provider};
/// # async fn pay(client: Client) -> Result<(), Box<dyn std::error::Error>> {
/// let charge = || http::Request::post("https://api.stripe.com/v1/charges").body(Body::from("amount=500"));
/// let mut request = charge()?;
/// let operation = Operation::begin(&Provider::stripe_v1(), &mut request).await?;
/// // Store `operation` here, before anything is sent.
/// if client.send(request).await.is_err() {
///     let mut again = charge()?;
///     operation.resume(&Provider::stripe_v1(), &mut again).await?;
///     client.send(again).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Operation(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) provider: String,
    pub(super) key: Option<HeaderValue>,
    pub(super) fingerprint: Fingerprint,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Debug)]
pub(super) struct Progress {
    pub(super) outcome: Outcome,
    pub(super) age: Age,
    pub(super) wait: Option<Wait>,
    /// Since when nothing can have been sent. `None` while a call is running.
    pub(super) quiet_since: Option<Instant>,
    /// How many calls have taken it up. Only the latest may lower the doubt.
    pub(super) calls: u64,
    pub(super) risk_accepted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) until: Instant,
    pub(super) until_wall: SystemTime,
    /// Whether it was stored, for a time that only the wall clock can tell.
    pub(super) was_stored: bool,
}

/// The request extension by which the layers find the operation.
#[derive(Clone)]
pub(super) struct Attached(pub(super) Operation, pub(super) Provider);

/// Why a request cannot begin or resume an [`Operation`]. Nothing was sent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperationError {
    /// The method, target or body is not the operation's.
    #[error(
        "this request differs from the operation's in method, target or body; resume with the original, or settle that one and begin a new operation"
    )]
    ParametersDiffer,
    /// The operation was begun with another provider, which alone knows its key.
    #[error("the operation was begun with the provider {0:?}, and only that one knows its key")]
    ProviderDiffers(String),
    /// The request has a key of its own that cannot be used.
    #[error("the request's idempotency key cannot be used: {0}")]
    InvalidKey(&'static str),
    /// The body is a stream that can be read only once.
    #[error("taking a fingerprint would use up this body; use Body::from or Body::reopenable")]
    BodyNotRepeatable,
    /// Reading the body failed.
    #[error("the body failed while its fingerprint was taken")]
    Body(#[source] Error),
}

impl Operation {
    /// Makes `request` a new operation: gives it a key, or keeps its own, and takes its fingerprint.
    /// Any stack with a Surefoot layer then keeps the operation up to date.
    ///
    /// # Errors
    ///
    /// If the body cannot be read twice, or the request's own key is empty or too long.
    pub async fn begin(provider: &Provider, request: &mut Request<Body>) -> Result<Self, OperationError> {
        let fingerprint = fingerprint(request).await?;
        let key =
            provider.header_for(request.method()).map(|header| value::ensure(provider, header, request.headers_mut()));
        let key = key.transpose().map_err(OperationError::InvalidKey)?.map(|(key, _)| key);
        let operation = Self::new(provider, key, fingerprint, Age::zero(provider, Instant::now()));
        request.extensions_mut().insert(Attached(operation.clone(), provider.clone()));
        Ok(operation)
    }

    /// Makes `request` a further try of this operation, under its key.
    ///
    /// When it is sent, the layers wait as the upstream directed, then replay it if the key is
    /// retained, or else [reconcile](crate::ReconcileLayer). If neither rules out a second effect,
    /// the call fails unsent with [`ErrorKind::DuplicateRisk`](crate::ErrorKind::DuplicateRisk).
    ///
    /// # Errors
    ///
    /// If the request's parameters or key, or the provider, are not the operation's.
    pub async fn resume(&self, provider: &Provider, request: &mut Request<Body>) -> Result<(), OperationError> {
        if provider.0.name != self.0.provider {
            return Err(OperationError::ProviderDiffers(self.0.provider.clone()));
        }
        if fingerprint(request).await? != self.0.fingerprint {
            return Err(OperationError::ParametersDiffer);
        }
        match (&self.0.key, provider.header_for(request.method())) {
            (Some(key), Some(header)) => {
                value::restore(header, key, request.headers_mut()).map_err(OperationError::InvalidKey)?
            }
            (Some(_), None) => {
                return Err(OperationError::InvalidKey("the provider no longer takes one on this method"));
            }
            (None, _) => {}
        }
        request.extensions_mut().insert(Attached(self.clone(), provider.clone()));
        Ok(())
    }

    /// Lets the next call send this operation although **it may then be applied twice**. That call's
    /// report says [`has_duplicate_risk`](crate::Report::has_duplicate_risk) if it came to that.
    /// The consent is for one call, and is not stored.
    pub fn accept_duplicate_risk(&self) {
        self.0.progress.lock().risk_accepted = true;
    }

    /// What is known about its effect. It is uncertain while a call is running.
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        self.0.progress.lock().outcome
    }

    /// The key as it is sent, if the provider takes one.
    #[must_use]
    pub fn key(&self) -> Option<&HeaderValue> {
        self.0.key.as_ref()
    }

    /// The hash of its method, target and body.
    #[must_use]
    pub fn fingerprint(&self) -> Fingerprint {
        self.0.fingerprint
    }

    /// What is left of the wait that the upstream asked for.
    #[must_use]
    pub fn wait(&self, provider: &Provider) -> Duration {
        self.0.progress.lock().wait_left(provider)
    }

    /// Whether the key will be retained when a request arrives that is sent after that wait.
    #[must_use]
    pub fn retention(&self, provider: &Provider) -> Retention {
        let mut progress = self.0.progress.lock();
        progress.age = progress.age.observed(provider);
        let retention = progress.age.retention(provider, progress.wait_left(provider));
        if self.0.key.is_some() { retention } else { Retention::Unknown }
    }

    /// What resuming it now would do first.
    #[must_use]
    pub fn recovery(&self, provider: &Provider) -> Recovery {
        Recovery::decide(self.outcome(), self.wait(provider), self.retention(provider), false)
    }

    pub(super) fn new(provider: &Provider, key: Option<HeaderValue>, fingerprint: Fingerprint, age: Age) -> Self {
        let progress = Progress::new(Outcome::NotProcessed, age, None);
        Self(Arc::new(Shared { provider: provider.0.name.clone(), key, fingerprint, progress: Mutex::new(progress) }))
    }
}

impl Progress {
    pub(super) fn new(outcome: Outcome, age: Age, wait: Option<Wait>) -> Self {
        Self { outcome, age, wait, quiet_since: Some(Instant::now()), calls: 0, risk_accepted: false }
    }

    pub(super) fn wait_left(&self, provider: &Provider) -> Duration {
        let Some(wait) = self.wait else { return Duration::ZERO };
        let left = wait.until.saturating_duration_since(Instant::now());
        if wait.was_stored {
            left.min(wait.until_wall.duration_since(provider.now()).unwrap_or_default())
        } else {
            left
        }
    }
}

impl Wait {
    pub(super) fn of(length: Nanos, provider: &Provider) -> Option<Self> {
        let now = Instant::now();
        let until = length.after(now);
        let until_wall = provider.now().checked_add(until - now)?;
        (length > Nanos::ZERO).then_some(Self { until, until_wall, was_stored: false })
    }
}

async fn fingerprint(request: &Request<Body>) -> Result<Fingerprint, OperationError> {
    let copy = Recording::of_repeatable(request.body()).and_then(|recording| recording.rewind().ok());
    let copy = copy.ok_or(OperationError::BodyNotRepeatable)?;
    Fingerprint::of(request.method(), request.uri(), copy).await.map_err(OperationError::Body)
}
