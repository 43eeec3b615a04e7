//! The pool's nodes, and which of them are in service.

mod class;
mod pick;
mod rotation;
mod tier;
mod trials;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use tokio::time::Instant;

pub(crate) use self::pick::{Choice, Tried};
use self::rotation::Lineup;
use self::trials::Trials;
use crate::Node;
use crate::health::{News, Pauses};
use crate::member::Member;
use crate::node::Group;
use crate::task::Task;

/// How a pool chooses among the nodes of one priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Balance {
    /// Each in turn, as often as its weight says, with its turns spread evenly.
    #[default]
    RoundRobin,
    /// The one with the fewest requests in flight for its weight, counting response bodies. A pool
    /// of more than eight compares a random eight with the node whose turn it is.
    LeastLoaded,
}

#[derive(Default)]
pub(crate) struct Roster {
    balance: Balance,
    fails_fast: bool,
    /// Set if unhealthy nodes get trial requests.
    pauses: Option<Pauses>,
    seats: HashMap<Arc<str>, Seat>,
    /// How many seats there have been, or `None` before the first change.
    arrivals: Option<u64>,
    /// The groups of removed nodes that a running call has tried, and so must stay in.
    departed: Vec<(Weak<str>, Group)>,
    /// For first attempts.
    everyone: Lineup,
    /// For later attempts. Were those to take the first ones' turns, a dead node could get every first.
    groups: HashMap<Group, Lineup, foldhash::fast::RandomState>,
    trials: Trials,
    stand_in_turn: usize,
}

struct Seat {
    member: Arc<Member>,
    _prober: Option<Task>,
}

impl Roster {
    pub(crate) fn new(balance: Balance, fails_fast: bool, pauses: Option<Pauses>) -> Self {
        Self { balance, fails_fast, pauses, ..Self::default() }
    }

    /// Whether discovery has yet to say anything.
    pub(crate) fn awaits_nodes(&self) -> bool {
        self.arrivals.is_none()
    }

    /// Sets or removes the node of each name. One that replaces another keeps its health and its turn.
    pub(crate) fn change(
        &mut self,
        changes: impl IntoIterator<Item = (Arc<str>, Option<Node>)>,
        probe: impl Fn(&Arc<Member>) -> Option<Task>,
    ) -> Vec<News> {
        let arrivals = self.arrivals.get_or_insert(0);
        let mut before = BTreeMap::new();
        for (name, node) in changes {
            let seated = self.seats.remove(&name).map(|seat| seat.member);
            let earlier = before.entry(name.clone()).or_insert(seated).as_ref();
            if let Some(node) = node {
                *arrivals += 1;
                let (arrival, vitals) =
                    earlier.map_or_else(|| (*arrivals, Arc::default()), |it| (it.arrival, it.vitals.clone()));
                let member = Arc::new(Member::new(node, arrival, vitals));
                self.seats.insert(name, Seat { _prober: probe(&member), member });
            }
        }
        let news = before.into_iter().map(|(name, earlier)| {
            earlier.into_iter().for_each(|earlier| self.vacate(&earlier));
            self.review(&name)
        });
        let news = news.collect();
        self.departed.retain(|(name, _)| name.strong_count() > 0);
        news
    }

    /// Takes out a member that has lost its seat, unless its successor is about to take the very same place.
    fn vacate(&mut self, member: &Arc<Member>) {
        let place = |Node { weight, priority, group, .. }: &Node| (*weight, *priority, group.clone());
        if self.seats.get(&member.name).is_none_or(|seat| place(&seat.member.node) != place(&member.node)) {
            self.place(member, None, None);
        }
        self.departed.push((Arc::downgrade(&member.name), member.node.group.clone()));
    }

    /// Brings everything that depends on one node's health up to date.
    pub(crate) fn review(&mut self, name: &str) -> News {
        let is_healthy = self.seats.get(name).map(|seat| seat.member.clone()).map(|member| {
            let standing = member.vitals.standing.lock();
            let trial_due = self.pauses.and_then(|pauses| standing.trial_due(pauses));
            self.place(&member, Some(standing.is_healthy()), trial_due);
            standing.is_healthy()
        });
        News { node: name.into(), is_healthy }
    }

    /// A member with no health has left.
    fn place(&mut self, member: &Arc<Member>, is_healthy: Option<bool>, trial_due: Option<Instant>) {
        if member.node.weight == 0 {
            return;
        }
        self.trials.set(member, trial_due);
        self.everyone.set(member, is_healthy);
        let group = self.groups.entry(member.node.group.clone()).or_default();
        group.set(member, is_healthy);
        if group.all.is_empty() {
            self.groups.remove(&member.node.group);
        }
    }
}
