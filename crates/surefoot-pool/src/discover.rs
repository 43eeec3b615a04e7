//! Changes to the set of nodes.

use std::collections::HashMap;
use std::hash::Hash;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tower::BoxError;
use tower::discover::{Change, Discover};

use crate::Node;
use crate::pool::Shared;

/// Changes that arrive together are applied together, so a swap never shows an empty pool.
const BATCH: usize = 4096;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

impl Shared {
    /// Sets or removes the node of each name.
    pub(crate) fn change_nodes(self: &Arc<Self>, changes: impl IntoIterator<Item = (Arc<str>, Option<Node>)>) {
        let probe = |member: &_| self.prober.as_ref().map(|prober| prober.start(Arc::downgrade(self), member));
        self.update(|roster| roster.change(changes, probe));
    }
}

pub(crate) async fn follow<D>(pool: Weak<Shared>, discover: D)
where
    D: Discover<Service = Node, Key: Hash, Error: Into<BoxError>>,
{
    let mut discover = pin!(discover);
    let mut batches = stream::poll_fn(|cx| discover.as_mut().poll_discover(cx)).ready_chunks(BATCH);
    let mut names = Names { by_key: HashMap::new(), keys: HashMap::new() };
    while let Some(batch) = batches.next().await {
        let (mut changes, mut failure) = (Vec::new(), None);
        for change in batch {
            match change {
                Ok(Change::Insert(key, node)) => {
                    changes.extend(names.release(&key).map(|name| (name, None)));
                    changes.push((names.claim(key, &node), Some(node)));
                }
                Ok(Change::Remove(key)) => changes.extend(names.release(&key).map(|name| (name, None))),
                Err(error) => failure = Some(error.into()),
            }
        }
        if let Some(pool) = pool.upgrade().filter(|_| !changes.is_empty()) {
            pool.change_nodes(changes);
        }
        match failure {
            Some(error) => {
                tracing::warn!(%error, "node discovery failed; the pool keeps the nodes that it knows");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
            None => tokio::task::yield_now().await,
        }
    }
    // Nothing more is coming, so nothing should wait for a first node.
    pool.upgrade().inspect(|pool| pool.change_nodes([]));
}

/// Which key stands for which node. A new key may bring a name before the old one gives it up.
struct Names<K> {
    by_key: HashMap<K, Arc<str>>,
    keys: HashMap<Arc<str>, usize>,
}

impl<K: Eq + Hash> Names<K> {
    fn claim(&mut self, key: K, node: &Node) -> Arc<str> {
        let name: Arc<str> = node.name().into();
        self.by_key.insert(key, name.clone());
        *self.keys.entry(name.clone()).or_default() += 1;
        name
    }

    /// Returns the key's name if no other key has it.
    fn release(&mut self, key: &K) -> Option<Arc<str>> {
        let name = self.by_key.remove(key)?;
        let keys = self.keys.get_mut(&name)?;
        *keys -= 1;
        (*keys == 0).then(|| self.keys.remove_entry(&name))?.map(|(name, _)| name)
    }
}
