use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Request;
use tower::BoxError;

use crate::call::{CallId, Position, Record, Ticket};
use crate::inbound::Hop;
use crate::nanos::Nanos;
use crate::{Deadline, Ending, Error, ErrorKind, Outcome, Phase};

/// A transport's handle on the attempt that it carries. It also works with no layer above.
pub struct Dispatch {
    source: Source,
    /// Whether this handle has said that nothing has left yet.
    holds: AtomicBool,
}

#[derive(Clone)]
enum Source {
    Call(Record, Position),
    Alone(Option<Deadline>),
}

/// What the cross-hop headers say about an attempt.
pub(super) struct Standing {
    pub(super) time_left: Option<Duration>,
    pub(super) covers_body: bool,
    /// Earlier attempts that may have reached the same upstream.
    pub(super) earlier_attempts: usize,
    pub(super) serves_a_retry: bool,
}

impl Dispatch {
    /// The handle for a request that is passed on to another service, as a pool's is.
    pub fn of<B>(request: &Request<B>) -> Self {
        let stub = request.extensions().get::<Ticket>().and_then(|ticket| ticket.0.as_ref());
        Self::new(stub.map(|stub| Source::Call(stub.record.clone(), stub.at)), request)
    }

    /// The handle for a request that goes from here to the network. It costs less than
    /// [`of`](Self::of), but the request leaves its call: a layer further down would start another.
    pub fn take<B>(request: &mut Request<B>) -> Self {
        let stub = Ticket::collect(request.extensions_mut());
        Self::new(stub.map(|stub| Source::Call(stub.record, stub.at)), request)
    }

    fn new<B>(call: Option<Source>, request: &Request<B>) -> Self {
        let alone = || Source::Alone(Deadline::in_force(request.extensions().get().copied()));
        Self { source: call.unwrap_or_else(alone), holds: AtomicBool::new(false) }
    }

    /// The time until the attempt is cut off, by its own timeout or by the deadline.
    #[must_use]
    pub fn time_left(&self) -> Option<Duration> {
        match &self.source {
            Source::Call(record, at) => (record.lock().cutoff(*at).0 - record.now()).finite(),
            Source::Alone(deadline) => deadline.map(Deadline::time_left),
        }
    }

    /// Which limit has passed, if one has: [`ErrorKind::Timeout`] or [`ErrorKind::Deadline`]. It
    /// explains the error of a library that runs a timer of its own from the time left.
    #[must_use]
    pub fn expired(&self) -> Option<ErrorKind> {
        match &self.source {
            Source::Call(record, at) => {
                let (cutoff, kind) = record.lock().cutoff(*at);
                (cutoff <= record.now()).then_some(kind)
            }
            Source::Alone(deadline) => deadline.filter(|it| it.time_left().is_zero()).map(|_| ErrorKind::Deadline),
        }
    }

    /// Says how far the attempt has got, so that a timeout above names the phase.
    ///
    /// While the phase is [unprocessed](Phase::is_unprocessed), dropping the future must send
    /// nothing: a write that times out there is sent again. So enter a later phase *before* anything
    /// that could send, or [`Phase::Unknown`] before calling a service that will not say.
    ///
    /// # Errors
    ///
    /// On leaving an unprocessed phase, if the attempt must no longer be sent: it was given up, time
    /// is short, or its key is about to expire. Return the error.
    pub fn enter(&self, phase: Phase) -> Result<(), Error> {
        let Source::Call(record, at) = &self.source else { return Ok(()) };
        let mut state = record.lock();
        let attempt = state.attempt(*at);
        let was = attempt.phase;
        if was.is_unprocessed() && !phase.is_unprocessed() && !attempt.is_answered() {
            let verdict =
                if attempt.ending.is_some() { Err(ErrorKind::Cancelled) } else { state.may_start(*at, record.now()) };
            verdict.map_err(|kind| Error::bare(kind, was).about(state.id()))?;
        }
        state.attempt_mut(*at).phase = phase;
        self.holds.store(phase.is_unprocessed(), Ordering::Relaxed);
        Ok(())
    }

