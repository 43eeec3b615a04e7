//! Telling the outside about health: a watch channel, log events and a gauge.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    /// A copy of what was sent last, so that only a change has to wait for the watchers' borrows.
    latest: Health,
    sender: watch::Sender<Health>,
}

impl Publisher {
    pub(crate) fn watch(&self) -> watch::Receiver<Health> {
        self.sender.subscribe()
    }

    pub(crate) fn publish(&mut self, health: Health) {
        if health == self.latest {
            return;
        }
        let gone = self.latest.0.keys().filter(|node| !health.0.contains_key(*node));
        for node in health.0.keys().chain(gone) {
            announce(node, self.latest.is_healthy(node), health.is_healthy(node));
        }
        self.sender.send_replace(health.clone());
        self.latest = health;
    }
}

fn announce(node: &str, was: Option<bool>, is: Option<bool>) {
    match (was, is) {
        _ if was == is => return,
        (_, Some(false)) => tracing::warn!(node, "node is unhealthy"),
        (Some(_), Some(true)) => tracing::info!(node, "node is healthy again"),
        (None, _) => tracing::debug!(node, "node joined the pool"),
        (_, None) => tracing::debug!(node, "node left the pool"),
    }
    // A series cannot be deleted, and 0 would report a node that has left as unhealthy for ever.
    #[cfg(feature = "metrics")]
    metrics::gauge!("surefoot_node_healthy", "node" => node.to_owned()).set(is.map_or(f64::NAN, f64::from));
}
