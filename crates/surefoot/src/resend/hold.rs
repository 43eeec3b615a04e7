//! A first attempt that has to wait: for a cool-down, or as a resumed operation.

use http::Request;

use super::{Resending, gate};
use crate::http_service::{Answer, BoxedService};
use crate::nanos::Nanos;
use crate::{Body, Decision, Ending, Error, ErrorKind, Outcome, Phase, Reason, Safety};

/// The answer of a call whose held attempt never starts, and why.
type Refusal = (Answer, Reason);

fn refusal(kind: ErrorKind, reason: Reason) -> Refusal {
    (Err(Error::bare(kind, Phase::Queue)), reason)
}

impl Resending {
    /// Takes the place of the first attempt, which it sends from the snapshot once that may go.
    pub(crate) fn hold(self) -> impl Future<Output = Answer> {
        let mut state = self.record().lock();
        state.is_eventful = true;
        state.attempt_mut(self.at).phase = Phase::Queue;
        drop(state);
        self.send_when_released()
    }

    async fn send_when_released(self) -> Answer {
        let (record, at) = (self.record(), self.at);
        let (mut answer, reason) = match self.release().await {
            Ok((inner, request)) => {
                let mut answer = self.send(inner, at, request).await;
                self.recover(&mut answer).await;
                return answer;
            }
            Err(refusal) => refusal,
        };
        let mut state = record.lock();
        // The answer is a response only if a look-up has made the attempt needless.
        let kind = answer.as_mut().map_or_else(
            |error| {
                error.claim(state.id());
                error.kind()
            },
            |_| ErrorKind::Cancelled,
        );
        state.settle(at, Ending::Failed { kind, phase: Phase::Queue }, None);
        state.decide(Decision::Stop(reason));
        drop(state);
        answer
    }

    async fn release(&self) -> Result<(BoxedService, Request<Body>), Refusal> {
        let (record, at) = (self.record(), self.at);
        self.wait_as_directed().await.map_err(|reason| refusal(ErrorKind::Overloaded, reason))?;
        if self.rule().reconciles() && record.lock().needs_reconciling(at) {
            self.reconcile_first().await?;
        }
        let ready = self.ready(at, record.now(), Nanos::ZERO, true).await;
        let (inner, now) = ready.map_err(|(reason, error)| match error {
            Some(error) => (Err(Error::unready(error)), reason),
            None if reason == Reason::NoTimeLeft => refusal(ErrorKind::Deadline, reason),
            None => refusal(ErrorKind::Overloaded, reason),
        })?;
        let request = self.replay.body.rewind().and_then(|body| self.replay.request(body));
        let request = request.map_err(|reason| refusal(ErrorKind::RequestBody, reason))?;
        let mut state = record.lock();
        let attempt = state.attempt_mut(at);
        if attempt.ending.is_some() {
            return Err(refusal(ErrorKind::Cancelled, Reason::NoTimeLeft));
        }
        (attempt.phase, attempt.started) = (Phase::Unknown, now);
        Ok((inner, request))
    }

    /// Waits out what the upstream has asked for, if that fits.
    pub(crate) async fn wait_as_directed(&self) -> Result<(), Reason> {
        let record = self.record();
        let start = gate::pause(&record.lock(), self.at, record.now(), Nanos::ZERO, Nanos::ZERO)?;
        self.sleep_until(start).await;
        Ok(())
    }

    async fn reconcile_first(&self) -> Result<(), Refusal> {
        let (mut answer, reason) = refusal(ErrorKind::DuplicateRisk, Reason::DuplicateRisk);
        if let Some(examining) = self.rule().examine(self, &mut answer) {
            examining.await;
        }
        let (mut state, at) = (self.record().lock(), self.at);
        if state.reconciled {
            return Err((answer, Reason::Reconciled));
        }
        let scope = state.scope(at);
        let doubt = state.doubt_before(scope, at.attempt as usize);
        if state.safety(scope) == Safety::Write && doubt != Outcome::NotProcessed {
            return Err((answer, reason));
        }
        // The user's consent outweighs a look-up that could not tell.
        state.attempt_mut(at).decision = None;
        Ok(())
    }
}
