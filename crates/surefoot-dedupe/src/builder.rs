use std::{fmt, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, request::Parts};
use surefoot::ConfigError;

use crate::{DedupeLayer, MemoryStore, Resolution, store::Store};

const MILLISECOND: Duration = Duration::from_millis(1);
/// Far above any real setting, and far below what overflows a store's clock.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

type ScopeFn = dyn Fn(&Parts) -> Option<Vec<u8>> + Send + Sync;
type KeyFn = dyn Fn(&Parts, &[u8]) -> Option<String> + Send + Sync;
pub(crate) type ResolveFn = dyn Fn(Request<Bytes>) -> BoxFuture<'static, Resolution> + Send + Sync;

pub(crate) struct Settings {
    pub(crate) retention: Duration,
    pub(crate) scope: Box<ScopeFn>,
    pub(crate) namespace: String,
    pub(crate) store: Box<dyn Store>,
    #[cfg(feature = "postgres")]
    pub(crate) transactions: Option<sqlx::PgPool>,
    pub(crate) keys_required: bool,
    pub(crate) key_from: Option<Box<KeyFn>>,
    pub(crate) resolve: Option<Box<ResolveFn>>,
    pub(crate) wait: Duration,
    pub(crate) lease: Duration,
    pub(crate) store_timeout: Duration,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_response_bytes: usize,
}

impl Settings {
    pub(crate) fn is_transactional(&self) -> bool {
        #[cfg(feature = "postgres")]
        if self.transactions.is_some() {
            return true;
        }
        false
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("retention", &self.retention)
            .field("namespace", &self.namespace)
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}

/// Configures a [`DedupeLayer`]. Made by [`DedupeLayer::builder`].
#[derive(Debug)]
#[must_use]
pub struct DedupeBuilder(Settings);

impl DedupeBuilder {
    pub(crate) fn new(retention: Duration, scope: Box<ScopeFn>) -> Self {
        Self(Settings {
            retention,
            scope,
            namespace: String::new(),
            store: Box::new(MemoryStore::default()),
            #[cfg(feature = "postgres")]
            transactions: None,
            keys_required: true,
            key_from: None,
            resolve: None,
            wait: Duration::ZERO,
            lease: Duration::from_secs(10),
            store_timeout: Duration::from_secs(5),
            max_request_bytes: 2 << 20,
            max_response_bytes: 1 << 20,
        })
    }

    /// Keeps records in `store`. The default is a [`MemoryStore`], which a restart empties.
    pub fn store(mut self, store: impl Store) -> Self {
        self.0.store = Box::new(store);
        #[cfg(feature = "postgres")]
        self.0.transactions.take();
        self
    }

    /// Keeps records in `store`, and runs each write in a [`Transaction`](crate::Transaction)
    /// from `pool` that commits together with its record.
    ///
    /// This declares that **the handlers below have no effect outside that transaction**: a
    /// request that crashed, panicked or answered 5xx is run again when it is repeated.
    ///
    /// `pool` must reach the store's database and schema. It should not be the store's own pool,
    /// or running handlers can take the connections that their leases are renewed on.
    #[cfg(feature = "postgres")]
    pub fn transactional(self, store: crate::PostgresStore, pool: sqlx::PgPool) -> Self {
        let mut builder = self.store(store);
        builder.0.transactions = Some(pool);
        builder
    }

    /// Keeps this service's keys apart from those of other services that share the store.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// Lets a POST or PATCH without a key run unprotected. By default it gets 400.
    pub fn optional_keys(mut self) -> Self {
        self.0.keys_required = false;
        self
    }

    /// Takes the key from the request's head or body, such as an order number. Where the function
    /// returns `None`, the `Idempotency-Key` header applies as usual.
    pub fn key_from(mut self, key: impl Fn(&Parts, &[u8]) -> Option<String> + Send + Sync + 'static) -> Self {
        self.0.key_from = Some(Box::new(key));
        self
    }

    /// Asks `hook` what became of a request that a panic, an error or a crash interrupted.
    ///
    /// It runs when the request is repeated, on one replica at a time, and gets the repeat with
    /// its [`IdempotencyKey`](crate::IdempotencyKey) among the extensions. Without a hook such a
    /// key answers 500 until it expires.
    pub fn resolve_with<F>(mut self, hook: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Resolution> + Send + 'static,
    {
        self.0.resolve = Some(Box::new(move |request| Box::pin(hook(request))));
        self
    }

    /// Lets a duplicate wait up to `limit` for the first request's response before it gets 409.
    /// By default it does not wait.
    pub fn wait_for_first(mut self, limit: Duration) -> Self {
        self.0.wait = limit;
        self
    }

    /// How long after its last sign of life a request counts as crashed. The default is 10 s.
    ///
    /// Handlers may run for longer: a running request renews its lease three times in this period.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.0.lease = lease;
        self
    }

    /// How long one store operation may take before the store counts as down. The default is 5 s.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.0.store_timeout = timeout;
        self
    }

    /// The largest body of a keyed request, which is held in memory. Larger ones get 413. The
    /// default is 2 MiB.
    pub fn max_request_bytes(mut self, limit: usize) -> Self {
        self.0.max_request_bytes = limit;
        self
    }

    /// The largest response, headers and body together, that is stored. A larger one is delivered
    /// once, and repeats get a 500 that names its status. The default is 1 MiB.
    pub fn max_response_bytes(mut self, limit: usize) -> Self {
        self.0.max_response_bytes = limit;
        self
    }

    /// Makes the layer.
    ///
    /// # Errors
    ///
    /// If the retention, the lease or the store timeout is under a millisecond or over a century.
    pub fn build(self) -> Result<DedupeLayer, ConfigError> {
        for (setting, duration) in
            [("retention", self.0.retention), ("lease", self.0.lease), ("store_timeout", self.0.store_timeout)]
        {
            if !(MILLISECOND..=CENTURY).contains(&duration) {
                let message = format!("{setting} must be between 1 millisecond and 100 years, not {duration:?}");
                return Err(ConfigError::new(message));
            }
        }
        Ok(DedupeLayer::from_settings(self.0))
    }
}
