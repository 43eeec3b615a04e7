use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::Response;
use tower::BoxError;

use super::passage::Passage;
use crate::cast::cast;
use crate::http_service::Answer;
use crate::{Body, Error, HttpBody};

pin_project_lite::pin_project! {
    /// The future of [`Limit`](super::Limit) and [`Resend`](super::Resend).
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        // Only the bottom of a run has one. It is dropped first, so that a cancelled call is judged
        // by the phase that it was in.
        passage: Option<Box<Passage>>,
        #[pin]
        first: Option<F>,
    }
}

impl<F> ResponseFuture<F> {
    #[inline(always)]
    pub(super) fn new(passage: Option<Box<Passage>>, first: Option<F>) -> Self {
        Self { passage, first }
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    type Output = Answer;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let this = self.project();
        if let Some(passage) = this.passage {
            return passage.poll(this.first, cx);
        }
        // The inner future is one of ours, so the cast is what runs.
        let poll = this.first.as_pin_mut().expect("only the bottom of a run can lack one").poll(cx);
        cast(poll).unwrap_or_else(|poll: Poll<F::Output>| {
            poll.map_ok(|response| response.map(Body::new)).map_err(Error::adopt)
        })
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
