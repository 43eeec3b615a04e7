//! The order in which nodes take turns, worked out when they change so that a pick is a look-up.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::Balance;
use crate::member::Member;

/// Weights that add up to more turns than this are scaled down to about as many.
const LONGEST_CYCLE: u64 = 1 << 16;
/// How many nodes a least-loaded pick compares.
const SAMPLE: usize = 8;

/// Members by priority, highest first. No tier is empty.
#[derive(Default)]
pub(super) struct Rotation(Vec<Tier>);

struct Tier {
    members: Vec<Arc<Member>>,
    /// Indices into `members`, each as often as its weight says.
    cycle: Vec<usize>,
}

impl Rotation {
    pub(super) fn new(mut members: Vec<Arc<Member>>) -> Self {
        members.sort_by_key(|member| Reverse(member.node.priority));
        let tiers = members.chunk_by(|a, b| a.node.priority == b.node.priority).map(|members| {
            let weights: Vec<u32> = members.iter().map(|member| member.node.weight).collect();
            Tier { members: members.to_vec(), cycle: cycle(&weights) }
        });
        Self(tiers.collect())
    }

    /// The same order, without the members that `keep` rejects.
    pub(super) fn filtered(&self, keep: impl Fn(&Member) -> bool) -> Self {
        let tiers = self.0.iter().map(|tier| {
            let mut members = Vec::new();
            let mut admit = |member: &Arc<Member>| {
                members.push(member.clone());
                members.len() - 1
            };
            let moved: Vec<_> = tier.members.iter().map(|member| keep(member).then(|| admit(member))).collect();
            Tier { members, cycle: tier.cycle.iter().filter_map(|&index| moved[index]).collect() }
        });
        Self(tiers.filter(|tier| !tier.members.is_empty()).collect())
    }

    pub(super) fn top_priority(&self) -> Option<i32> {
        self.0.first().map(|tier| tier.members[0].node.priority)
    }

    /// Every member by priority, starting each tier at `turn`.
    pub(super) fn members(&self, turn: usize) -> impl Iterator<Item = &Arc<Member>> {
        self.0.iter().flat_map(move |tier| around(&tier.members, turn))
    }

    /// The next member of the highest priority that has an allowed one. Moves `turn` past it.
    pub(super) fn next(
        &self,
        turn: &mut usize,
        balance: Balance,
        allows: impl Fn(&Member) -> bool,
    ) -> Option<&Arc<Member>> {
        let tier = self.0.iter().find(|tier| tier.members.iter().any(|member| allows(member)))?;
        let mut due = around(&tier.cycle, *turn).map(|&index| &tier.members[index]).enumerate();
        let (skipped, due) = due.find(|(_, member)| allows(member))?;
        *turn = turn.wrapping_add(skipped + 1);
        Some(match balance {
            Balance::RoundRobin => due,
            Balance::LeastLoaded => {
                let rivals = around(&tier.members, fastrand::usize(..)).filter(|member| allows(member)).take(SAMPLE);
                rivals.fold(due, |best, rival| if rival.is_idler_than(best) { rival } else { best })
            }
        })
    }
}

/// Each item of a non-empty slice once, starting at `start` modulo its length.
fn around<T>(items: &[T], start: usize) -> impl Iterator<Item = &T> {
    let (before, after) = items.split_at(start % items.len());
    after.iter().chain(before)
}

/// Spaces each index's turns evenly over one cycle. Those of equal weight are staggered, or all the
/// light ones would come in a run.
fn cycle(weights: &[u32]) -> Vec<usize> {
    let divisor = weights.iter().copied().fold(0, num_integer::gcd);
    let total: u64 = weights.iter().map(|&weight| u64::from(weight / divisor)).sum();
    let scaled = |weight: u32| (u64::from(weight / divisor) * LONGEST_CYCLE.min(total) / total).max(1);
    let mut shares: Vec<(u64, usize)> = weights.iter().map(|&weight| scaled(weight)).zip(0..).collect();
    shares.sort_unstable();

    let mut turns = Vec::new();
    for equals in shares.chunk_by(|a, b| a.0 == b.0) {
        let count = equals[0].0 as usize * equals.len();
        turns.extend((0..count).map(|turn| ((turn as f64 + 0.5) / count as f64, equals[turn % equals.len()].1)));
    }
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    turns.into_iter().map(|(_, index)| index).collect()
}
