//! The edge between a run of layers and the foreign service below it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::Response;
use tower::BoxError;

use super::{Position, Record, State, Timer};
use crate::body::Timed;
use crate::events::AttemptSpan;
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::{Body, Deadline, Ending, Error, ErrorKind, HttpBody, Phase};

/// Keeps the time for one attempt, and notes how it ends.
pub(crate) struct Guard {
    wake_at: Nanos,
    deadline: Nanos,
    body_deadline: Nanos,
    /// What calls made from inside the attempt inherit.
    nested_by: Nanos,
    timer: Timer,
    span: AttemptSpan,
}

impl Guard {
    /// A layer needs no guard if the next is a Surefoot layer, which then keeps the time for both.
    #[inline]
    pub(crate) fn unless(direct: bool, state: &State, at: Position) -> Result<Option<Self>, Error> {
        if direct {
            return Ok(None);
        }
        let started = state.attempt(at).started;
        state.may_start(at, started).map_err(|kind| Error::bare(kind, Phase::Queue))?;
        let scope = state.scope(at);
        let (wake_at, _) = state.cutoff(at);
        Ok(Some(Self {
            wake_at,
            deadline: scope.deadline,
            body_deadline: scope.body_deadline,
            nested_by: scope.nested_by(wake_at, started),
            timer: Timer::default(),
            span: state.trace.attempt(at.attempt),
        }))
    }

    #[inline]
    fn around<T>(&self, record: &Record, work: impl FnOnce() -> T) -> T {
        let nested = record.deadline(self.nested_by, self.body_deadline != Nanos::NEVER);
        self.span.in_scope(|| Deadline::sync_scope(nested, work))
    }

    #[inline]
    fn poll_expiry(&mut self, record: &Record, at: Position, cx: &mut Context<'_>) -> Poll<Error> {
        while self.wake_at != Nanos::NEVER {
            ready!(self.timer.poll_until(record.instant(self.wake_at), cx));
            if let Some(error) = self.expire(record, at) {
                return Poll::Ready(error);
            }
        }
        Poll::Pending
    }

    #[cold]
    fn expire(&mut self, record: &Record, at: Position) -> Option<Error> {
        let mut state = record.lock();
        let attempt = state.attempt(at);
        // Once a lower run has the request, it times the attempts and this one only the deadline.
        let ((cutoff, kind), phase) = match attempt.ending {
            None if attempt.depth == at.depth => (state.cutoff(at), attempt.phase),
            _ => ((self.deadline, ErrorKind::Deadline), Phase::Unknown),
        };
        if cutoff > self.wake_at {
            self.wake_at = cutoff;
            return None;
        }
        // Under the same lock as reading the phase, so that an unsent request stays unsent.
        let error = Error::bare(kind, phase);
        state.settle(record, at, error.ending(), None);
        Some(error)
    }
}

pin_project_lite::pin_project! {
    /// A request that a layer has passed down, or has refused to.
    pub(crate) struct Sent<F> {
        #[pin]
        future: Option<F>,
        guard: Option<Guard>,
        refusal: Option<Error>,
    }
}

impl<F> Sent<F> {
    #[inline]
    pub(crate) fn new(record: &Record, guard: Result<Option<Guard>, Error>, call: impl FnOnce() -> F) -> Self {
        match guard {
            Ok(None) => Self { future: Some(call()), guard: None, refusal: None },
            Ok(Some(guard)) => Self { future: Some(guard.around(record, call)), guard: Some(guard), refusal: None },
            Err(error) => Self { future: None, guard: None, refusal: Some(error) },
        }
    }
}

impl<F, B, E> Sent<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    #[inline]
    pub(crate) fn poll(self: Pin<&mut Self>, record: &Arc<Record>, at: Position, cx: &mut Context<'_>) -> Poll<Answer> {
        let mut this = self.project();
        let mut answer = match (this.future.as_mut().as_pin_mut(), this.guard.as_mut()) {
            (Some(future), None) => {
                return future.poll(cx).map_ok(|response| response.map(Body::new)).map_err(Error::adopt);
            }
            (Some(future), Some(guard)) => match guard.around(record, || future.poll(cx)) {
                Poll::Ready(Ok(response)) => Ok(response.map(|body| {
                    if guard.body_deadline != Nanos::NEVER && Body::can_stall(&body) {
                        Body::new(Timed::new(body, record.clone(), guard.body_deadline))
                    } else {
                        Body::new(body)
                    }
                })),
                Poll::Ready(Err(error)) => Err(Error::adopt(error)),
                Poll::Pending => Err(ready!(guard.poll_expiry(record, at, cx))),
            },
            (None, _) => Err(this.refusal.take().expect("polled after completion")),
        };
        settle(record, at, &mut answer);
        // Stops the work, and frees any permit, before the layers above decide or wait.
        this.future.set(None);
        *this.guard = None;
        Poll::Ready(answer)
    }
}

fn settle(record: &Arc<Record>, at: Position, answer: &mut Answer) {
    if let Err(error) = answer {
        error.claim(record);
    }
    let headers = answer.as_ref().ok().map(Response::headers);
    record.lock().settle(record, at, Ending::of(answer), headers);
}
