//! When unhealthy nodes get a real request to prove themselves with.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use crate::member::Member;

/// By when each is due, and then by its arrival.
type Queue = BTreeMap<(Instant, u64), Arc<Member>>;

/// A queue for each priority, highest first. None is empty.
#[derive(Default)]
pub(super) struct Trials(BTreeMap<Reverse<i32>, Queue>);

impl Trials {
    pub(super) fn reschedule(&mut self, member: &Arc<Member>, from: Option<Instant>, to: Option<Instant>) {
        if from == to {
            return;
        }
        let priority = Reverse(member.node.priority);
        let queue = self.0.entry(priority).or_default();
        from.and_then(|due| queue.remove(&(due, member.arrival)));
        queue.extend(to.map(|due| ((due, member.arrival), member.clone())));
        if queue.is_empty() {
            self.0.remove(&priority);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A member whose trial is due, and whose priority is at least `floor`.
    pub(super) fn due(&self, now: Instant, floor: i32) -> Option<&Arc<Member>> {
        let mut soonest = self.0.range(..=Reverse(floor)).filter_map(|(_, queue)| queue.first_key_value());
        soonest.find(|((due, _), _)| *due <= now).map(|(_, member)| member)
    }
}
