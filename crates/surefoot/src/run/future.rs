use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Response;
use tower::BoxError;

use super::passage::Passage;
use crate::http_service::Answer;
use crate::{Body, Error, HttpBody};

/// The future of the layers' services and of [`Client`](crate::Client).
///
/// A run's state needs one allocation anyway. The inner service's future shares it, so that the
/// services of a run pass up a pointer, where nested futures would each be copied.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture(pub(super) BoxFuture<'static, Answer>);

impl Future for ResponseFuture {
    type Output = Result<Response<Body>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    #[project = Projection]
    pub(super) struct InFlight<F> {
        // Dropped first, so that a cancelled call is judged by the phase that it was in.
        pub(super) passage: Passage,
        #[pin]
        pub(super) first: Option<F>,
    }
}

impl<F> InFlight<F> {
    #[inline(always)]
    pub(super) fn parts(self: Pin<&mut Self>) -> (&mut Passage, Pin<&mut Option<F>>) {
        let Projection { passage, first } = self.project();
        (passage, first)
    }
}

impl<F, B, E> Future for InFlight<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let (passage, first) = self.parts();
        passage.poll(first, cx)
    }
}