    /// The error with which this attempt fails. Unlike [`Error::new`] it is tied to this request,
    /// so a layer in between that sends another one (a redirect) cannot pass off its proof as ours.
    pub fn fail(&self, kind: ErrorKind, phase: Phase, source: impl Into<BoxError>) -> Error {
        let call = match &self.source {
            Source::Call(record, _) => record.lock().id(),
            Source::Alone(_) => CallId::OTHER,
        };
        self.release();
        Error::new(kind, phase, source).about(call)
    }

    /// The nodes that this call has tried at this upstream, oldest first. It allocates only on a retry.
    #[must_use]
    pub fn tried_nodes(&self) -> Vec<Arc<str>> {
        let Source::Call(record, at) = &self.source else { return Vec::new() };
        let state = record.lock();
        let attempts = state.attempts.iter().filter(|attempt| attempt.scope == at.scope);
        attempts.filter_map(|attempt| attempt.node.clone()).collect()
    }

    /// Names the node that serves this attempt, and says whether a retry would go to another. Such a
    /// retry does not back off, and if this attempt was not processed it takes no token.
    pub fn set_node(&self, node: Arc<str>, has_alternative: bool) {
        let Source::Call(record, at) = &self.source else { return };
        let mut state = record.lock();
        state.is_eventful = true;
        let attempt = state.attempt_mut(*at);
        (attempt.node, attempt.has_alternative) = (Some(node), has_alternative);
    }

    /// How the layers above have ended the attempt, if they have. A dropped future can tell from it
    /// an attempt timeout ([`ErrorKind::Timeout`]) from the caller's deadline or cancellation.
    #[must_use]
    pub fn ending(&self) -> Option<Ending> {
        let Source::Call(record, at) = &self.source else { return None };
        record.lock().attempt(*at).ending
    }

    pub(super) fn standing(&self) -> Standing {
        match &self.source {
            Source::Call(record, at) => {
                let state = record.lock();
                let scope = state.scope(*at);
                let earlier = &state.attempts[scope.first_attempt as usize..at.attempt as usize];
                Standing {
                    time_left: (state.cutoff(*at).0 - record.now()).finite(),
                    covers_body: scope.body_deadline != Nanos::NEVER,
                    earlier_attempts: earlier.iter().filter(|attempt| attempt.outcome != Outcome::NotProcessed).count(),
                    serves_a_retry: state.hop.as_ref().is_some_and(|hop| hop.is_retry()),
                }
            }
            Source::Alone(deadline) => Standing {
                time_left: self.time_left(),
                covers_body: deadline.is_some_and(Deadline::covers_body),
                earlier_attempts: 0,
                serves_a_retry: Hop::current().is_some_and(|hop| hop.is_retry()),
            },
        }
    }

    pub(super) fn note_retried_below(&self) {
        match &self.source {
            Source::Call(record, at) => record.lock().scope_mut(*at).rare_mut().retried_below = true,
            Source::Alone(_) => Hop::current().iter().for_each(|hop| hop.mark_retried()),
        }
    }

    /// Once the transport lets go, a foreign layer above it may send a copy of the request, so
    /// "nothing has left" no longer holds.
    fn release(&self) {
        if let (Source::Call(record, at), true) = (&self.source, self.holds.load(Ordering::Relaxed)) {
            self.holds.store(false, Ordering::Relaxed);
            let mut state = record.lock();
            let attempt = state.attempt_mut(*at);
            if attempt.ending.is_none() && attempt.phase.is_unprocessed() {
                attempt.phase = Phase::Unknown;
            }
        }
    }
}

impl Clone for Dispatch {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), holds: AtomicBool::new(false) }
    }
}

impl Drop for Dispatch {
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatch").finish_non_exhaustive()
    }
}
