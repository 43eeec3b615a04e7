//! Weighted turns among the nodes of one priority.
//!
//! Each class of equal weight comes due at even intervals, so a pick costs the same however many
//! nodes it has, and however large their weights.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::class::{Class, Members};
use crate::Balance;
use crate::member::Member;

/// How many nodes a least-loaded pick compares.
const SAMPLE: usize = 8;
/// Time starts again from 0 after this, before the shortest interval is lost in rounding.
const LATEST: f64 = 1024.0;
/// Steps of this size spread evenly over 0 to 1, however many are taken.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

#[derive(Default)]
pub(super) struct Tier {
    members: Members,
    /// By weight. None is empty.
    classes: Vec<Class>,
    /// Empty from a change until the next pick, so that many changes cost no more than one.
    turns: BinaryHeap<Turn>,
    /// When the last turn was due. In one unit of this time, each node has as many turns as its weight.
    now: f64,
    /// How often a change has interrupted the turns.
    interruptions: u32,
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

impl Tier {
    pub(super) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    /// A member that is already in, by its arrival, is replaced and keeps its turn.
    pub(super) fn set(&mut self, member: &Arc<Member>, is_in: bool) {
        if !is_in && self.members.place_of(member).is_err() {
            return;
        }
        self.members.set(member, is_in);
        self.interruptions = self.interruptions.wrapping_add((!self.turns.is_empty()).into());
        self.clear_turns();

        let weight = member.node.weight;
        let index = self.classes.binary_search_by_key(&weight, |class| class.weight).unwrap_or_else(|index| {
            // With the same wait each time, a light node that comes and goes might never last until its turn.
            let wait = (0.5 + f64::from(self.interruptions) * GOLDEN_RATIO).fract();
            self.classes.insert(index, Class::new(weight, wait));
            index
        });
        self.classes[index].set(member, is_in);
        if self.classes[index].members().is_empty() {
            self.classes.remove(index);
        }
        self.turns.reserve(self.classes.len());
    }

    fn clear_turns(&mut self) {
        for (due, index) in self.turns.drain().map(|turn| turn.parts()) {
            self.classes[index].wait = (due - self.now) / self.classes[index].interval();
        }
        self.now = 0.0;
    }

    pub(super) fn members(&self, start: usize) -> impl Iterator<Item = &Arc<Member>> {
        self.members.starting_at(start)
    }

    pub(super) fn next(&mut self, balance: Balance, allows: impl Fn(&Member) -> bool) -> Option<&Arc<Member>> {
        let (class, place) = self.take_turn(&allows)?;
        let due = &self.classes[class].members()[place];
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
        if self.now > LATEST {
            self.clear_turns();
        }
        if self.turns.is_empty() {
            let classes = self.classes.iter().enumerate();
            self.turns.extend(classes.map(|(index, class)| Turn::new(class.wait * class.interval(), index)));
        }
        let (mut found, mut passed_over) = (None, Vec::new());
        while let (None, Some(mut turn)) = (found, self.turns.peek_mut()) {
            let (due, index) = turn.parts();
            let class = &mut self.classes[index];
            let Some(skipped) = class.turns_before(&allows) else {
                passed_over.push(PeekMut::pop(turn).parts());
                continue;
            };
            // A skipped member's turn is lost, or the rest of its class would get more than their weight.
            let turns = skipped.max(1);
            let place = class.advance(turns);
            *turn = Turn::new(due + class.interval() * turns as f64, index);
            (self.now, found) = (due, (skipped == 0).then_some((index, place)));
        }
        for (due, index) in passed_over {
            let wait = (due - self.now).rem_euclid(self.classes[index].interval());
            self.turns.push(Turn::new(due.max(self.now + wait), index));
        }
        found
    }
}
