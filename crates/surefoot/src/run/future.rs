use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use tower::BoxError;

use super::Run;
use super::passage::Passage;
use crate::http_service::Answer;
use crate::{Body, Error, HttpBody};

/// The future of the layers' services and of [`Client`](crate::Client).
///
/// A run's state needs one allocation anyway. The inner service's future shares it, so that the
/// services of a run pass up a pointer, where nested futures would each be copied.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture(BoxFuture<'static, Answer>);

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

impl Run {
    /// Applies the rules to `request`. Then it calls `pass_on`, or `withheld` if the request may not go now.
    #[inline(always)]
    pub(crate) fn start<B: 'static, F, R, E>(
        self: Arc<Self>,
        request: Request<B>,
        pass_on: impl FnOnce(Request<B>) -> F,
        withheld: impl FnOnce(),
    ) -> ResponseFuture
    where
        F: Future<Output = Result<Response<R>, E>> + Send + 'static,
        R: HttpBody,
        E: Into<BoxError> + 'static,
    {
        let (mut head, mut body) = request.into_parts();
        // Allocated first and filled in place: its parts are large enough for copying them to show.
        let space = Box::new_uninit();
        let mut in_flight = Box::into_pin(Box::write(space, InFlight { passage: Passage::new(self), first: None }));
        let (passage, mut first) = in_flight.as_mut().parts();
        // Any layer above that re-sends has made it a `Body`.
        passage.enter(&mut head, (&mut body as &mut dyn Any).downcast_mut());
        match passage.inside() {
            None => withheld(),
            Some(_inside) => first.set(Some(pass_on(Request::from_parts(head, body)))),
        }
        ResponseFuture(in_flight)
    }
}

pin_project_lite::pin_project! {
    #[project = Projection]
    struct InFlight<F> {
        // Dropped first, so that a cancelled call is judged by the phase that it was in.
        passage: Passage,
        #[pin]
        first: Option<F>,
    }
}

impl<F> InFlight<F> {
    #[inline(always)]
    fn parts(self: Pin<&mut Self>) -> (&mut Passage, Pin<&mut Option<F>>) {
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
