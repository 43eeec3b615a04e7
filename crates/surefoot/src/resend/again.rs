//! What follows a failure: decide, wait, get ready, send.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{BoxFuture, Either, poll_immediate, select};
use http::{HeaderValue, Request};
use tokio::time::{sleep_until, timeout_at};
use tower::ServiceExt;
use tower_service::Service;

use super::gate::{self, Pass};
use super::{Plan, Replay};
use crate::call::{Guard, Position, Record, Stub, Ticket, Tried};
use crate::http_service::{Answer, BoxedService};
use crate::nanos::Nanos;
use crate::run::{Level, Rule, Run, Target, TargetKind, descent};
use crate::{Body, DEGRADED, Decision, Ending, Error, ErrorKind, Facts, Phase, Reason};

/// One layer's hold on a call that it may send again.
#[derive(Clone)]
pub(crate) struct Resending {
    record: Record,
    pub(crate) at: Position,
    pub(crate) replay: Arc<Replay>,
    run: Arc<Run>,
    level: usize,
}

impl Resending {
    /// That of the run's lowest layer, below which the request is `at`.
    pub(crate) fn new(record: Record, at: Position, replay: Arc<Replay>, run: Arc<Run>) -> Self {
        Self { record, at, replay, level: run.levels.len() - 1, run }
    }

    /// Hands it to the layer at `level`, which must be no lower.
    pub(crate) fn rise_to(&mut self, level: usize) -> &mut Self {
        self.at = self.at.before(descent(&self.run.levels[level + 1..=self.level]));
        self.level = level;
        self
    }

    pub(crate) fn levels(&self) -> &[Arc<Level>] {
        &self.run.levels
    }

    pub(crate) fn rule(&self) -> &dyn Rule {
        &*self.levels()[self.level].rule
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    fn target(&self) -> &Target {
        self.levels()[self.level].target.as_ref().expect("only a layer with a target re-sends")
    }

    /// Sends the request again for as long as the rule and the gate agree to.
    pub(crate) async fn recover(&self, answer: &mut Answer) {
        while !Ending::of(answer).is_success() {
            if let Some(examining) = self.rule().examine(self, answer) {
                examining.await;
            }
            let Some(pass) = self.decide(answer) else { break };
            let is_fallback = matches!(pass.decision, Decision::FallBack(_));
            // Boxed, so that only a layer which does send again makes room for it.
            if let Err(reason) = Box::pin(self.replace(answer, pass)).await {
                return self.record().lock().decide(Decision::Stop(reason));
            }
            if is_fallback {
                if let Ok(response) = answer {
                    // A full header map takes no more. The report says it too.
                    _ = response.headers_mut().try_insert(DEGRADED, HeaderValue::from_static("true"));
                }
                break;
            }
        }
    }

    /// Replaces the answer with that of another attempt, unless that cannot start.
    async fn replace(&self, answer: &mut Answer, pass: Pass) -> Result<(), Reason> {
        let attempt = match select(pin!(park(answer)), pin!(self.prepare(pass))).await {
            Either::Left(((), preparing)) => preparing.await,
            Either::Right((prepared, _)) => prepared,
        }?;
        // Frees the failed response's connection.
        *answer = Err(Error::bare(ErrorKind::Cancelled, Phase::Unknown));
        *answer = attempt.await;
        Ok(())
    }

    fn decide(&self, answer: &mut Answer) -> Option<Pass> {
        let (record, at) = (self.record(), self.at);
        let mut state = record.lock();
        if let (Err(error), Some(mut cause)) = (&mut *answer, self.replay.body.failure()) {
            cause.claim(state.id());
            *error = cause;
            state.settle(at, error.ending(), None);
        }
        let now = record.now();
        let facts = Facts::gather(&state, at, now, answer);
        let plan = self.rule().plan(&facts, &state, at).filter(|_| !facts.ending.is_success())?;
        let pass = plan.and_then(|plan| gate::admit(&mut state, at, now, plan, Some(&facts), &self.replay));
        state.decide(pass.as_ref().map_or_else(|&reason| Decision::Stop(reason), |pass| pass.decision));
        pass.ok()
    }

    /// Asks the gate for a second attempt beside one that is still running.
    pub(crate) fn admit_hedge(&self) -> Result<Pass, Reason> {
        let record = self.record();
        let mut state = record.lock();
        let pass = gate::admit(&mut state, self.at, record.now(), Plan::Hedge, None, &self.replay)?;
        state.is_eventful = true;
        state.decide(pass.decision);
        Ok(pass)
    }

    /// Runs `work` until the moment `limit`, and polls it once even if that has passed.
    async fn by<F: Future>(&self, limit: Nanos, work: F) -> Option<F::Output> {
        let mut work = pin!(work);
        let at_once = poll_immediate(&mut work).await;
        if at_once.is_some() || limit <= self.record().now() {
            return at_once;
        }
        Box::pin(timeout_at(self.record().instant(limit), work)).await.ok()
    }

    /// Runs `work` for as long as the deadline allows.
    pub(crate) async fn in_time<F: Future>(&self, work: F) -> Option<F::Output> {
        let limit = self.record().lock().work_by(self.at);
        self.by(limit, work).await
    }

    pub(crate) async fn sleep_until(&self, moment: Nanos) {
        if moment > self.record().now() {
            sleep_until(self.record().instant(moment)).await;
        }
    }

    /// Waits for the pass's start and for readiness, then starts the attempt.
    pub(crate) async fn prepare(&self, pass: Pass) -> Result<BoxFuture<'static, Answer>, Reason> {
        let Pass { decision, mut at, granted, start, body } = pass;
        let is_fallback = matches!(decision, Decision::FallBack(_));
        let (target, now) = self.ready(at, granted, start, !is_fallback).await.map_err(|(reason, _)| reason)?;
        let mut request = self.replay.request(body)?;

        let record = self.record();
        let mut state = record.lock();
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
        drop(state);
        Ok(self.send(target, at, request))
    }

