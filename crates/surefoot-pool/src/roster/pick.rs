//! Which node takes this attempt?

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::fast::FixedState;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Roster;
use super::rotation::{Lineup, Rotation};
use crate::member::Member;

pub(crate) struct Choice {
    pub(crate) member: Arc<Member>,
    /// Whether the node is unhealthy, and this attempt tests it.
    pub(crate) is_trial: bool,
}

impl Choice {
    fn ordinary(member: Arc<Member>) -> Self {
        Self { member, is_trial: false }
    }
}

/// The nodes that a call has tried, which can be all that a large pool has.
pub(crate) struct Tried<'a> {
    in_order: &'a [Arc<str>],
    names: HashSet<&'a str, FixedState>,
}

impl<'a> Tried<'a> {
    pub(crate) fn new(in_order: &'a [Arc<str>]) -> Self {
        Self { in_order, names: in_order.iter().map(|name| &**name).collect() }
    }

    fn has(&self, member: &Member) -> bool {
        self.names.contains(&*member.name)
    }
}

impl Roster {
    /// The node for an attempt of a call that has tried these. For a first attempt it allocates nothing.
    pub(crate) fn pick(&mut self, tried: &Tried<'_>) -> Option<Choice> {
        if tried.in_order.is_empty()
            && let Some(member) = self.take_trial()
        {
            return Some(Choice { member, is_trial: true });
        }
        let (balance, rotation) = (self.balance, self.open_to(tried)?);
        let untried = rotation.next(balance, |member| !tried.has(member));
        untried.or_else(|| rotation.next(balance, |_| true)).map(Choice::ordinary)
    }

    /// The other nodes that this attempt may use because `busy` is not ready, best first.
    pub(crate) fn stand_ins(&mut self, busy: &Member, tried: &Tried<'_>) -> Vec<Choice> {
        self.stand_in_turn = self.stand_in_turn.wrapping_add(1);
        let (turn, all_are_tried) = (self.stand_in_turn, tried.has(busy));
        let members = self.open_to(tried).into_iter().flat_map(|rotation| rotation.members(turn));
        let others = members.filter(|member| member.name != busy.name && (all_are_tried || !tried.has(member)));
        others.cloned().map(Choice::ordinary).collect()
    }

    /// Whether a retry after this attempt at `chosen` would find a node that the call has not tried.
    pub(crate) fn has_alternative(&mut self, chosen: &Member, tried: &Tried<'_>) -> bool {
        let Some(group) = self.groups.get_mut(&chosen.node.group) else { return false };
        group.in_service(self.fails_fast).members(0).any(|member| member.name != chosen.name && !tried.has(member))
    }

    /// What this attempt must hold a permit of in order to wait at every node that it may use.
    pub(crate) fn front_of_queue(&mut self, tried: &Tried<'_>) -> Option<Arc<Semaphore>> {
        Some(self.lineup(tried)?.front_of_queue.clone())
    }

    fn open_to(&mut self, tried: &Tried<'_>) -> Option<&mut Rotation> {
        let fails_fast = self.fails_fast;
        Some(self.lineup(tried)?.in_service(fails_fast))
    }

    /// That of the group which the call may not leave, once it has one.
    fn lineup(&mut self, tried: &Tried<'_>) -> Option<&mut Lineup> {
        let group = tried.in_order.iter().find_map(|name| {
            let departed = self.departed.iter().find(|(gone, _)| std::ptr::addr_eq(gone.as_ptr(), Arc::as_ptr(name)));
            departed.map(|(_, group)| group).or_else(|| Some(&self.seats.get(name)?.member.node.group))
        });
        group.map_or(Some(&mut self.everyone), |group| self.groups.get_mut(group))
    }

    fn take_trial(&mut self) -> Option<Arc<Member>> {
        if self.trials.is_empty() {
            return None;
        }
        // A backup gets no trial while the nodes above it are serving.
        let (now, floor) = (Instant::now(), self.everyone.healthy.top_priority().unwrap_or(i32::MIN));
        let member = self.trials.overdue(now, floor)?;
        // A trial that proves nothing, because its caller gave up, is repeated after the same pause.
        let next = member.vitals.standing.lock().start_trial(now, self.pauses?);
        self.trials.set(&member, next);
        Some(member)
    }
}
