use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use http::request::Parts;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::state::Tried;
use super::{Guard, Position, Record, Scope, State, Ticket};
use crate::events::Trace;
use crate::http_service::Answer;
use crate::inbound::Hop;
use crate::nanos::Nanos;
use crate::resend::Replay;
use crate::{Deadline, Ending, Error, Report, Safety, keys};

/// One layer's part in one call, from the request's entry to the answer's exit.
pub(crate) struct Visit {
    pub(crate) record: Arc<Record>,
    pub(crate) at: Position,
    /// Whether this layer is the top of its run.
    stamps_report: bool,
    /// Whether this layer started the call, and has yet to finish it.
    owns_call: bool,
}

/// What a layer sees while it registers its rules.
pub(crate) struct Entry<'a> {
    pub(crate) record: &'a Arc<Record>,
    pub(crate) state: &'a mut State,
    pub(crate) at: &'a mut Position,
    pub(crate) request: &'a mut Parts,
    /// The run's snapshot. A layer that alters the request must clear it.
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

    pub(crate) fn tighten_to(&mut self, deadline: Deadline) {
        let (head, body) = deadline.counted_from(self.record.start);
        self.scope().tighten(head, body);
    }

    /// Reads what may have changed since a Surefoot layer last saw the request.
    #[inline]
    fn begin_run(&mut self, is_new_call: bool) {
        if !is_new_call {
            let now = self.record.now();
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
        let explicit = extensions.get::<Deadline>().copied();
        if let Some(explicit) = explicit {
            // Whether it covers the body is for `DeadlineLayer` to say.
            self.tighten_to(explicit.headers_only());
        }
        if is_new_call
            && explicit.is_none_or(|explicit| explicit.keeps_inherited)
            && let Some(inherited) = Deadline::current()
        {
            self.tighten_to(inherited);
        }
        keys::take_up_operation(self);
    }
}

impl Visit {
    /// Joins the request's call, or starts one, and lets the layer register its rules.
    ///
    /// `direct` says that the next service is a Surefoot layer. Otherwise this layer is the bottom
    /// of its run and gets a guard, or the error that keeps the attempt from starting.
    #[inline]
    pub(crate) fn enter<T>(
        request: &mut Parts,
        direct: bool,
        register: impl FnOnce(&mut Entry<'_>) -> T,
    ) -> (Self, Result<Option<Guard>, Error>, T) {
        let stub = request.extensions.get_mut::<Ticket>().and_then(|ticket| ticket.0.take());
        let is_new_call = stub.is_none();
        let (record, mut at, is_top, mut replay) = match stub {
            Some(stub) => (stub.record, stub.at, !stub.direct, stub.replay),
            None => (start(request), Position::default(), true, None),
        };
        at.depth = at.depth.saturating_add(1);

        let mut state = record.lock();
        state.attempt_mut(at).depth = at.depth;
        let mut entry = Entry { record: &record, state: &mut state, at: &mut at, request, replay: &mut replay };
        if is_top {
            entry.begin_run(is_new_call);
        }
        let registered = register(&mut entry);
        let guard = Guard::unless(direct, &state, at);
        drop(state);

        *request.extensions.get_or_insert_default() = Ticket::new(record.clone(), at, direct, replay);
        (Self { record, at, stamps_report: is_top, owns_call: is_new_call }, guard, registered)
    }

    /// Hands the answer to the layer above.
    #[inline]
    pub(crate) fn leave(&mut self, answer: &mut Answer) {
        if self.stamps_report {
            self.stamp(answer);
        }
    }

    fn stamp(&mut self, answer: &mut Answer) {
        let record = &self.record;
        let ending = Ending::of(answer);
        let mut state = record.lock();
        if std::mem::take(&mut self.owns_call) {
            state.finish(record, Some(ending));
        } else {
            state.update_operation(record);
        }
        match answer {
            // Any report that it holds is another call's, passed on by a handler.
            Ok(response) if !record.is_eventful() => return drop(response.extensions_mut().remove::<Report>()),
            Ok(response) => drop(response.extensions_mut().insert(state.report(record, ending))),
            Err(error) => error.set_report(state.report(record, ending)),
        }
        state.tell_hop(ending);
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if self.owns_call {
            self.record.lock().finish(&self.record, None);
        }
    }
}

fn start(request: &Parts) -> Arc<Record> {
    let state = State {
        attempts: SmallVec::from_buf([Tried::new(Position::default(), Nanos::ZERO)]),
        scopes: SmallVec::from_buf([Scope::new()]),
        granted: 1,
        retries: 0,
        by_method: Safety::of(&request.method),
        pinned: None,
        settled: None,
        reconciled: false,
        duplicate_risk: false,
        is_inbound: false,
        is_upgrade: false,
        hop: Hop::current(),
        trace: Trace::start(request),
    };
    Arc::new(Record { start: Instant::now(), eventful: AtomicBool::new(false), state: Mutex::new(state) })
}
