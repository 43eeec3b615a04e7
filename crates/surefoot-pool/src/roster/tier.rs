//! Weighted turns among the nodes of one priority.
//!
//! Nodes of equal weight form a class and go round within it. Each class comes due at even
//! intervals, so a pick costs the same however many nodes there are, and however large their weights.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use crate::Balance;
use crate::member::Member;

/// How many nodes a least-loaded pick compares.
const SAMPLE: usize = 8;

#[derive(Default)]
pub(super) struct Tier {
    members: Members,
    /// By weight. None is empty.
    classes: Vec<Class>,
    /// Empty from a change until the next pick, so that many changes cost no more than one.
    turns: BinaryHeap<Turn>,
    /// When the last turn was due. In one unit of this time, each node has as many turns as its weight.
    now: f64,
}

struct Class {
    weight: u32,
    members: Members,
    next: usize,
    /// The part of its interval that it has yet to wait, while it has no turn.
    wait: f64,
}

/// The soonest is the greatest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// The bits of floats that are not negative are in the same order as their values.
    due: Reverse<u64>,
    class: Reverse<usize>,
}

impl Turn {
    fn new(due: f64, class: usize) -> Self {
        Self { due: Reverse(due.to_bits()), class: Reverse(class) }
    }

    fn parts(&self) -> (f64, usize) {
        (f64::from_bits(self.due.0), self.class.0)
    }
}

impl Class {
    fn interval(&self) -> f64 {
        1.0 / (f64::from(self.weight) * self.members.0.len() as f64)
    }

    /// Moves past the next member that is allowed, and gives its place.
    fn advance(&mut self, allows: impl Fn(&Member) -> bool) -> Option<usize> {
        let members = &self.members.0;
        let place = (self.next..members.len()).chain(0..self.next).find(|&place| allows(&members[place]))?;
        self.next = place + 1;
        Some(place)
    }
}

impl Tier {
    pub(super) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub(super) fn set(&mut self, member: &Arc<Member>, is_in: bool) {
        if self.members.set(member, is_in).is_none() {
            return;
        }
        for (due, index) in self.turns.drain().map(|turn| turn.parts()) {
            self.classes[index].wait = (due - self.now) / self.classes[index].interval();
        }
        self.now = 0.0;

        let weight = member.node.weight;
        let index = self.classes.binary_search_by_key(&weight, |class| class.weight).unwrap_or_else(|index| {
            self.classes.insert(index, Class { weight, members: Members::default(), next: 0, wait: 0.5 });
            index
        });
        let class = &mut self.classes[index];
        if class.members.set(member, is_in).is_some_and(|place| place < class.next) {
            class.next = if is_in { class.next + 1 } else { class.next - 1 };
        }
        if class.members.0.is_empty() {
            self.classes.remove(index);
        }
        self.turns.reserve(self.classes.len());
    }

    /// Every member, starting at `start` modulo their number.
    pub(super) fn members(&self, start: usize) -> impl Iterator<Item = &Arc<Member>> {
        let (before, after) = self.members.0.split_at(start % self.members.0.len());
        after.iter().chain(before)
    }

    pub(super) fn next(&mut self, balance: Balance, allows: impl Fn(&Member) -> bool) -> Option<&Arc<Member>> {
        let (class, place) = self.take_turn(&allows)?;
        let due = &self.classes[class].members.0[place];
        Some(match balance {
            Balance::RoundRobin => due,
            Balance::LeastLoaded => {
                let rivals = self.members(fastrand::usize(..)).filter(|member| allows(member)).take(SAMPLE);
                rivals.fold(due, |best, rival| if rival.is_idler_than(best) { rival } else { best })
            }
        })
    }

    /// The class and the place of the allowed member that is due soonest.
    fn take_turn(&mut self, allows: impl Fn(&Member) -> bool) -> Option<(usize, usize)> {
        if self.turns.is_empty() {
            let classes = self.classes.iter().enumerate();
            self.turns.extend(classes.map(|(index, class)| Turn::new(class.wait * class.interval(), index)));
        }
        let (mut found, mut passed_over) = (None, Vec::new());
        while let Some(mut turn) = self.turns.peek_mut() {
            let (due, index) = turn.parts();
            let class = &mut self.classes[index];
            if let Some(place) = class.advance(&allows) {
                (*turn, self.now, found) = (Turn::new(due + class.interval(), index), due, Some((index, place)));
                break;
            }
            passed_over.push(PeekMut::pop(turn).parts());
        }
        // Turns that a class has missed do not pile up.
        for (due, index) in passed_over {
            self.turns.push(Turn::new(due.max(self.now), index));
        }
        found
    }
}

/// In the order of their arrival.
#[derive(Default)]
struct Members(Vec<Arc<Member>>);

impl Members {
    /// Gives the member's place if that changes anything.
    fn set(&mut self, member: &Arc<Member>, is_in: bool) -> Option<usize> {
        match (self.0.binary_search_by_key(&member.arrival, |other| other.arrival), is_in) {
            (Err(place), true) => self.0.insert(place, member.clone()),
            (Ok(place), false) => drop(self.0.remove(place)),
            _ => return None,
        }
        Some(self.0.partition_point(|other| other.arrival < member.arrival))
    }
}
