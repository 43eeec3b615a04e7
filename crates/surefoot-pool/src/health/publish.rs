//! Telling the outside about health: a watch channel, log events and a gauge.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// The health of a pool's nodes at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health(BTreeMap<Arc<str>, bool>);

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

/// How a node stands now, which may be how it stood before.
pub(crate) struct News {
    pub(crate) node: Arc<str>,
    /// `None` if it has left.
    pub(crate) is_healthy: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Publisher {
    /// Keeps changes in order.
    turn: Mutex<()>,
    sender: watch::Sender<Health>,
}

impl Publisher {
    pub(crate) fn watch(&self) -> watch::Receiver<Health> {
        self.sender.subscribe()
    }

    /// Logging, and waiting for a watcher's borrow, come after `review` and so outside its locks.
    pub(crate) fn publish(&self, review: impl FnOnce() -> Vec<News>) {
        let _turn = self.turn.lock();
        let mut news = review();
        news.retain(|News { node, is_healthy }| {
            let was = self.sender.borrow().is_healthy(node);
            let has_changed = was != *is_healthy;
            if has_changed {
                announce(node, was, *is_healthy);
            }
            has_changed
        });
        if news.is_empty() {
            return;
        }
        self.sender.send_modify(|Health(health)| {
            for News { node, is_healthy } in news {
                match is_healthy {
                    Some(is_healthy) => health.insert(node, is_healthy),
                    None => health.remove(&node),
                };
            }
        });
    }
}

fn announce(node: &str, was: Option<bool>, is: Option<bool>) {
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
