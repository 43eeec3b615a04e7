use std::sync::Arc;

use http::request::Parts;

use super::ticket::Stub;
use super::{Position, Record, Scope, State, Ticket};
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::resend::Replay;
use crate::{Deadline, Ending, Report, Safety, keys};

/// One run's part in one call, from the request's entry to the answer's exit.
#[derive(Default)]
pub(crate) struct Visit {
    pub(crate) record: Record,
    /// Where the request is when it leaves the run.
    pub(crate) at: Position,
    /// Unset where the run is the rest of one that is sending the request again.
    stamps_report: bool,
    /// Whether this run started the call, and has yet to finish it.
    owns_call: bool,
}

/// What a layer sees while it registers its rules.
pub(crate) struct Entry<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) at: &'a Position,
    pub(crate) request: &'a mut Parts,
    /// The snapshot, if an earlier attempt took one. A layer that alters the request must clear it.
    pub(crate) replay: &'a mut Option<Arc<Replay>>,
}

impl Entry<'_> {
    #[inline]
    pub(crate) fn scope(&mut self) -> &mut Scope {
        self.state.scope_mut(*self.at)
    }

    /// When the request entered this run.
    #[inline]
    pub(crate) fn now(&self) -> Nanos {
        self.state.attempt(*self.at).started
    }

    /// Reads what may have changed since a Surefoot layer last saw the request.
    #[inline]
    fn begin_run(&mut self, is_new_call: bool) {
        if !is_new_call {
            let now = self.state.now();
            self.state.attempt_mut(*self.at).started = now;
            self.state.by_method = self.state.by_method.max(Safety::of(&self.request.method));
            if self.state.is_inbound {
                // A handler that forwards its request must outlive it, as it does its other calls.
                let scope = self.scope();
                scope.work_by = scope.work_by.min(scope.nested_by(scope.deadline, scope.since));
            }
        }
        let extensions = &self.request.extensions;
        self.state.pinned = extensions.get().copied().or(self.state.pinned);
        if is_new_call
            && extensions.get::<Deadline>().is_none_or(|own| own.keeps_inherited)
            && let Some(inherited) = Deadline::current()
        {
            self.state.tighten_to(*self.at, inherited);
        }
        keys::take_up_operation(self);
    }
}

impl Visit {
    /// Joins the request's call, or starts one. Returns the snapshot of a run that is sending the
    /// request again.
    #[inline(always)]
    pub(crate) fn open(&mut self, request: &mut Parts) -> Option<Arc<Replay>> {
        if let Some(ticket) = request.extensions.get_mut::<Ticket>()
            && let Some(Stub { record, at, replay }) = ticket.0.take()
            && !record.lock().attempt(at).is_answered()
        {
            (self.record, self.at, self.stamps_report) = (record, at, replay.is_none());
            return replay;
        }
        (self.record, self.stamps_report, self.owns_call) = (Record::start(request), true, true);
        None
    }

    /// Lets a run register its rules, and moves the request by `descent` to the run's bottom.
    #[inline(always)]
    pub(crate) fn register<T>(
        &mut self,
        request: &mut Parts,
        descent: Position,
        replay: &mut Option<Arc<Replay>>,
        register: impl FnOnce(&mut Entry<'_>) -> T,
    ) -> T {
        self.at = self.at.after(descent);
        let mut state = self.record.lock();
        state.attempt_mut(self.at).depth = self.at.depth;
        let mut entry = Entry { state: &mut state, at: &self.at, request, replay };
        if self.stamps_report {
            entry.begin_run(self.owns_call);
        }
        let registered = register(&mut entry);
        drop(state);
        Ticket::attach(&mut request.extensions, Stub { record: self.record.clone(), at: self.at, replay: None });
        registered
    }

    /// Notes what came back to the run, and lets it leave if `is_over` says so, under one lock.
    #[inline]
    pub(crate) fn settle(&mut self, answer: &mut Answer, is_over: impl FnOnce(&State, Ending) -> bool) -> bool {
        let state = &mut *self.record.lock();
        let ending = state.settle_answer(self.at, answer);
        let is_over = is_over(state, ending);
        if is_over && self.stamps_report {
            stamp(state, &mut self.owns_call, answer, ending);
        }
        is_over
    }

    /// Hands the answer to what is above the run.
    pub(crate) fn leave(&mut self, answer: &mut Answer) {
        if self.stamps_report {
            let ending = Ending::of(answer);
            stamp(&mut self.record.lock(), &mut self.owns_call, answer, ending);
        }
    }
}

#[inline]
fn stamp(state: &mut State, owns_call: &mut bool, answer: &mut Answer, ending: Ending) {
    if std::mem::take(owns_call) {
        state.finish(Some(ending));
    } else {
        state.update_operation();
    }
    match answer {
        Ok(response) if !state.is_eventful => {
            // Any report that it holds is another call's, passed on by a handler.
            if !response.extensions().is_empty() {
                response.extensions_mut().remove::<Report>();
            }
            return;
        }
        Ok(response) => drop(response.extensions_mut().insert(state.report(ending))),
        Err(error) => error.set_report(state.report(ending)),
    }
    state.tell_hop(ending);
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if self.owns_call {
            self.record.lock().finish(None);
        }
    }
}
