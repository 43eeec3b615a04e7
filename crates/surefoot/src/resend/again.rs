//! The slow path: everything that follows a failure, or comes before a held first attempt.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::{HeaderValue, Request};
use tokio::time::{sleep_until, timeout_at};
use tower::ServiceExt;
use tower_service::Service;

use super::gate::{self, Pass};
use super::{Plan, Replay, Resender};
use crate::call::{Guard, Position, Record, Sent, Ticket, Tried, Visit};
use crate::http_service::{Answer, BoxedService};
use crate::nanos::Nanos;
use crate::{Body, DEGRADED, Decision, Ending, Error, ErrorKind, Facts, Phase, Reason};

/// A layer's hold on a call that it may send again.
pub(crate) struct Resending {
    pub(crate) visit: Visit,
    pub(crate) replay: Arc<Replay>,
    pub(super) resender: Arc<Resender>,
}

impl Resending {
    pub(crate) fn record(&self) -> &Arc<Record> {
        &self.visit.record
    }

    pub(crate) fn hedge_delay(&self) -> Option<&crate::hedge::Delay> {
        self.resender.rule.hedge()
    }

    pub(crate) fn may_hedge(&self) -> bool {
        let state = self.record().lock();
        state.safety(state.scope(self.visit.at)) != crate::Safety::Write && !state.is_upgrade
    }

    /// Sends the request again for as long as the rule and the gate agree to.
    pub(super) async fn recover(mut self, mut answer: Answer) -> Answer {
        while !Ending::of(&answer).is_success() {
            if let Some(examining) = self.resender.rule.examine(&self, &mut answer) {
                examining.await;
            }
            let Some(pass) = self.decide(&mut answer) else { break };
            let is_fallback = matches!(pass.decision, Decision::FallBack(_));
            self.park(&mut answer, pass.start).await;
            match self.prepare(pass).await {
                Ok(attempt) => {
                    drop(answer);
                    answer = attempt.await;
                }
                Err(reason) => {
                    self.record().lock().decide(Decision::Stop(reason));
                    break;
                }
            }
            if is_fallback {
                if let Ok(response) = &mut answer {
                    response.headers_mut().insert(DEGRADED, HeaderValue::from_static("true"));
                }
                break;
            }
        }
        self.visit.leave(&mut answer);
        answer
    }

    fn decide(&self, answer: &mut Answer) -> Option<Pass> {
        let (record, at) = (self.record(), self.visit.at);
        let mut state = record.lock();
        if let (Err(error), Some(mut cause)) = (&mut *answer, self.replay.body.failure()) {
            cause.claim(record);
            *error = cause;
            state.settle(record, at, error.ending(), None);
        }
        let now = record.now();
        let facts = Facts::gather(&state, at, now, answer);
        let plan = self.resender.rule.plan(&facts, &state, at).filter(|_| !facts.ending.is_success())?;
        let pass = plan.and_then(|plan| gate::admit(&mut state, at, now, plan, Some(&facts), &self.replay));
        state.decide(pass.as_ref().map_or_else(|&reason| Decision::Stop(reason), |pass| pass.decision));
        pass.ok()
    }

    /// Asks the gate for a second attempt beside one that is still running.
    pub(crate) fn admit_hedge(&self) -> Result<Pass, Reason> {
        let record = self.record();
        let mut state = record.lock();
        let pass = gate::admit(&mut state, self.visit.at, record.now(), Plan::Hedge, None, &self.replay)?;
        record.mark_eventful();
        state.decide(pass.decision);
        Ok(pass)
    }

    /// Keeps a failed response in case no later attempt starts, but not its connection or permits.
    async fn park(&self, answer: &mut Answer, until: Nanos) {
        let Ok(response) = answer else { return };
        let body = response.body_mut();
        if self.by(until, body.read_ahead()).await.flatten().is_none() {
            let why = "this response's body was discarded for an attempt that then could not start";
            *body = Body::failed(Error::new(ErrorKind::Cancelled, Phase::Body, why));
        }
    }

