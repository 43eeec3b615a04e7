use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use crate::Node;
use crate::health::Standing;

/// A node in a pool, with what the pool has learnt about it.
pub(crate) struct Member {
    pub(crate) node: Node,
    /// A copy that only calls share, so its count shows whether any still remembers this member.
    pub(crate) name: Arc<str>,
    /// Counts up from 1 as nodes join.
    pub(crate) arrival: u64,
    pub(crate) vitals: Arc<Vitals>,
}

/// Passes to the member that replaces this one under the same name.
#[derive(Default)]
pub(crate) struct Vitals {
    pub(crate) standing: Mutex<Standing>,
    in_flight: AtomicU32,
}

impl Member {
    pub(crate) fn new(node: Node, arrival: u64, vitals: Arc<Vitals>) -> Self {
        Self { name: node.name().into(), node, arrival, vitals }
    }

    /// Whether it has fewer requests in flight than `other`, for its weight.
    pub(crate) fn is_idler_than(&self, other: &Self) -> bool {
        let load = |member: &Self| u64::from(member.vitals.in_flight.load(Ordering::Relaxed));
        load(self) * u64::from(other.node.weight) < load(other) * u64::from(self.node.weight)
    }

    pub(crate) fn start_request(&self) -> InFlight {
        self.vitals.in_flight.fetch_add(1, Ordering::Relaxed);
        InFlight(self.vitals.clone())
    }
}

/// Counts as one request's load until it is dropped.
pub(crate) struct InFlight(Arc<Vitals>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}
