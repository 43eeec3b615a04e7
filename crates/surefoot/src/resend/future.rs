use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use http::Response;
use tower::BoxError;

use super::Resending;
use crate::call::Sent;
use crate::http_service::Answer;
use crate::{Ending, HttpBody};

pin_project_lite::pin_project! {
    /// The future of [`Resend`](super::Resend). Only a call that goes wrong is boxed.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResendFuture<F> {
        #[pin]
        stage: Stage<F>,
    }
}

pin_project_lite::pin_project! {
    #[project = StageProjection]
    enum Stage<F> {
        First {
            // Dropped first, so that a cancelled call is judged by the phase that it was in.
            call: Option<Resending>,
            #[pin]
            sent: Sent<F>,
        },
        Later {
            future: BoxFuture<'static, Answer>,
        },
    }
}

impl<F> ResendFuture<F> {
    #[inline]
    pub(super) fn first(call: Resending, sent: Sent<F>) -> Self {
        Self { stage: Stage::First { call: Some(call), sent } }
    }

    pub(super) fn boxed(future: impl Future<Output = Answer> + Send + 'static) -> Self {
        Self { stage: Stage::Later { future: Box::pin(future) } }
    }
}

impl<F, B, E> Future for ResendFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    type Output = Answer;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let mut stage = self.project().stage;
        let (slot, sent) = match stage.as_mut().project() {
            StageProjection::First { call, sent } => (call, sent),
            StageProjection::Later { future } => return future.as_mut().poll(cx),
        };
        let visit = &mut slot.as_mut().expect("polled after completion").visit;
        let mut answer = ready!(sent.poll(&visit.record, visit.at, cx));
        if !visit.record.is_eventful() || Ending::of(&answer).is_success() {
            visit.leave(&mut answer);
            return Poll::Ready(answer);
        }
        let mut future = recover(slot.take().expect("checked above"), answer);
        let poll = future.as_mut().poll(cx);
        stage.set(Stage::Later { future });
        poll
    }
}

#[cold]
fn recover(call: Resending, answer: Answer) -> BoxFuture<'static, Answer> {
    Box::pin(call.recover(answer))
}

impl<F> fmt::Debug for ResendFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResendFuture").finish_non_exhaustive()
    }
}
