//! When unhealthy nodes get a real request to prove themselves with.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use crate::member::Member;

/// By when each is due, and then by its arrival.
type Queue = BTreeMap<(Instant, u64), Arc<Member>>;

#[derive(Default)]
pub(super) struct Trials {
    /// By priority. None is empty.
    queues: BTreeMap<i32, Queue>,
    /// By arrival.
    due: HashMap<u64, Instant>,
}

impl Trials {
    pub(super) fn set(&mut self, member: &Arc<Member>, due: Option<Instant>) {
        let queue = self.queues.entry(member.node.priority).or_default();
        if let Some(was_due) = self.due.remove(&member.arrival) {
            queue.remove(&(was_due, member.arrival));
        }
        if let Some(due) = due {
            queue.insert((due, member.arrival), member.clone());
            self.due.insert(member.arrival, due);
        } else if queue.is_empty() {
            self.queues.remove(&member.node.priority);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    /// The member that has been due the longest, of those whose priority is at least `floor`.
    pub(super) fn overdue(&self, now: Instant, floor: i32) -> Option<Arc<Member>> {
        let firsts = self.queues.range(floor..).filter_map(|(_, queue)| queue.first_key_value());
        let ((due, _), member) = firsts.min_by_key(|(key, _)| *key)?;
        (*due <= now).then(|| member.clone())
    }
}
