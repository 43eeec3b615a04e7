//! A first attempt that has to wait: for a cool-down, or as a resumed operation.

use http::Request;
use tower_service::Service;

use super::{Resending, gate};
use crate::call::Ticket;
use crate::http_service::{Answer, BoxedService};
use crate::nanos::Nanos;
use crate::{Body, Decision, Ending, Error, ErrorKind, Outcome, Phase, Reason, Safety};

/// The answer of a call whose held attempt never starts, and why.
type Refusal = (Answer, Reason);

fn refusal(kind: ErrorKind, reason: Reason) -> Refusal {
    (Err(Error::bare(kind, Phase::Queue)), reason)
}

impl Resending {
    pub(super) fn hold(
        self,
        mut inner: BoxedService,
        direct: bool,
        request: Request<Body>,
    ) -> impl Future<Output = Answer> {
        self.record().mark_eventful();
        self.record().lock().attempt_mut(self.visit.at).phase = Phase::Queue;
        if direct {
            self.survey(&mut inner);
        }
        self.send_when_released(inner, direct, request)
    }

    /// Lets the rest of the run register its rules, so that a deadline below bounds the hold too.
    /// Layers do that in `call`, and the last of them passes nothing on.
    fn survey(&self, inner: &mut BoxedService) {
        let (record, at) = (self.record(), self.visit.at);
        let Ok(mut head) = self.replay.request(Body::empty()) else { return };
        head.extensions_mut().insert(Ticket::new(record.clone(), at, true, Some(self.replay.clone())));
        record.lock().attempt_mut(at).is_surveying = true;
        drop(inner.call(head));
        record.lock().attempt_mut(at).is_surveying = false;
    }

    async fn send_when_released(mut self, inner: BoxedService, direct: bool, request: Request<Body>) -> Answer {
        let (record, at) = (self.record().clone(), self.visit.at);
        let (mut answer, reason) = match self.release(inner).await {
            Ok(inner) => {
                let answer = self.send(inner, direct, at, request).await;
                return self.recover(answer).await;
            }
            Err(refusal) => refusal,
        };
        // The answer is a response only if a look-up has made the attempt needless.
        let kind = answer.as_mut().map_or_else(
            |error| {
                error.claim(&record);
                error.kind()
            },
            |_| ErrorKind::Cancelled,
        );
        let mut state = record.lock();
        state.settle(&record, at, Ending::Failed { kind, phase: Phase::Queue }, None);
        state.decide(Decision::Stop(reason));
        drop(state);
        self.visit.leave(&mut answer);
        answer
    }

    async fn release(&self, inner: BoxedService) -> Result<BoxedService, Refusal> {
        let (record, at) = (self.record(), self.visit.at);
        self.wait_as_directed().await.map_err(|reason| refusal(ErrorKind::Overloaded, reason))?;
        if self.resender.rule.reconciles() && record.lock().needs_reconciling(at) {
            self.reconcile_first().await?;
        }
        let inner = self.ready(inner, at, Nanos::ZERO, true).await.map_err(|(reason, error)| match error {
            Some(error) => (Err(Error::unready(error)), reason),
            None if reason == Reason::NoTimeLeft => refusal(ErrorKind::Deadline, reason),
            None => refusal(ErrorKind::Overloaded, reason),
        })?;
        let mut state = record.lock();
        let attempt = state.attempt_mut(at);
        if attempt.ending.is_some() {
            return Err(refusal(ErrorKind::Cancelled, Reason::NoTimeLeft));
        }
        (attempt.phase, attempt.started) = (Phase::Unknown, record.now());
        Ok(inner)
    }

    /// Waits out what the upstream has asked for, if that fits.
    pub(crate) async fn wait_as_directed(&self) -> Result<(), Reason> {
        let (record, at) = (self.record(), self.visit.at);
        let start = {
            let (state, now) = (record.lock(), record.now());
            let scope = state.scope(at);
            if scope.clear_at(now) - now > scope.max_wait() {
                return Err(Reason::WaitTooLong);
            }
            gate::pause(&state, at, now, Nanos::ZERO, Nanos::ZERO)?
        };
        self.sleep_until(start).await;
        Ok(())
    }

    async fn reconcile_first(&self) -> Result<(), Refusal> {
        let (mut answer, reason) = refusal(ErrorKind::DuplicateRisk, Reason::DuplicateRisk);
        if let Some(examining) = self.resender.rule.examine(self, &mut answer) {
            examining.await;
        }
        let (mut state, at) = (self.record().lock(), self.visit.at);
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
