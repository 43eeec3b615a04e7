//! The pool's nodes, and which of them are in service.

mod pick;
mod rotation;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::time::Instant;

pub(crate) use self::pick::Choice;
use self::rotation::Rotation;
use crate::health::Pauses;
use crate::member::Member;
use crate::node::Group;
use crate::task::Task;
use crate::{Health, Node};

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
    all: Rotation,
    healthy: Rotation,
    healthy_in_group: HashMap<Group, usize, foldhash::fast::RandomState>,
    /// Unhealthy nodes by when their trial is due, soonest first.
    trials: Vec<(Instant, Arc<Member>)>,
    /// Whose turn it is, for first attempts and for later ones.
    turns: [usize; 2],
}

struct Seat {
    member: Arc<Member>,
    arrival: u64,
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

    /// Sets or removes the node of each name. It takes effect with the next review.
    pub(crate) fn change(
        &mut self,
        changes: impl IntoIterator<Item = (Arc<str>, Option<Node>)>,
        probe: impl Fn(&Arc<Member>) -> Option<Task>,
    ) {
        self.departed.retain(|(name, _)| name.strong_count() > 0);
        let arrivals = self.arrivals.get_or_insert(0);
        let mut vacated = HashMap::new();
        for (name, node) in changes {
            if let Some(Seat { member, .. }) = self.seats.remove(&name) {
                self.departed.push((Arc::downgrade(&member.name), member.node.group.clone()));
                vacated.insert(name.clone(), member.vitals.clone());
            }
            if let Some(node) = node {
                let member = Arc::new(Member::new(node, vacated.remove(&name).unwrap_or_default()));
                *arrivals += 1;
                self.seats.insert(name, Seat { _prober: probe(&member), member, arrival: *arrivals });
            }
        }
        let mut seats: Vec<&Seat> = self.seats.values().filter(|seat| seat.member.node.weight > 0).collect();
        seats.sort_unstable_by_key(|seat| seat.arrival);
        self.all = Rotation::new(seats.into_iter().map(|seat| seat.member.clone()).collect());
    }

    /// Brings everything that depends on the nodes' health up to date.
    pub(crate) fn review_health(&mut self) -> Health {
        let is_healthy = |seat: &Seat| seat.member.vitals.standing.lock().is_healthy();
        let health = Health(self.seats.iter().map(|(name, seat)| (name.clone(), is_healthy(seat))).collect());
        let is_healthy = |member: &Member| health.is_healthy(&member.name) == Some(true);

        self.healthy = self.all.filtered(is_healthy);
        self.healthy_in_group.clear();
        for member in self.healthy.members(0) {
            *self.healthy_in_group.entry(member.node.group.clone()).or_default() += 1;
        }

        // A backup gets no trial while the nodes above it are serving.
        let floor = self.healthy.top_priority().unwrap_or(i32::MIN);
        let ejected = self.all.members(0).filter(|member| !is_healthy(member) && member.node.priority >= floor);
        let due = |member: &Member| member.vitals.standing.lock().trial_due(self.pauses?);
        self.trials = ejected.filter_map(|member| Some((due(member)?, member.clone()))).collect();
        self.trials.sort_by_key(|(due, _)| *due);
        health
    }
}