    /// Not `async`, so that the future has no need of room for the request.
    pub(super) fn send(
        &self,
        mut target: BoxedService,
        at: Position,
        mut request: Request<Body>,
    ) -> BoxFuture<'static, Answer> {
        let record = self.record();
        let is_rest_of_run = self.target().kind == TargetKind::RestOfRun;
        let replay = is_rest_of_run.then(|| self.replay.clone());
        Ticket::attach(request.extensions_mut(), Stub { record: record.clone(), at, replay });
        if is_rest_of_run {
            return target.call(request);
        }
        let guard = Guard::new(&record.lock(), at);
        match guard {
            Ok(guard) => {
                let attempt = (guard.enter(record), target.call(request)).1;
                Box::pin(guard.watch(attempt, record.clone(), at))
            }
            Err(refusal) => {
                let mut answer = Err(refusal);
                record.lock().settle_answer(at, &mut answer);
                Box::pin(std::future::ready(answer))
            }
        }
    }

    /// Readies a fresh clone of the target once `start` has come. It holds no permit until then.
    /// `now` is a recent reading of the clock, and it returns the latest.
    pub(super) async fn ready(
        &self,
        at: Position,
        mut now: Nanos,
        mut start: Nanos,
        same_upstream: bool,
    ) -> Result<(BoxedService, Nanos), (Reason, Option<Error>)> {
        let record = self.record();
        let give_up = start.max(now) + record.lock().scope(at).max_wait();
        loop {
            if start > now {
                self.sleep_until(start).await;
            }
            let limit = {
                let state = record.lock();
                state.work_by(at) - state.scope(at).useful_attempt
            };
            let target = self.target().service.lock().clone();
            let ready = self.by(limit, target.ready_oneshot()).await.ok_or((Reason::NoTimeLeft, None))?;
            let ready = ready.map_err(|error| (Reason::NotReady, Some(error)))?;

            let state = record.lock();
            now = state.now();
            if !state.has_time_for_attempt(at, now) {
                return Err((Reason::NoTimeLeft, None));
            }
            // Another call, or a hedge of this one, may have been told to wait in the meantime.
            if !same_upstream || state.scope(at).clear_at(now) <= now {
                return Ok((ready, now));
            }
            start = gate::pause(&state, at, now, Nanos::ZERO, Nanos::ZERO).map_err(|reason| (reason, None))?;
            if start > give_up {
                return Err((Reason::WaitTooLong, None));
            }
        }
    }
}

/// Keeps a failed response in case no later attempt starts, but not its connection.
async fn park(answer: &mut Answer) {
    if let Ok(response) = answer
        && Body::can_stall(response.body())
        && response.body_mut().read_ahead().await.is_none()
    {
        let why = "this response's body was discarded for an attempt that then could not start";
        *response.body_mut() = Body::failed(Error::new(ErrorKind::Cancelled, Phase::Body, why));
    }
}
