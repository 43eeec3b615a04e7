//! The order in which nodes serve: by health, then by priority, then in turn.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::tier::Tier;
use crate::Balance;
use crate::member::Member;

/// An attempt that waits holds a place at every node, so a long queue would cost its length times their number.
const FRONT_OF_QUEUE: usize = 64;

/// The nodes of a pool, or of one of its groups.
pub(super) struct Lineup {
    pub(super) all: Rotation,
    pub(super) healthy: Rotation,
    pub(super) front_of_queue: Arc<Semaphore>,
}

impl Default for Lineup {
    fn default() -> Self {
        let front_of_queue = Arc::new(Semaphore::new(FRONT_OF_QUEUE));
        Self { all: Rotation::default(), healthy: Rotation::default(), front_of_queue }
    }
}

impl Lineup {
    /// A member with no health has left.
    pub(super) fn set(&mut self, member: &Arc<Member>, is_healthy: Option<bool>) {
        self.all.set(member, is_healthy.is_some());
        self.healthy.set(member, is_healthy == Some(true));
    }

    /// The healthy nodes, or all of them if none is and the pool fails open.
    pub(super) fn in_service(&mut self, fails_fast: bool) -> &mut Rotation {
        if self.healthy.is_empty() && !fails_fast { &mut self.all } else { &mut self.healthy }
    }
}

/// Members by priority, highest first. No tier is empty.
#[derive(Default)]
pub(super) struct Rotation(BTreeMap<Reverse<i32>, Box<Tier>>);

impl Rotation {
    fn set(&mut self, member: &Arc<Member>, is_in: bool) {
        let priority = Reverse(member.node.priority);
        let tier = self.0.entry(priority).or_default();
        tier.set(member, is_in);
        if tier.is_empty() {
            self.0.remove(&priority);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn top_priority(&self) -> Option<i32> {
        self.0.keys().next().map(|priority| priority.0)
    }

    /// Every member by priority, starting each tier at `turn`.
    pub(super) fn members(&self, turn: usize) -> impl Iterator<Item = &Arc<Member>> {
        self.0.values().flat_map(move |tier| tier.members(turn))
    }

    /// The next member of the highest priority that has an allowed one.
    pub(super) fn next(&mut self, balance: Balance, allows: impl Fn(&Member) -> bool) -> Option<Arc<Member>> {
        self.0.values_mut().find_map(|tier| tier.next(balance, &allows).cloned())
    }
}
