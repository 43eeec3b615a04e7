use std::num::NonZeroU32;

use http::StatusCode;

use super::Budgets;
use crate::Safety;
use crate::keys::Key;
use crate::nanos::Nanos;
use crate::retry_after::{Cooling, DEFAULT_MAX_WAIT};

/// The rules for one upstream of a call. The primary has the first scope, and each fallback a child.
pub(crate) struct Scope {
    pub(crate) first_attempt: u32,
    pub(crate) since: Nanos,

    /// When the response's head must have arrived.
    pub(crate) deadline: Nanos,
    /// When its body must have ended.
    pub(crate) body_deadline: Nanos,
    /// The deadline less its reserve: when attempts must be over.
    pub(crate) work_by: Nanos,
    pub(crate) has_reserve: bool,
    pub(crate) attempt_timeout: Nanos,
    pub(crate) useful_attempt: Nanos,
    /// When the last retry may start.
    pub(crate) retry_by: Nanos,
    /// The longest requested wait that every `RetryAfterLayer` takes, or `NEVER` if there is none.
    pub(crate) longest_wait: Nanos,

    /// Whether a layer that can send the request again has seen it.
    pub(crate) resends: bool,
    pub(crate) declared: Option<Safety>,
    /// The most attempts that the whole call may reach.
    pub(crate) cap: Option<NonZeroU32>,
    pub(crate) budgets: Budgets,
    pub(crate) destination: u64,
    /// The depth of the last fallback that left this scope.
    pub(crate) left_at: Option<u16>,
    pub(crate) key: Option<Box<Key>>,
    rare: Option<Box<Rare>>,
}

/// What most calls never set, kept out of their way.
#[derive(Default)]
pub(crate) struct Rare {
    /// The end of the upstream's requested wait.
    pub(crate) not_before: Nanos,
    /// Statuses that this upstream sends before doing anything.
    pub(crate) rejections: Vec<StatusCode>,
    /// Whether a hop further down has already retried.
    pub(crate) retried_below: bool,
    pub(crate) cooling: Option<Cooling>,
}

impl Scope {
    pub(super) const BLANK: Self = Self {
        first_attempt: 0,
        since: Nanos::ZERO,
        deadline: Nanos::NEVER,
        body_deadline: Nanos::NEVER,
        work_by: Nanos::NEVER,
        has_reserve: false,
        attempt_timeout: Nanos::NEVER,
        useful_attempt: Nanos(1),
        retry_by: Nanos::NEVER,
        longest_wait: Nanos::NEVER,
        resends: false,
        declared: None,
        cap: None,
        budgets: Budgets::NONE,
        destination: 0,
        left_at: None,
        key: None,
        rare: None,
    };

    /// A fallback keeps the call's limits, and nothing that was said of or by the primary.
    pub(crate) fn child(&self, first_attempt: u32, since: Nanos) -> Self {
        Self {
            first_attempt,
            since,
            deadline: self.deadline,
            body_deadline: self.body_deadline,
            work_by: self.work_by,
            attempt_timeout: self.attempt_timeout,
            useful_attempt: self.useful_attempt,
            resends: true,
            declared: self.declared.filter(|&safety| safety != Safety::ReplaySafe),
            cap: self.cap,
            ..Self::BLANK
        }
    }

    #[inline]
    pub(crate) fn rare(&self) -> Option<&Rare> {
        self.rare.as_deref()
    }

    #[inline]
    pub(crate) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(crate) fn key(&self) -> Option<&Key> {
        self.key.as_deref()
    }

    pub(crate) fn key_mut(&mut self) -> Option<&mut Key> {
        self.key.as_deref_mut()
    }

    pub(crate) fn cooling(&self) -> Option<&Cooling> {
        self.rare()?.cooling.as_ref()
    }

    /// The longest requested wait that the call takes.
    pub(crate) fn max_wait(&self) -> Nanos {
        if self.longest_wait == Nanos::NEVER { DEFAULT_MAX_WAIT } else { self.longest_wait }
    }

    /// When the upstream's requested wait and the shared cool-down are both over.
    pub(crate) fn clear_at(&self, now: Nanos) -> Nanos {
        let cooled = self.cooling().map_or(now, |cooling| now + cooling.left());
        self.rare().map_or(now, |rare| rare.not_before.max(cooled))
    }

    #[inline]
    pub(crate) fn tighten(&mut self, head: Nanos, body: Nanos) {
        self.deadline = self.deadline.min(head);
        self.work_by = self.work_by.min(head);
        self.body_deadline = self.body_deadline.min(body);
    }

    /// `limit` less a reserve. When a short deadline leaves no room for it, the time is split evenly.
    #[inline]
    pub(crate) fn less_reserve(&self, limit: Nanos, reserve: Nanos) -> Nanos {
        let available = limit - self.since;
        if reserve == Nanos::ZERO || available > reserve + self.useful_attempt {
            limit - reserve
        } else {
            limit - available.part(2)
        }
    }

    /// When work nested inside something that is cut off at `cutoff` must end, so that it lives to
    /// hear the outcome.
    #[inline]
    pub(crate) fn nested_by(&self, cutoff: Nanos, now: Nanos) -> Nanos {
        const LARGEST_DEFAULT_RESERVE: Nanos = Nanos::millis(100);
        if self.has_reserve {
            cutoff.min(self.work_by)
        } else {
            cutoff - (cutoff - now).part(20).min(LARGEST_DEFAULT_RESERVE)
        }
    }
}
