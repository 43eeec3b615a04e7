use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Frame, SizeHint};

use super::body_error;
use crate::call::{Record, Timer};
use crate::nanos::Nanos;
use crate::{Error, ErrorKind, HttpBody, Phase};

pin_project_lite::pin_project! {
    /// A response body that fails at the call's deadline, and whose errors have the call's report.
    pub(crate) struct Timed<B> {
        // Dropped at the deadline, which releases its connection.
        #[pin]
        body: Option<B>,
        record: Record,
        deadline: Nanos,
        timer: Timer,
    }
}

fn has_passed(record: &Record, deadline: Nanos) -> bool {
    deadline != Nanos::NEVER && record.now() >= deadline
}

impl<B> Timed<B> {
    pub(crate) fn new(body: B, record: Record, deadline: Nanos) -> Self {
        Self { body: Some(body), record, deadline, timer: Timer::default() }
    }
}

impl<B: HttpBody> http_body::Body for Timed<B> {
    type Data = B::Data;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, Error>>> {
        let mut this = self.project();
        let expired = || Error::bare(ErrorKind::Deadline, Phase::Body);
        let was_open = this.body.is_some();
        let mut error = match this.body.as_mut().as_pin_mut() {
            None => expired(),
            Some(mut body) => match body.as_mut().poll_frame(cx) {
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(Err(error))) => body_error(error),
                // A stream that is always ready never reaches the timer, so the clock is read too.
                // A last frame is delivered however late it is asked for: no work remains to cut.
                Poll::Ready(Some(Ok(frame)))
                    if frame.is_trailers() || body.is_end_stream() || !has_passed(this.record, *this.deadline) =>
                {
                    return Poll::Ready(Some(Ok(frame)));
                }
                Poll::Ready(Some(Ok(_))) => expired(),
                Poll::Pending if *this.deadline == Nanos::NEVER => return Poll::Pending,
                Poll::Pending => {
                    std::task::ready!(this.timer.poll_until(this.record.instant(*this.deadline), cx));
                    expired()
                }
            },
        };
        this.body.set(None);
        let mut state = this.record.lock();
        error.claim(state.id());
        let mut error = error.in_phase(Phase::Body);
        if was_open {
            crate::events::body_failed(&state, error.ending());
        }
        error.set_report(state.report(error.ending()));
        Poll::Ready(Some(Err(error)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_some_and(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(B::size_hint).unwrap_or_default()
    }
}
