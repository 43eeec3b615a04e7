//! Telling the outside about health: a watch channel, log events and a gauge.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// The health of a pool's nodes at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health(pub(crate) BTreeMap<Arc<str>, bool>);

impl Health {
    /// Whether the node of this name is healthy, or `None` if the pool has no such node.
    #[must_use]
    pub fn is_healthy(&self, node: &str) -> Option<bool> {
        self.0.get(node).copied()
    }

    /// Each node's name, in order, and whether it is healthy.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&str, bool)> {
        self.0.iter().map(|(name, &is_healthy)| (&**name, is_healthy))
    }
}

#[derive(Default)]
pub(crate) struct Publisher {
    /// What was sent last. Its lock keeps changes in order.
    latest: Mutex<Health>,
    sender: watch::Sender<Health>,
}

impl Publisher {
    pub(crate) fn watch(&self) -> watch::Receiver<Health> {
        self.sender.subscribe()
    }

    /// Logging, and waiting for a watcher's borrow, come after `review` and so outside its locks.
    pub(crate) fn publish(&self, review: impl FnOnce() -> Health) {
        let mut latest = self.latest.lock();
        let health = review();
        if health == *latest {
            return;
        }
        let gone = latest.0.keys().filter(|node| !health.0.contains_key(*node));
        for node in health.0.keys().chain(gone) {
            announce(node, latest.is_healthy(node), health.is_healthy(node));
        }
        self.sender.send_replace(health.clone());
        *latest = health;
    }
}

fn announce(node: &str, was: Option<bool>, is: Option<bool>) {
    if was == is {
        return;
    }
    match (was, is) {
        (_, Some(false)) => tracing::warn!(node, "node is unhealthy"),
        (Some(_), Some(true)) => tracing::info!(node, "node is healthy again"),
        (None, _) => tracing::debug!(node, "node joined the pool"),
        (_, None) => tracing::debug!(node, "node left the pool"),
    }
    // A series cannot be deleted, and 0 would report a node that has left as unhealthy for ever.
    #[cfg(feature = "metrics")]
    metrics::gauge!("surefoot_node_healthy", "node" => node.to_owned()).set(is.map_or(f64::NAN, f64::from));
}
