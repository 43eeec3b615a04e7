//! Gives the layers of a run their turns, once its first attempt has failed, been held back or become slow.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Response;
use tower::BoxError;

use super::relay::Relay;
use super::{Passage, Snapshot, Stage};
use crate::call::Visit;
use crate::http_service::Answer;
use crate::resend::Resending;
use crate::run::descent;
use crate::{Ending, Error, HttpBody};

impl Passage {
    #[cold]
    pub(super) fn recover(&mut self, answer: Answer, cx: &mut Context<'_>) -> Poll<Answer> {
        self.stage = Stage::Later(self.ascend(self.run.levels.len(), std::future::ready(answer).boxed()), None);
        self.poll_later(cx)
    }

    fn poll_later(&mut self, cx: &mut Context<'_>) -> Poll<Answer> {
        let Stage::Later(later, _) = &mut self.stage else { panic!("polled after completion") };
        let mut answer = ready!(later.poll_unpin(cx));
        self.stage = Stage::Done;
        self.visit.leave(&mut answer);
        Poll::Ready(answer)
    }

    #[cold]
    pub(super) fn refuse(&mut self, error: Error) -> Stage {
        let mut answer = Err(error);
        self.visit.settle(&mut answer, |_, _| false);
        Stage::Later(self.ascend(self.run.levels.len(), std::future::ready(answer).boxed()), None)
    }

    /// The layer at `level` waits, and then sends the first attempt as it would a later one.
    #[cold]
    pub(super) fn hold(&mut self, level: usize) -> Stage {
        let held = self.resending(level).map(|call| call.hold().boxed());
        Stage::Later(self.ascend(level, held.expect("a holder has a target and a snapshot")), None)
    }

    /// A hedge may be due, so the layers get their turn before the first attempt has ended.
    #[cold]
    pub(super) fn start_race(&mut self) {
        if let Stage::First(guard) = std::mem::replace(&mut self.stage, Stage::Done) {
            let (relay, stand_in) = Relay::new(guard);
            self.stage = Stage::Later(self.ascend(self.run.levels.len(), stand_in), Some(Box::new(relay)));
        }
    }

    /// Polls the layers, and the first attempt for as long as they wait for it.
    #[cold]
    pub(super) fn poll_beside<F, B, E>(&mut self, mut first: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Poll<Answer>
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        let Visit { record, at, .. } = &self.visit;
        if let Stage::Later(_, slot) = &mut self.stage
            && let (Some(relay), Some(future)) = (slot.as_mut(), first.as_mut().as_pin_mut())
            && let Poll::Ready(mut answer) = relay.guard.poll(future, record, *at, cx)
        {
            record.lock().settle_answer(*at, &mut answer);
            first.set(None);
            slot.take().expect("it was just used").pass_on(answer);
        }
        let answer = self.poll_later(cx);
        match &mut self.stage {
            Stage::Later(_, Some(relay)) if !relay.is_abandoned() => return answer,
            Stage::Later(_, slot) => *slot = None,
            _ => {}
        }
        first.set(None);
        answer
    }

    /// Gives each of the first `levels` layers its turn with the answer, from the bottom up.
    fn ascend(&mut self, levels: usize, answer: BoxFuture<'static, Answer>) -> BoxFuture<'static, Answer> {
        let calls: Vec<_> = (0..levels).filter_map(|level| self.resending(level)).collect();
        ascend(calls, answer)
    }

    fn resending(&mut self, level: usize) -> Option<Resending> {
        self.run.levels[level].target.as_ref()?;
        let replay = match std::mem::replace(&mut self.snapshot, Snapshot::None) {
            Snapshot::None => return None,
            Snapshot::Own(replay) => Arc::new(replay),
            Snapshot::Shared(replay) => replay,
        };
        self.snapshot = Snapshot::Shared(replay.clone());
        let at = self.visit.at.before(descent(&self.run.levels[level + 1..]));
        Some(Resending::new(self.visit.record.clone(), at, replay, self.run.levels[level].clone()))
    }
}

fn ascend(mut calls: Vec<Resending>, below: BoxFuture<'static, Answer>) -> BoxFuture<'static, Answer> {
    Box::pin(async move {
        let mut answer = match calls.iter().position(|call| call.hedge_delay().is_some()) {
            Some(hedge) => {
                let first = ascend(calls.split_off(hedge + 1), below);
                crate::hedge::race(calls.remove(hedge), first).await
            }
            None => below.await,
        };
        while let Some(call) = calls.pop().filter(|_| !Ending::of(&answer).is_success()) {
            call.recover(&mut answer).await;
        }
        answer
    })
}
