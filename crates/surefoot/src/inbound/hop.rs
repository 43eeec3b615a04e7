use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

tokio::task_local! {
    static CURRENT: Option<Arc<Hop>>;
}

/// What a request that we serve shares with the calls made on its behalf, so that each retry has
/// one owner.
pub(crate) struct Hop {
    is_retry: bool,
    retried: AtomicBool,
}

impl Hop {
    pub(super) fn new(is_retry: bool) -> Self {
        Self { is_retry, retried: AtomicBool::new(false) }
    }

    #[inline]
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_get().ok().flatten()
    }

    pub(crate) fn scope<F: Future>(hop: Option<Arc<Self>>, future: F) -> Scoped<F> {
        CURRENT.scope(hop, future)
    }

    pub(super) fn sync_scope<T>(hop: Arc<Self>, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(Some(hop), work)
    }

    /// Whether the caller is already retrying, so that we must not.
    pub(crate) fn is_retry(&self) -> bool {
        self.is_retry
    }

    /// Notes that a call has failed in spite of retries, so that the caller must not retry.
    pub(crate) fn mark_retried(&self) {
        self.retried.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_retried(&self) -> bool {
        self.retried.load(Ordering::Relaxed)
    }
}

pub(crate) type Scoped<F> = tokio::task::futures::TaskLocalFuture<Option<Arc<Hop>>, F>;
