use std::num::NonZeroU32;
use std::sync::Arc;

use super::{Entry, State};
use crate::nanos::Nanos;
use crate::{Deadline, RetryBudget};

/// What a layer sets for every request alike. A run merges those of its layers once, when it is
/// built, and the stricter always wins.
#[derive(Clone)]
pub(crate) struct Limits {
    pub(crate) deadline: Nanos,
    pub(crate) body_deadline: Nanos,
    /// Whether a request's own deadline covers its response's body.
    pub(crate) covers_body: bool,
    pub(crate) reserve: Option<Nanos>,
    pub(crate) attempt_timeout: Nanos,
    pub(crate) useful_attempt: Nanos,
    pub(crate) retry_time: Nanos,
    pub(crate) longest_wait: Nanos,
    pub(crate) attempts: Option<u32>,
    pub(crate) replay_cap: Option<usize>,
    pub(crate) budgets: Budgets,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Nanos::NEVER,
            body_deadline: Nanos::NEVER,
            covers_body: false,
            reserve: None,
            attempt_timeout: Nanos::NEVER,
            useful_attempt: Nanos::ZERO,
            retry_time: Nanos::NEVER,
            longest_wait: Nanos::NEVER,
            attempts: None,
            replay_cap: None,
            budgets: Budgets::default(),
        }
    }
}

impl Limits {
    /// Those of a layer that re-sends, and has a default budget for it.
    pub(crate) fn with_default_budget(budget: &RetryBudget) -> Self {
        Self { budgets: Budgets::of(budget, false), ..Self::default() }
    }

    pub(crate) fn and(mut self, below: &Self) -> Self {
        self.budgets.add(&below.budgets, &mut Budgets::default());
        Self {
            deadline: self.deadline.min(below.deadline),
            body_deadline: self.body_deadline.min(below.body_deadline),
            covers_body: self.covers_body || below.covers_body,
            reserve: self.reserve.max(below.reserve),
            attempt_timeout: self.attempt_timeout.min(below.attempt_timeout),
            useful_attempt: self.useful_attempt.max(below.useful_attempt),
            retry_time: self.retry_time.min(below.retry_time),
            longest_wait: self.longest_wait.min(below.longest_wait),
            attempts: least(self.attempts, below.attempts),
            replay_cap: least(self.replay_cap, below.replay_cap),
            budgets: self.budgets,
        }
    }

    /// Doing it again, for a later attempt, changes nothing.
    #[inline]
    pub(crate) fn apply(&self, entry: &mut Entry<'_>) {
        let (now, start) = (entry.now(), entry.state.start);
        let (head, body) = match entry.request.extensions.get::<Deadline>() {
            Some(&own) => if self.covers_body { own } else { own.headers_only() }.counted_from(start),
            None => (now + self.deadline, now + self.body_deadline),
        };
        let State { scopes, spare_budgets, .. } = entry.state;
        let scope = &mut scopes[usize::from(entry.at.scope)];
        scope.tighten(head, body);
        scope.attempt_timeout = scope.attempt_timeout.min(self.attempt_timeout);
        scope.useful_attempt = scope.useful_attempt.max(self.useful_attempt);
        scope.retry_by = scope.retry_by.min(now + self.retry_time);
        scope.longest_wait = scope.longest_wait.min(self.longest_wait);
        scope.cap =
            least(scope.cap, self.attempts.and_then(|attempts| NonZeroU32::new(scope.first_attempt + attempts)));
        scope.budgets.add(&self.budgets, spare_budgets);
        if let Some(reserve) = self.reserve {
            scope.has_reserve = true;
            scope.work_by = scope.work_by.min(scope.less_reserve(scope.deadline, reserve));
        }
    }
}

#[inline]
fn least<T: Ord + Copy>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.zip(other).map(|(one, other)| one.min(other)).or(one).or(other)
}

/// The budgets that a retry draws on: all that were chosen, or else one layer's default.
#[derive(Clone, Default)]
pub(crate) struct Budgets(Option<Arc<BudgetList>>);

struct BudgetList {
    all: Vec<RetryBudget>,
    are_chosen: bool,
}

impl Budgets {
    pub(super) const NONE: Self = Self(None);

    pub(crate) fn of(budget: &RetryBudget, are_chosen: bool) -> Self {
        Self(Some(Arc::new(BudgetList { all: vec![budget.clone()], are_chosen })))
    }

    #[inline]
    pub(crate) fn iter(&self) -> std::slice::Iter<'_, RetryBudget> {
        self.0.as_ref().map_or(&[][..], |list| &list.all).iter()
    }

    #[inline]
    fn add(&mut self, other: &Self, spare: &mut Self) {
        match (&self.0, &other.0) {
            (None, Some(list)) => {
                self.0 = spare.0.take_if(|spare| Arc::ptr_eq(spare, list)).or_else(|| other.0.clone())
            }
            (_, Some(list)) if list.are_chosen => self.choose(list),
            _ => {}
        }
    }

    #[cold]
    fn choose(&mut self, more: &Arc<BudgetList>) {
        let Some(known) = self.0.as_mut().filter(|known| known.are_chosen) else { return self.0 = Some(more.clone()) };
        let mut new = more.all.iter().filter(|budget| !known.all.iter().any(|known| known.is(budget))).peekable();
        if new.peek().is_some() {
            *known = Arc::new(BudgetList { all: known.all.iter().chain(new).cloned().collect(), are_chosen: true });
        }
    }
}
