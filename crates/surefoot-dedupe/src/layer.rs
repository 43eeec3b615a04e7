use std::{sync::Arc, time::Duration};

use http::request::Parts;
use surefoot::Provider;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

use crate::{Dedupe, DedupeBuilder, builder::Settings};

/// Runs a handler once for each idempotency key, and replays its response to every repeat.
///
/// Put it inside authentication, which names the caller and must also turn away repeats, and
/// inside any deadline or timeout, which then ends the caller's wait and not the handler. A keyed
/// request runs on a task of its own, so neither that deadline nor your own task-locals reach its
/// handler.
///
/// Clones share one store. See the [crate documentation](crate) for an example.
#[derive(Clone, Debug)]
pub struct DedupeLayer {
    pub(crate) settings: Arc<Settings>,
    pub(crate) tasks: TaskTracker,
}

impl DedupeLayer {
    /// Starts a layer that remembers each key for `retention` after its request has ended.
    ///
    /// `scope` names the caller, such as a tenant or a user. Keys are looked up within it, so
    /// nobody is replayed another's response. Only a hash of it is stored. It must stay the same
    /// across a caller's retries: a token that is refreshed in between makes a second caller. A
    /// keyed request whose scope is `None` or empty gets 403.
    pub fn builder<T: AsRef<[u8]>>(
        retention: Duration,
        scope: impl Fn(&Parts) -> Option<T> + Send + Sync + 'static,
    ) -> DedupeBuilder {
        let scope = move |request: &Parts| Some(scope(request)?.as_ref().to_vec());
        DedupeBuilder::new(retention, Box::new(scope))
    }

    pub(crate) fn from_settings(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), tasks: TaskTracker::new() }
    }

    /// The [`provider`](crate::provider) profile with this layer's retention, for clients that call it.
    pub fn provider(&self) -> Provider {
        let provider = crate::provider(self.settings.retention);
        if self.settings.is_transactional() { provider } else { provider.stores_errors() }
    }

    /// Waits until every keyed request has ended and is recorded.
    ///
    /// A server's graceful shutdown waits for connections only. Call this after it, or handlers
    /// whose clients have left are cut off and their keys become uncertain.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl<S> Layer<S> for DedupeLayer {
    type Service = Dedupe<S>;

    fn layer(&self, inner: S) -> Dedupe<S> {
        Dedupe::new(inner, self.clone())
    }
}
