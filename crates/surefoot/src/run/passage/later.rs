//! Gives the layers of a run their turns, once its first attempt has failed, been held back or become slow.

use std::ops::Range;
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
        let held = self.resending().map(|mut call| {
            call.rise_to(level);
            call.hold().boxed()
        });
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
        match self.resending() {
            Some(call) => ascend(call, 0..levels, answer),
            None => answer,
        }
    }

    /// `None` if no layer of the run sends anything again.
    fn resending(&mut self) -> Option<Resending> {
        let replay = match std::mem::replace(&mut self.snapshot, Snapshot::None) {
            Snapshot::None => return None,
            Snapshot::Own(replay) => Arc::new(replay),
            Snapshot::Shared(replay) => replay,
        };
        self.snapshot = Snapshot::Shared(replay.clone());
        Some(Resending::new(self.visit.record.clone(), self.visit.at, replay, self.run.clone()))
    }
}

fn ascend(
    mut call: Resending,
    mut levels: Range<usize>,
    below: BoxFuture<'static, Answer>,
) -> BoxFuture<'static, Answer> {
    Box::pin(async move {
        let mut answer = match levels.clone().find(|&level| call.levels()[level].rule.hedge().is_some()) {
            Some(hedge) => {
                let first = ascend(call.clone(), hedge + 1..std::mem::replace(&mut levels.end, hedge), below);
                crate::hedge::race(call.rise_to(hedge), first).await
            }
            None => below.await,
        };
        while let Some(level) = levels.next_back().filter(|_| !Ending::of(&answer).is_success()) {
            if call.levels()[level].target.is_some() {
                call.rise_to(level).recover(&mut answer).await;
            }
        }
        answer
    })
}
