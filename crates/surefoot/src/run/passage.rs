use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Response;
use http::request::Parts;
use tower::BoxError;

use super::{Run, TargetKind, descent};
use crate::call::{Entry, Guard, Inside, Position, Visit};
use crate::http_service::Answer;
use crate::resend::{Replay, Resending};
use crate::{Body, Ending, Error, HttpBody, RetryBudget};

/// One request's way through one run, down and back up.
pub(super) struct Passage {
    visit: Visit,
    pub(super) run: Arc<Run>,
    /// Where the request was when it entered the run. `visit.at` is where it left.
    above: Position,
    snapshot: Snapshot,
    stage: Stage,
}

/// It is shared only once something has gone wrong.
enum Snapshot {
    None,
    Own(Replay),
    Shared(Arc<Replay>),
}

enum Stage {
    First(Guard),
    Later(BoxFuture<'static, Answer>),
    Done,
}

impl Passage {
    /// Registers the run's rules and takes its snapshot. `body` is there if any layer re-sends.
    pub(super) fn enter(run: Arc<Run>, head: &mut Parts, body: Option<&mut Body>) -> Box<Self> {
        let (mut above, mut snapshot, mut holder) = (Position::default(), Snapshot::None, None);
        let (visit, guard) = Visit::enter(head, |entry| {
            above = *entry.at;
            *entry.at = above.after(run.descent);
            // Every rule is registered even after one refuses, so that the limits hold for what follows.
            let refusal = run.levels.iter().fold(None, |refusal, level| refusal.or(level.rule.register(entry).err()));
            if let Some(body) = body.filter(|_| run.resends) {
                snapshot = take_snapshot(&run, entry, body);
                holder = find_holder(&run, entry);
            }
            refusal.map_or(Ok(()), Err)
        });
        let mut passage = Box::new(Self { visit, run, above, snapshot, stage: Stage::Done });
        passage.stage = match (guard, holder) {
            (Ok(Ok(guard)), None) => Stage::First(guard),
            (Ok(_), Some(level)) => passage.hold(level),
            (Ok(Err(error)) | Err(error), _) => passage.refuse(error),
        };
        passage
    }

    /// The surroundings of the inner service's `call`, unless the request is not to be passed on now.
    #[inline]
    pub(super) fn inside(&self) -> Option<Inside> {
        match &self.stage {
            Stage::First(guard) => Some(guard.enter(&self.visit.record)),
            _ => None,
        }
    }

    #[inline(never)]
    pub(super) fn poll<F, B, E>(&mut self, mut first: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Poll<Answer>
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        let (Stage::First(guard), Some(future)) = (&mut self.stage, first.as_mut().as_pin_mut()) else {
            return self.poll_later(cx);
        };
        let mut answer = ready!(guard.poll(future, &self.visit.record, self.visit.at, cx));
        let is_over = self.settle(&mut answer);
        // Stops the work, and frees any permit, before the layers decide or wait.
        first.set(None);
        if is_over { Poll::Ready(answer) } else { self.recover(answer, cx) }
    }

    /// Notes the first attempt's answer, and lets it leave if no layer has anything to decide.
    fn settle(&mut self, answer: &mut Answer) -> bool {
        self.stage = Stage::Done;
        self.visit.settle(answer, |ending| ending.is_success() || !self.run.resends)
    }

    #[cold]
    fn recover(&mut self, answer: Answer, cx: &mut Context<'_>) -> Poll<Answer> {
        self.stage = self.ascend(self.run.levels.len(), std::future::ready(answer).boxed());
        self.poll_later(cx)
    }

    fn poll_later(&mut self, cx: &mut Context<'_>) -> Poll<Answer> {
        let Stage::Later(later) = &mut self.stage else { panic!("polled after completion") };
        let mut answer = ready!(later.poll_unpin(cx));
        self.stage = Stage::Done;
        self.visit.leave(&mut answer);
        Poll::Ready(answer)
    }

    #[cold]
    fn refuse(&mut self, error: Error) -> Stage {
        let mut answer = Err(error);
        self.visit.settle(&mut answer, |_| false);
        self.ascend(self.run.levels.len(), std::future::ready(answer).boxed())
    }

    /// The layer at `level` waits, and then sends the first attempt as it would a later one.
    #[cold]
    fn hold(&mut self, level: usize) -> Stage {
        let held = self.resending(level).map(|call| call.hold().boxed());
        self.ascend(level, held.expect("a holder has a target and a snapshot"))
    }

    /// A hedge has to watch the first attempt, so here that too goes the way of later ones.
    pub(super) fn race<F, B, E>(&mut self, first: F)
    where
        F: Future<Output = Result<Response<B>, E>> + Send + 'static,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        if let Stage::First(guard) = std::mem::replace(&mut self.stage, Stage::Done) {
            let first = guard.watch(first, self.visit.record.clone(), self.visit.at).boxed();
            self.stage = self.ascend(self.run.levels.len(), first);
        }
    }

    /// Gives each of the first `levels` layers its turn with the answer, from the bottom up.
    fn ascend(&mut self, levels: usize, answer: BoxFuture<'static, Answer>) -> Stage {
        let calls: Vec<_> = (0..levels).filter_map(|level| self.resending(level)).collect();
        Stage::Later(ascend(calls, answer))
    }

    fn resending(&mut self, level: usize) -> Option<Resending> {
        self.run.levels[level].target.as_ref()?;
        let replay = match std::mem::replace(&mut self.snapshot, Snapshot::None) {
            Snapshot::None => return None,
            Snapshot::Own(replay) => Arc::new(replay),
            Snapshot::Shared(replay) => replay,
        };
        self.snapshot = Snapshot::Shared(replay.clone());
        let at = self.above.after(descent(&self.run.levels[..=level]));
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
            answer = Box::pin(call.recover(answer)).await;
        }
        answer
    })
}

#[inline]
fn take_snapshot(run: &Run, entry: &mut Entry<'_>, body: &mut Body) -> Snapshot {
    if let Some(shared) = entry.replay.take() {
        return Snapshot::Shared(shared);
    }
    let destination = RetryBudget::destination(&entry.request.uri);
    let scope = entry.scope();
    (scope.resends, scope.destination) = (true, destination);
    let replay = Replay::record(entry.request, body);
    if let Some(cap) = run.replay_cap {
        replay.body.set_cap(cap);
    }
    Snapshot::Own(replay)
}

/// The layer that must hold the first attempt back, for a look-up or a wait, if any must.
#[inline]
fn find_holder(run: &Run, entry: &Entry<'_>) -> Option<usize> {
    let (now, scope) = (entry.now(), entry.state.scope(*entry.at));
    scope.rare()?;
    let lookup = run.levels.iter().position(|level| level.rule.reconciles());
    lookup.filter(|_| entry.state.needs_reconciling(*entry.at)).or_else(|| {
        let must_wait = scope.clear_at(now) > now;
        // A key may expire during the wait, so a layer that can then reconcile is the one to wait.
        let sends_on =
            |level: &Arc<super::Level>| level.target.as_ref().is_some_and(|target| target.kind != TargetKind::Fallback);
        lookup.or_else(|| run.levels.iter().rposition(sends_on)).filter(|_| must_wait)
    })
}