    /// Runs `work` until the moment `limit`, and polls it once even if that has passed.
    async fn by<F: Future>(&self, limit: Nanos, work: F) -> Option<F::Output> {
        if limit <= self.record().now() {
            return work.now_or_never();
        }
        timeout_at(self.record().instant(limit), work).await.ok()
    }

    /// Runs `work` for as long as the deadline allows.
    pub(crate) async fn in_time<F: Future>(&self, work: F) -> Option<F::Output> {
        let limit = self.record().lock().work_by(self.visit.at);
        self.by(limit, work).await
    }

    pub(crate) async fn sleep_until(&self, moment: Nanos) {
        if moment > self.record().now() {
            sleep_until(self.record().instant(moment)).await;
        }
    }

    /// Waits for the pass's start and for readiness, then gives the attempt to await.
    pub(crate) async fn prepare(&self, pass: Pass) -> Result<impl Future<Output = Answer>, Reason> {
        let Pass { decision, mut at, start, body } = pass;
        let mut request = self.replay.request(body)?;
        let is_fallback = matches!(decision, Decision::FallBack(_));
        let target = self.resender.target.lock().clone();
        let target = self.ready(target, at, start, !is_fallback).await.map_err(|(reason, _)| reason)?;

        let record = self.record();
        let mut state = record.lock();
        let now = record.now();
        at.attempt = state.attempts.len() as u32;
        if is_fallback {
            if let Some(key) = state.scope(at).key() {
                key.withdraw_from(request.headers_mut());
            }
            let child = state.scope(at).child(at.attempt, now);
            at.scope = state.scopes.len() as u16;
            state.scopes.push(child);
            state.duplicate_risk |= decision.reason() == Reason::DuplicateRiskAccepted;
        }
        state.attempts.push(Tried::new(at, now));
        state.trace.start_attempt();
        Ok(self.send(target, self.resender.target_is_direct, at, request))
    }

    pub(super) async fn send(
        &self,
        mut target: BoxedService,
        direct: bool,
        at: Position,
        mut request: Request<Body>,
    ) -> Answer {
        let record = self.record();
        let guard = Guard::unless(direct, &record.lock(), at);
        request.extensions_mut().insert(Ticket::new(record.clone(), at, direct, Some(self.replay.clone())));
        let mut sent = pin!(Sent::new(record, guard, move || target.call(request)));
        poll_fn(|cx| sent.as_mut().poll(record, at, cx)).await
    }

    /// Readies a fresh clone of `target` once `start` has come. It holds no permit until then.
    pub(super) async fn ready(
        &self,
        template: BoxedService,
        at: Position,
        mut start: Nanos,
        same_upstream: bool,
    ) -> Result<BoxedService, (Reason, Option<Error>)> {
        let record = self.record();
        let give_up = start.max(record.now()) + record.lock().scope(at).max_wait();
        loop {
            self.sleep_until(start).await;
            let limit = {
                let state = record.lock();
                state.work_by(at) - state.scope(at).useful_attempt
            };
            let ready = self.by(limit, template.clone().ready_oneshot()).await.ok_or((Reason::NoTimeLeft, None))?;
            let ready = ready.map_err(|error| (Reason::NotReady, Some(error)))?;

            let (state, now) = (record.lock(), record.now());
            if !state.has_time_for_attempt(at, now) {
                return Err((Reason::NoTimeLeft, None));
            }
            // Another call, or a hedge of this one, may have been told to wait in the meantime.
            if !same_upstream || state.scope(at).clear_at(now) <= now {
                return Ok(ready);
            }
            start = gate::pause(&state, at, now, Nanos::ZERO, Nanos::ZERO).map_err(|reason| (reason, None))?;
            if start > give_up {
                return Err((Reason::WaitTooLong, None));
            }
        }
    }
}
