//! Which node takes this attempt?

use std::sync::Arc;

use tokio::time::Instant;

use super::Roster;
use super::rotation::Rotation;
use crate::member::Member;
use crate::node::Group;

pub(crate) struct Choice {
    pub(crate) member: Arc<Member>,
    /// Whether the node is unhealthy, and this attempt tests it.
    pub(crate) is_trial: bool,
}

impl Choice {
    fn ordinary(member: &Arc<Member>) -> Self {
        Self { member: member.clone(), is_trial: false }
    }
}

impl Roster {
    /// The node for an attempt of a call that has tried these. It allocates nothing.
    pub(crate) fn pick(&mut self, tried: &[Arc<str>]) -> Option<Choice> {
        if tried.is_empty()
            && let Some(member) = self.take_trial()
        {
            return Some(Choice { member, is_trial: true });
        }
        // Were retries to move the first attempts' turn, a dead node could get every first attempt.
        let which = usize::from(!tried.is_empty());
        let mut turn = self.turns[which];
        let group = self.boundary(tried);
        let rotation = self.in_service(group)?;
        let untried = rotation.next(&mut turn, self.balance, |member| is_in(member, group) && !is_among(member, tried));
        let member = untried.or_else(|| rotation.next(&mut turn, self.balance, |member| is_in(member, group)));
        let choice = member.map(Choice::ordinary);
        self.turns[which] = turn;
        choice
    }

    /// The other nodes that this attempt may use because `busy` is not ready, best first.
    pub(crate) fn stand_ins(&mut self, busy: &Member, tried: &[Arc<str>]) -> Vec<Choice> {
        self.turns[1] = self.turns[1].wrapping_add(1);
        let (group, all_are_tried) = (self.boundary(tried), is_among(busy, tried));
        let members = self.in_service(group).into_iter().flat_map(|rotation| rotation.members(self.turns[1]));
        let others = members.filter(|member| member.name != busy.name && is_in(member, group));
        others.filter(|member| all_are_tried || !is_among(member, tried)).map(Choice::ordinary).collect()
    }

    /// Whether a retry after this attempt at `chosen` would find a node that the call has not tried.
    pub(crate) fn has_alternative(&self, chosen: &Member, tried: &[Arc<str>]) -> bool {
        let group = Some(&chosen.node.group);
        if let (Some(&healthy), []) = (self.healthy_in_group.get(&chosen.node.group), tried) {
            return healthy > 1 || !chosen.vitals.standing.lock().is_healthy();
        }
        let mut members = self.in_service(group).into_iter().flat_map(|rotation| rotation.members(0));
        members.any(|member| member.name != chosen.name && is_in(member, group) && !is_among(member, tried))
    }

    /// The healthy nodes, or all of them if the group has no healthy one and the pool fails open.
    fn in_service(&self, group: Option<&Group>) -> Option<&Rotation> {
        let groups = &self.healthy_in_group;
        if group.map_or(!groups.is_empty(), |group| groups.contains_key(group)) {
            Some(&self.healthy)
        } else {
            (!self.fails_fast).then_some(&self.all)
        }
    }

    /// The group that the call may not leave, once it has one.
    fn boundary(&self, tried: &[Arc<str>]) -> Option<&Group> {
        tried.iter().find_map(|name| {
            let departed = self.departed.iter().find(|(gone, _)| std::ptr::addr_eq(gone.as_ptr(), Arc::as_ptr(name)));
            departed.map(|(_, group)| group).or_else(|| Some(&self.seats.get(name)?.member.node.group))
        })
    }

    fn take_trial(&mut self) -> Option<Arc<Member>> {
        let pauses = self.pauses?;
        let (due, member) = self.trials.first_mut()?;
        let now = Instant::now();
        if *due > now {
            return None;
        }
        // A trial that proves nothing, because its caller gave up, is repeated after the same pause.
        *due = member.vitals.standing.lock().start_trial(now, pauses);
        let (due, member) = (*due, member.clone());
        let place = self.trials[1..].partition_point(|(other, _)| *other <= due);
        self.trials[..=place].rotate_left(1);
        Some(member)
    }
}

fn is_in(member: &Member, group: Option<&Group>) -> bool {
    group.is_none_or(|group| *group == member.node.group)
}

fn is_among(member: &Member, names: &[Arc<str>]) -> bool {
    names.contains(&member.name)
}
