//! Nodes of equal weight and priority, which go round in the order of their arrival.

use std::sync::Arc;

use crate::member::Member;

pub(super) struct Class {
    pub(super) weight: u32,
    /// The part of its interval that it has yet to wait, while it has no turn.
    pub(super) wait: f64,
    members: Members,
    /// The place of the member whose turn is next, and the arrival of the one before, or 0.
    next: usize,
    last_arrival: u64,
}

impl Class {
    pub(super) fn new(weight: u32, wait: f64) -> Self {
        Self { weight, wait, members: Members::default(), next: 0, last_arrival: 0 }
    }

    pub(super) fn set(&mut self, member: &Arc<Member>, is_in: bool) {
        self.members.set(member, is_in);
        self.next = self.members.0.partition_point(|member| member.arrival <= self.last_arrival);
    }

    pub(super) fn members(&self) -> &[Arc<Member>] {
        &self.members.0
    }

    pub(super) fn interval(&self) -> f64 {
        1.0 / (f64::from(self.weight) * self.members.0.len() as f64)
    }

    /// How many turns come before that of an allowed member.
    pub(super) fn turns_before(&self, allows: impl Fn(&Member) -> bool) -> Option<usize> {
        self.members.starting_at(self.next).position(|member| allows(member))
    }

    /// Takes this many turns, and gives the place of the member that had the last.
    pub(super) fn advance(&mut self, turns: usize) -> usize {
        let members = &self.members.0;
        let place = (self.next + turns - 1) % members.len();
        (self.next, self.last_arrival) =
            if place + 1 == members.len() { (0, 0) } else { (place + 1, members[place].arrival) };
        place
    }
}

/// In the order of their arrival.
#[derive(Default)]
pub(super) struct Members(Vec<Arc<Member>>);

impl Members {
    pub(super) fn place_of(&self, member: &Member) -> Result<usize, usize> {
        self.0.binary_search_by_key(&member.arrival, |other| other.arrival)
    }

    pub(super) fn set(&mut self, member: &Arc<Member>, is_in: bool) {
        match (self.place_of(member), is_in) {
            (Ok(place), true) => self.0[place] = member.clone(),
            (Err(place), true) => self.0.insert(place, member.clone()),
            (Ok(place), false) => drop(self.0.remove(place)),
            (Err(_), false) => {}
        }
    }

    /// Each once, starting at `start` modulo their number, which must not be 0.
    pub(super) fn starting_at(&self, start: usize) -> impl Iterator<Item = &Arc<Member>> {
        let (before, after) = self.0.split_at(start % self.0.len());
        after.iter().chain(before)
    }
}
