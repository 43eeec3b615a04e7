//! The service of the layers that set rules and never send a request twice.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use tower::BoxError;
use tower_service::Service;

use crate::call::{Entry, Sent, Visit, announce, is_surefoot};
use crate::http_service::Answer;
use crate::{Body, Error, HttpBody, HttpService};

pub(crate) trait Register {
    /// Runs on every pass through the layer, so doing it twice must equal doing it once.
    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error>;
}

/// A service under the rules of the layer `L`. Requests keep their body type.
#[derive(Clone, Debug)]
pub struct Limit<L, S> {
    layer: L,
    inner: S,
    direct: bool,
}

impl<L: 'static, S: 'static> Limit<L, S> {
    pub(crate) fn new(layer: L, inner: S) -> Self {
        announce(Self { layer, direct: is_surefoot(&inner), inner })
    }
}

impl<L: Register, S: HttpService<B>, B> Service<Request<B>> for Limit<L, S> {
    type Response = Response<Body>;
    type Error = Error;
    type Future = LimitFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::unready)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let (visit, guard, registered) = Visit::enter(&mut head, self.direct, |entry| self.layer.register(entry));
        let sent = Sent::new(&visit.record, registered.and(guard), || self.inner.call(Request::from_parts(head, body)));
        LimitFuture::new(visit, sent)
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Limit`].
    #[must_use = "futures do nothing unless polled"]
    pub struct LimitFuture<F> {
        // Dropped first, so that a cancelled call is judged by the phase that it was in.
        visit: Visit,
        #[pin]
        sent: Sent<F>,
    }
}

impl<F> LimitFuture<F> {
    #[inline]
    pub(crate) fn new(visit: Visit, sent: Sent<F>) -> Self {
        Self { visit, sent }
    }
}

impl<F, B, E> Future for LimitFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    type Output = Answer;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let this = self.project();
        let mut answer = ready!(this.sent.poll(&this.visit.record, this.visit.at, cx));
        this.visit.leave(&mut answer);
        Poll::Ready(answer)
    }
}

impl<F> fmt::Debug for LimitFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitFuture").finish_non_exhaustive()
    }
}
