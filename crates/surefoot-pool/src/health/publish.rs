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
        let (news, mut changes) = (review(), Vec::new());
        self.sender.send_if_modified(|Health(health)| {
            for News { node, is_healthy: is } in news {
                let was = match is {
                    Some(is) => health.insert(node.clone(), is),
                    None => health.remove(&node),
                };
                changes.extend((was != is).then_some((node, was, is)));
            }
            !changes.is_empty()
        });
        changes.iter().for_each(|(node, was, is)| announce(node, *was, *is));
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
