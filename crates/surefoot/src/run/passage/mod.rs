mod later;
mod relay;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Response;
use http::request::Parts;
use tower::BoxError;

use self::relay::Relay;
use super::{Run, TargetKind};
use crate::call::{Entry, Guard, Visit};
use crate::http_service::Answer;
use crate::resend::Replay;
use crate::{Body, Error, HttpBody, RetryBudget};

/// One request's way through one run, down and back up.
pub(super) struct Passage {
    visit: Visit,
    run: Arc<Run>,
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
    /// The layers have their turn. With a relay, the first attempt is still running.
    Later(BoxFuture<'static, Answer>, Option<Box<Relay>>),
    Done,
}

/// What keeps a first attempt from going straight on.
enum Setback {
    Refused(Error),
    HeldBy(usize),
}

impl Passage {
    #[inline(always)]
    pub(super) fn new(run: Arc<Run>) -> Self {
        Self { visit: Visit::default(), run, snapshot: Snapshot::None, stage: Stage::Done }
    }

    /// Joins the request's call or starts one, registers the run's rules and takes its snapshot.
    /// `body` is there if any layer re-sends.
    pub(super) fn enter(&mut self, head: &mut Parts, body: Option<&mut Body>) {
        let Self { visit, run, snapshot, stage } = self;
        let mut shared = visit.open(head);
        let setback = visit.register(head, run.descent, &mut shared, |entry| {
            // Every rule is registered even after one refuses, so that all hold for what follows.
            let refusal = run.readers.iter().fold(None, |refusal, level| refusal.or(level.rule.register(entry).err()));
            // After them, so that a reserve comes off a deadline that the caller stated too.
            run.limits.apply(entry);
            let holder = body.filter(|_| run.resends).and_then(|body| {
                take_snapshot(run, entry, body, snapshot);
                find_holder(run, entry)
            });
            refusal.map(Setback::Refused).or(holder.map(Setback::HeldBy)).or_else(|| {
                let guard = Guard::new(entry.state, *entry.at).map(|mut guard| {
                    run.hedges.iter().for_each(|delay| guard.wake_by(entry.now() + delay.current()));
                    *stage = Stage::First(guard);
                });
                guard.err().map(Setback::Refused)
            })
        });
        match setback {
            Some(Setback::Refused(error)) => self.stage = self.refuse(error),
            Some(Setback::HeldBy(level)) => self.stage = self.hold(level),
            None => {}
        }
    }

    /// Sets the surroundings of the inner service's `call`, unless the request is not to be passed on now.
    #[inline(always)]
    pub(super) fn inside(&self) -> Option<impl Sized + use<>> {
        match &self.stage {
            Stage::First(guard) => Some(guard.enter(&self.visit.record)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn poll<F, B, E>(&mut self, mut first: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Poll<Answer>
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        let (Stage::First(guard), Some(future)) = (&mut self.stage, first.as_mut().as_pin_mut()) else {
            return self.poll_beside(first, cx);
        };
        let Poll::Ready(mut answer) = guard.poll(future, &self.visit.record, self.visit.at, cx) else {
            if !guard.has_woken() || self.run.hedges.is_empty() {
                return Poll::Pending;
            }
            self.start_race();
            return self.poll_beside(first, cx);
        };
        let is_over = self.settle(&mut answer);
        // Stops the work, and frees any permit, before the layers decide or wait.
        first.set(None);
        if is_over { Poll::Ready(answer) } else { self.recover(answer, cx) }
    }

    /// Notes the first attempt's answer, and lets it leave if no layer has anything to decide.
    fn settle(&mut self, answer: &mut Answer) -> bool {
        self.stage = Stage::Done;
        let (run, at) = (&self.run, self.visit.at);
        self.visit.settle(answer, |state, ending| {
            // After a failure, or once it is slow, the race takes these notes.
            for delay in run.hedges.iter().filter(|_| ending.is_success() && state.may_hedge(at)) {
                delay.note_slow(false);
                delay.note_latency(|| state.now() - state.attempt(at).started);
            }
            ending.is_success() || !run.resends
        })
    }
}

#[inline]
fn take_snapshot(run: &Run, entry: &mut Entry<'_>, body: &mut Body, snapshot: &mut Snapshot) {
    if let Some(shared) = entry.replay.take() {
        *snapshot = Snapshot::Shared(shared);
        return;
    }
    let destination = RetryBudget::destination(&entry.request.uri);
    let scope = entry.scope();
    let is_nested = std::mem::replace(&mut scope.resends, true);
    scope.destination = destination;
    *snapshot = Snapshot::Own(Replay::record(entry.request, body, is_nested));
    if let (Some(cap), Snapshot::Own(replay)) = (run.limits.replay_cap, snapshot) {
        replay.body.set_cap(cap);
    }
}

/// The layer that must hold the first attempt back, for a look-up or a wait, if any must.
#[inline]
fn find_holder(run: &Run, entry: &Entry<'_>) -> Option<usize> {
    let (now, scope) = (entry.now(), entry.state.scope(*entry.at));
    // Only a cool-down or a resumed operation can hold a first attempt.
    if scope.cooling().is_none() && !scope.key().is_some_and(|key| key.is_stored) {
        return None;
    }
    let lookup = run.levels.iter().position(|level| level.rule.reconciles());
    lookup.filter(|_| entry.state.needs_reconciling(*entry.at)).or_else(|| {
        let must_wait = scope.clear_at(now) > now;
        // A key may expire during the wait, so a layer that can then reconcile is the one to wait.
        let sends_on =
            |level: &Arc<super::Level>| level.target.as_ref().is_some_and(|target| target.kind != TargetKind::Fallback);
        lookup.or_else(|| run.levels.iter().rposition(sends_on)).filter(|_| must_wait)
    })
}
