//! The edge between a run of layers and the foreign service below it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use http::Response;
use tower::BoxError;
use tracing::span::EnteredSpan;

use super::{Position, Record, State, Timer};
use crate::body::Timed;
use crate::deadline::Ambient;
use crate::events::AttemptSpan;
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::{Body, Error, ErrorKind, HttpBody, Phase};

/// Keeps the time for one attempt, and notes how it ends.
pub(crate) struct Guard {
    wake_at: Nanos,
    /// Whether a moment has passed at which it was not yet time to cut the attempt off.
    has_woken: bool,
    deadline: Nanos,
    body_deadline: Nanos,
    /// What calls made from inside the attempt inherit.
    nested_by: Nanos,
    nested_body_by: Nanos,
    timer: Timer,
    span: AttemptSpan,
}

/// While it lives, running code is inside the attempt: in its span, and under its deadline.
pub(crate) struct Inside {
    _ambient: Ambient,
    _span: Option<Box<EnteredSpan>>,
}

impl Guard {
    #[inline(always)]
    pub(crate) fn new(state: &State, at: Position) -> Result<Self, Error> {
        let started = state.attempt(at).started;
        let (wake_at, _) = state.cutoff(at);
        state.may_start(at, started).map_err(|kind| Error::bare(kind, Phase::Queue))?;
        let scope = state.scope(at);
        let nested_by = scope.nested_by(wake_at, started);
        Ok(Self {
            wake_at,
            has_woken: false,
            deadline: scope.deadline,
            body_deadline: scope.body_deadline,
            nested_by,
            nested_body_by: scope.body_deadline - (wake_at - nested_by),
            timer: Timer::default(),
            span: state.trace.attempt(at.attempt),
        })
    }

    /// Has the task polled at `moment` too, after which the guard [has woken](Self::has_woken).
    pub(crate) fn wake_by(&mut self, moment: Nanos) {
        self.wake_at = self.wake_at.min(moment);
    }

    #[inline]
    pub(crate) fn has_woken(&self) -> bool {
        self.has_woken
    }

    #[inline(always)]
    pub(crate) fn enter(&self, record: &Record) -> Inside {
        let nested = record.deadline(self.nested_by, self.nested_body_by);
        Inside { _ambient: Ambient::set(nested), _span: self.span.entered() }
    }

    /// Polls the attempt, and then its timer. The caller settles the answer.
    #[inline(always)]
    pub(crate) fn poll<F, B, E>(
        &mut self,
        attempt: Pin<&mut F>,
        record: &Record,
        at: Position,
        cx: &mut Context<'_>,
    ) -> Poll<Answer>
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        // Many services start their work when first polled, which may be long after the call.
        let is_first = !self.timer.is_armed();
        if is_first && let Poll::Ready(error) = self.poll_expiry(record, at, cx) {
            return Poll::Ready(Err(error));
        }
        let inside = self.enter(record);
        let poll = attempt.poll(cx);
        drop(inside);
        Poll::Ready(match poll {
            Poll::Ready(Ok(response)) => Ok(response.map(|body| {
                if Body::can_stall(&body) {
                    Body::new(Timed::new(body, record.clone(), self.body_deadline))
                } else {
                    Body::new(body)
                }
            })),
            Poll::Ready(Err(error)) => Err(Error::adopt(error)),
            Poll::Pending if is_first => return Poll::Pending,
            Poll::Pending => Err(ready!(self.poll_expiry(record, at, cx))),
        })
    }

    /// Runs the attempt to its end, and settles it.
    pub(crate) async fn watch<F, B, E>(mut self, attempt: F, record: Record, at: Position) -> Answer
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: HttpBody,
        E: Into<BoxError> + 'static,
    {
        let mut attempt = pin!(attempt);
        let mut answer = poll_fn(|cx| self.poll(attempt.as_mut(), &record, at, cx)).await;
        record.lock().settle_answer(at, &mut answer);
        answer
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
        let scope = state.scope(at);
        let deadline = scope.less_reserve(self.deadline, at.backups(state.safety(scope)).reserve());
        let ((cutoff, kind), phase) = match attempt.ending {
            None if attempt.depth == at.depth => (state.cutoff(at), attempt.phase),
            _ => ((deadline, ErrorKind::Deadline), Phase::Unknown),
        };
        if cutoff > self.wake_at {
            (self.wake_at, self.has_woken) = (cutoff, true);
            return None;
        }
        // Under the same lock as reading the phase, so that an unsent request stays unsent.
        let error = Error::bare(kind, phase);
        state.settle(at, error.ending(), None);
        Some(error)
    }
}
