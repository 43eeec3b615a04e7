//! Idempotency keys: which operation a request is, and for how long the upstream remembers.

mod age;
mod fingerprint;
mod key;
mod operation;
mod profiles;
mod progress;
mod provider;
mod recovery;
mod reply;
mod sign;
#[cfg(feature = "serde")]
mod stored;
mod turn;
mod value;
mod wall_clock;

use futures_util::future::BoxFuture;
use tower_layer::Layer;

pub use self::fingerprint::Fingerprint;
pub(crate) use self::key::{Key, prepare_for_lookup, take_up_operation};
pub use self::operation::{Operation, OperationError};
pub use self::provider::Provider;
pub use self::recovery::{Recovery, Retention};
pub(crate) use self::reply::stop_on_mismatch;
pub use self::sign::Sign;
use crate::call::Entry;
use crate::http_service::Answer;
use crate::resend::Resending;
use crate::run::{Resend, Rule};
use crate::{Error, ErrorKind, HttpService, Phase};

/// Gives each write one random key, or keeps the caller's, the same on every attempt.
///
/// While the [`Provider`] retains that key, the retry layers may send the write again after a lost
/// reply. This layer itself sends nothing twice. A fallback is never protected by the key.
///
/// A key's age is counted from the start of the call. To use one key across calls, make the write an
/// [`Operation`]; a failed call's [report](crate::Report::operation) offers one too.
///
/// ```
/// let keys = surefoot::IdempotencyKeyLayer::new(surefoot::Provider::stripe_v1());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct IdempotencyKeyLayer {
    provider: Provider,
}

impl IdempotencyKeyLayer {
    /// Keys the writes to an upstream that behaves as `provider` says.
    pub fn new(provider: Provider) -> Self {
        Self { provider }
    }

    #[inline]
    fn put_key(&self, entry: &mut Entry<'_>) -> Result<(), OperationError> {
        let known = entry.state.scope(*entry.at).key();
        // One provider's retention says nothing of what another upstream remembers.
        known.map_or(Ok(()), |key| self.provider.must_be(&key.provider.0.name))?;
        let Some(header) = self.provider.header_for(&entry.request.method) else { return Ok(()) };
        // The layers below must replay the request with its key.
        *entry.replay = None;
        let headers = &mut entry.request.headers;
        match known.map(Key::value) {
            Some(Some(known)) => value::restore(&self.provider, header, &known, headers),
            Some(None) => Ok(()),
            None => value::ensure(&self.provider, header, headers).map(|value| {
                let now = entry.now().after(entry.state.start);
                entry.scope().key = Some(Key::new(&self.provider, value, now));
            }),
        }
        .map_err(OperationError::InvalidKey)
    }
}

impl<S: HttpService + Clone + Send + 'static> Layer<S> for IdempotencyKeyLayer {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        Resend::to_inner(self.clone(), inner)
    }
}

impl Rule for IdempotencyKeyLayer {
    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error> {
        self.put_key(entry).map_err(|why| Error::new(ErrorKind::InvalidRequest, Phase::Queue, why))
    }

    fn examine<'a>(&'a self, call: &'a Resending, answer: &'a mut Answer) -> Option<BoxFuture<'a, ()>> {
        let (record, at) = (call.record(), call.at);
        let has_operation = record.lock().scope(at).key()?.operation().is_some();
        Some(Box::pin(async move {
            stop_on_mismatch(call, answer).await;
            // Hashing is left until now, so that a write which succeeds never pays for it.
            if !has_operation
                && call.replay.body.is_in_memory()
                && let Ok(request) = call.replay.body.rewind().and_then(|body| call.replay.request(body))
                && let (head, body) = request.into_parts()
                && let Some(Ok(fingerprint)) = call.in_time(Fingerprint::of(&head.method, &head.uri, body)).await
                && let Some(key) = record.lock().scope_mut(at).key_mut().filter(|key| key.operation().is_none())
            {
                key.become_operation(fingerprint);
            }
        }))
    }
}
