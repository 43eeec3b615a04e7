//! The pool's nodes, and which of them are in service.

mod pick;
mod rotation;
mod tier;
mod trials;

use std::collections::HashMap;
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
    /// Its place among the trials.
    trial_due: Option<Instant>,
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

    /// Sets or removes the node of each name.
    pub(crate) fn change(
        &mut self,
        changes: impl IntoIterator<Item = (Arc<str>, Option<Node>)>,
        probe: impl Fn(&Arc<Member>) -> Option<Task>,
    ) -> Vec<News> {
        let mut arrivals = self.arrivals.unwrap_or(0);
        let (mut names, mut vacated) = (Vec::new(), HashMap::new());
        for (name, node) in changes {
            if let Some(Seat { member, trial_due, .. }) = self.seats.remove(&name) {
                self.place(&member, None);
                self.trials.reschedule(&member, trial_due, None);
                self.departed.push((Arc::downgrade(&member.name), member.node.group.clone()));
                vacated.insert(name.clone(), member.vitals.clone());
            }
            if let Some(node) = node {
                arrivals += 1;
                let member = Arc::new(Member::new(node, arrivals, vacated.remove(&name).unwrap_or_default()));
                self.seats.insert(name.clone(), Seat { _prober: probe(&member), member, trial_due: None });
            }
            names.push(name);
        }
        self.arrivals = Some(arrivals);
        self.departed.retain(|(name, _)| name.strong_count() > 0);
        names.iter().map(|name| self.review(name)).collect()
    }

    /// Brings everything that depends on one node's health up to date.
    pub(crate) fn review(&mut self, name: &str) -> News {
        let Some(seat) = self.seats.get_mut(name) else { return News { node: name.into(), is_healthy: None } };
        let member = seat.member.clone();
        let standing = member.vitals.standing.lock();
        let due = self.pauses.filter(|_| member.node.weight > 0).and_then(|pauses| standing.trial_due(pauses));
        self.trials.reschedule(&member, std::mem::replace(&mut seat.trial_due, due), due);
        let is_healthy = Some(standing.is_healthy());
        self.place(&member, is_healthy);
        News { node: name.into(), is_healthy }
    }

    /// A member with no health has left.
    fn place(&mut self, member: &Arc<Member>, is_healthy: Option<bool>) {
        let is_healthy = is_healthy.filter(|_| member.node.weight > 0);
        self.everyone.set(member, is_healthy);
        let group = self.groups.entry(member.node.group.clone()).or_default();
        group.set(member, is_healthy);
        if group.all.is_empty() {
            self.groups.remove(&member.node.group);
        }
    }
}
