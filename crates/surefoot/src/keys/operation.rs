use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::age::Age;
use super::progress::Progress;
use super::value::Value;
use super::{Fingerprint, Provider, Recovery, Retention, value};
use crate::body::Recording;
use crate::{Body, Error, Outcome};

/// One write, across calls, dropped futures and restarts.
///
/// It keeps apart the five things that recovery needs: the [outcome](Self::outcome), the
/// [wait](Self::wait) that the upstream asked for, the [key](Self::key), a
/// [fingerprint](Self::fingerprint) of the parameters, and the key's [retention](Self::retention).
/// Clones share their state, and the layers keep it up to date.
///
/// With the `serde` feature it can be stored, with no body and no credentials. What is stored cannot
/// know of later sends, so a loaded operation always counts as possibly applied. Overlapping calls
/// of one operation never both send it unprotected, but two loaded copies know nothing of each other,
/// even in one process: load one at a time.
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
    /// Whether Surefoot made the key up, so that nothing but this operation can have used it.
    pub(super) is_generated: bool,
    pub(super) fingerprint: Fingerprint,
    pub(super) progress: Mutex<Progress>,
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
    /// The write was begun with another provider, which alone knows its key.
    #[error("this write was begun with the provider {0:?}; resume it, and key its client, with that one")]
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
    /// Any stack with a Surefoot layer then keeps the operation up to date. Leave the request's
    /// method, target and body as they are from here on.
    ///
    /// # Errors
    ///
    /// If the body cannot be read twice, or the request's own key is empty or too long.
    pub async fn begin(provider: &Provider, request: &mut Request<Body>) -> Result<Self, OperationError> {
        let fingerprint = fingerprint(request).await?;
        let key =
            provider.header_for(request.method()).map(|header| value::ensure(provider, header, request.headers_mut()));
        let key = key.transpose().map_err(OperationError::InvalidKey)?;
        let is_generated = key.as_ref().is_some_and(Value::is_generated);
        let age = Age::zero(provider.now(), Instant::now());
        let operation =
            Self::new(provider, key.as_ref().map(|key| key.header(provider)), is_generated, fingerprint, age);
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
        provider.must_be(&self.0.provider)?;
        if fingerprint(request).await? != self.0.fingerprint {
            return Err(OperationError::ParametersDiffer);
        }
        match (&self.0.key, provider.header_for(request.method())) {
            (Some(key), Some(header)) => {
                value::restore(provider, header, key, request.headers_mut()).map_err(OperationError::InvalidKey)?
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
        self.0.progress.lock().observe(provider)
    }

    /// Whether the key will be retained when a request arrives that is sent after that wait.
    #[must_use]
    pub fn retention(&self, provider: &Provider) -> Retention {
        let mut progress = self.0.progress.lock();
        let wait = progress.observe(provider);
        let is_keyed_there = self.0.key.is_some() && provider.must_be(&self.0.provider).is_ok();
        if is_keyed_there { progress.age.retention(provider, wait) } else { Retention::Unknown }
    }

    /// What resuming it now would do first.
    #[must_use]
    pub fn recovery(&self, provider: &Provider) -> Recovery {
        Recovery::decide(self.outcome(), self.wait(provider), self.retention(provider), false)
    }

    pub(super) fn new(
        provider: &Provider,
        key: Option<HeaderValue>,
        is_generated: bool,
        fingerprint: Fingerprint,
        age: Age,
    ) -> Self {
        let progress = Mutex::new(Progress::new(Outcome::NotProcessed, age));
        Self(Arc::new(Shared { provider: provider.0.name.clone(), key, is_generated, fingerprint, progress }))
    }
}

async fn fingerprint(request: &Request<Body>) -> Result<Fingerprint, OperationError> {
    let copy = Recording::of_repeatable(request.body()).and_then(|recording| recording.rewind().ok());
    let copy = copy.ok_or(OperationError::BodyNotRepeatable)?;
    Fingerprint::of(request.method(), request.uri(), copy).await.map_err(OperationError::Body)
}
