//! Notes how attempts end, and what is decided about them.

use http::{HeaderMap, Response};

use super::{Position, State, Tried};
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::retry_after::wait_hint;
use crate::{Decision, Ending, ErrorKind, Outcome, events};

impl State {
    #[inline(always)]
    pub(crate) fn settle_answer(&mut self, at: Position, answer: &mut Answer) -> Ending {
        if let Err(error) = answer {
            error.claim(self.id());
        }
        let ending = Ending::of(answer);
        self.settle(at, ending, answer.as_ref().ok().map(Response::headers));
        ending
    }

    /// Notes what came back to the layer at `at`.
    #[inline]
    pub(crate) fn settle(&mut self, at: Position, ending: Ending, headers: Option<&HeaderMap>) {
        let ours = at.attempt as usize;
        if self.attempts[ours].ending.is_none() {
            self.end(ours, ending, headers);
        } else if !self.attempts[ours..].iter().any(|attempt| attempt.ending == Some(ending)) {
            // A foreign layer has replaced what a lower run saw.
            self.end(self.attempts.len() - 1, ending, headers);
        }
    }

    /// Ends the attempts from `first` on that are still running.
    pub(crate) fn cancel_open(&mut self, first: u32) {
        for index in first as usize..self.attempts.len() {
            if let Tried { ending: None, phase, .. } = self.attempts[index] {
                let settled = self.settled;
                self.end(index, Ending::Failed { kind: ErrorKind::Cancelled, phase }, None);
                self.settled = settled;
            }
        }
    }

    #[inline]
    fn end(&mut self, index: usize, ending: Ending, headers: Option<&HeaderMap>) {
        let scope = self.attempts[index].scope;
        let (outcome, is_final) = if ending.is_success() {
            (Outcome::Answered, true)
        } else {
            self.is_eventful = true;
            self.judge_failure(index, ending, headers)
        };
        let attempt = &mut self.attempts[index];
        let is_amendment = attempt.ending.replace(ending).is_some();
        attempt.outcome = if is_amendment { attempt.outcome.max(outcome) } else { outcome };
        let outcome = attempt.outcome;
        self.settled = (is_final && outcome == Outcome::Answered).then_some(scope);
        if let Some(key) = self.scopes[usize::from(scope)].key() {
            self.duplicate_risk |= outcome != Outcome::NotProcessed && key.relies_on_waiver();
        }
        if !is_amendment {
            events::attempt_ended(self, index, ending, headers);
        }
    }

    /// Returns the failure's outcome, and whether it is the upstream's last word on the request.
    #[cold]
    fn judge_failure(&mut self, index: usize, ending: Ending, headers: Option<&HeaderMap>) -> (Outcome, bool) {
        let is_read = self.is_read();
        let scope = usize::from(self.attempts[index].scope);
        let was_sent_before = self.doubt_before(&self.scopes[scope], index) != Outcome::NotProcessed;
        let scope = &mut self.scopes[scope];
        let mut outcome = Outcome::of(ending, is_read);
        let (Some(status), Some(headers)) = (ending.status(), headers) else { return (outcome, false) };

        if let Some(wait) = wait_hint(headers) {
            let rare = scope.rare_mut();
            rare.not_before = rare.not_before.max(Nanos::since(self.start) + wait.into());
            if ending.is_throttling() {
                outcome = Outcome::Answered;
                rare.cooling.iter().for_each(|cooling| cooling.start(wait.into()));
            }
        }
        if scope.rare().is_some_and(|rare| rare.rejections.contains(&status)) {
            outcome = Outcome::NotProcessed;
        }
        match scope.key() {
            Some(key) if !is_read => key.judge(status, headers, outcome, was_sent_before),
            _ => (outcome, is_read),
        }
    }

    /// Notes a decision about the latest attempt. Several layers may stop the same one.
    pub(crate) fn decide(&mut self, decision: Decision) {
        let Some(attempt) = self.attempts.last_mut() else { return };
        if let (Some(Decision::Stop(earlier)), Decision::Stop(reason)) = (attempt.decision, decision)
            && reason.rank() <= earlier.rank()
        {
            return;
        }
        attempt.decision = Some(decision);
        events::decided(self, decision);
    }
}
