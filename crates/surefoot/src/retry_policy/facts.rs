use std::time::Duration;

use http::{HeaderMap, Response};

use crate::call::{Position, State};
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::retry_after::{forbids_retry, wait_hint};
use crate::{Ending, Outcome, Reason, Safety};

/// What is known after a failed attempt: the input of
/// [`RetryPolicyLayer::decide`](crate::RetryPolicyLayer::decide) and of custom rules.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Facts<'a> {
    /// What repeating the request can do.
    pub safety: Safety,
    /// How the attempt ended.
    pub ending: Ending,
    /// What this attempt alone shows about the request's effect.
    pub outcome: Outcome,
    /// Whether the request carries a key that the upstream honours.
    pub keyed: bool,
    /// The wait that the response asks for.
    pub wait_hint: Option<Duration>,
    /// The time left for attempts, if there is a deadline.
    pub time_left: Option<Duration>,
    /// How many retries the call has made.
    pub retries: u32,
    /// Whether a retry would go to a different node.
    pub has_other_node: bool,
    /// The response's headers.
    pub headers: Option<&'a HeaderMap>,
    /// Whether the key's provider says that trying again will help.
    pub(crate) invited: bool,
    /// Why the upstream rules out a retry, whatever the rules say.
    pub(crate) veto: Option<Reason>,
}

impl<'a> Facts<'a> {
    /// The facts of a first attempt with no key, hint or deadline. Set the fields for others.
    #[must_use]
    pub fn new(safety: Safety, ending: Ending) -> Self {
        Self {
            safety,
            ending,
            outcome: Outcome::of(ending, safety == Safety::Read),
            keyed: false,
            wait_hint: None,
            time_left: None,
            retries: 0,
            has_other_node: false,
            headers: None,
            invited: false,
            veto: None,
        }
    }

    pub(crate) fn gather(state: &State, at: Position, now: Nanos, answer: &'a Answer) -> Self {
        let scope = state.scope(at);
        let mut facts = Self::new(state.safety(scope), Ending::of(answer));
        // After a hedge, the latest attempt need not be the one that gave this answer.
        let mut attempts = state.attempts.iter().enumerate().rev();
        let mut was_sent_before = false;
        if let Some((index, attempt)) = attempts.find(|(_, attempt)| attempt.ending == Some(facts.ending)) {
            (facts.outcome, facts.has_other_node) = (attempt.outcome, attempt.has_alternative);
            was_sent_before =
                state.doubt_before(scope, index.max(scope.first_attempt as usize)) != Outcome::NotProcessed;
        }
        facts.headers = answer.as_ref().ok().map(Response::headers);
        // A hedge may have been told to wait while this attempt was running.
        let outstanding = scope.rare().and_then(|rare| (rare.not_before - now).finite()).filter(|left| !left.is_zero());
        facts.wait_hint = facts.headers.and_then(wait_hint).or(outstanding);
        facts.time_left = (state.work_by(at) - now).finite();
        facts.retries = state.retries;
        facts.veto = facts.headers.is_some_and(forbids_retry).then_some(Reason::UpstreamForbids);
        if let Some(key) = scope.key() {
            facts.keyed = key.has_value();
            match facts
                .ending
                .status()
                .zip(facts.headers)
                .and_then(|(status, headers)| key.advice(status, headers, was_sent_before))
            {
                Some(Ok(())) => facts.invited = true,
                Some(Err(reason)) => facts.veto = Some(reason),
                None => {}
            }
        }
        facts
    }

    /// Why the request may be sent to the same upstream again, if it may.
    pub(crate) fn grounds(&self) -> Option<Reason> {
        match self.safety {
            _ if self.outcome == Outcome::NotProcessed => Some(Reason::NotProcessed),
            Safety::Read | Safety::ReplaySafe => Some(Reason::SafeToRepeat),
            Safety::Write => self.keyed.then_some(Reason::KeyRetained),
        }
    }

    /// Why no further attempt, at any upstream, can do better.
    pub(crate) fn hopeless(&self) -> Option<Reason> {
        use crate::{ErrorKind, Phase};
        match self.ending {
            Ending::Failed { kind: ErrorKind::RequestBody, .. } => Some(Reason::RequestBodyFailed),
            Ending::Failed { kind: ErrorKind::DuplicateRisk, .. } => Some(Reason::DuplicateRisk),
            Ending::Failed { kind: ErrorKind::InvalidRequest, .. } => Some(Reason::NotRetryable),
            Ending::Failed { phase: Phase::Body, .. } => Some(Reason::ResponseBegun),
            ending => ending.is_success().then_some(Reason::Answered),
        }
    }
}
