//! The outermost layer of a server.

#[cfg(feature = "axum")]
mod extract;
mod hop;
mod respond;

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use tower::BoxError;
use tower_layer::Layer;
use tower_service::Service;

pub(crate) use self::hop::Hop;
use self::hop::Scoped;
use crate::call::{Sent, Visit, is_surefoot};
use crate::limit::LimitFuture;
use crate::transport::Signals;
use crate::{Body, Ending, Error, HttpBody, HttpService, grpc};

/// Makes a stack fit to serve requests, in axum, tonic or plain hyper. Put it outermost.
///
/// - Errors become responses (504 for time, 503 for overload, otherwise 502, or the matching gRPC
///   status), so the stack cannot fail and needs no `HandleErrorLayer`.
/// - A deadline that the caller states can shorten the local one. A request that arrives with no
///   time left is refused before the handler runs.
/// - Each retry gets one owner across hops. See [`Signals`].
///
/// ```
/// # use std::time::Duration;
/// # use axum::{Router, routing::get};
/// use surefoot::{DeadlineLayer, InboundLayer};
///
/// let app: Router = Router::new()
///     .route("/", get(|| async { "hello" }))
///     .layer((InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(3))));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct InboundLayer {
    signals: Signals,
}

impl InboundLayer {
    /// With every cross-hop signal on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Renames the cross-hop headers, or turns them off.
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals }
    }
}

impl<S: 'static> Layer<S> for InboundLayer {
    type Service = Inbound<S>;

    fn layer(&self, inner: S) -> Inbound<S> {
        Inbound { signals: self.signals.clone(), direct: is_surefoot(&inner), inner, broken: None }
    }
}

/// The service of [`InboundLayer`].
#[derive(Debug)]
pub struct Inbound<S> {
    signals: Signals,
    inner: S,
    direct: bool,
    /// A service whose `poll_ready` has failed must not be used again, so each request gets its error.
    broken: Option<Error>,
}

impl<S: Clone> Clone for Inbound<S> {
    fn clone(&self) -> Self {
        Self { signals: self.signals.clone(), inner: self.inner.clone(), direct: self.direct, broken: None }
    }
}

impl<S: HttpService<B>, B> Service<Request<B>> for Inbound<S> {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = InboundFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        if self.broken.is_none() {
            self.broken = ready!(self.inner.poll_ready(cx)).err().map(Error::unready);
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let is_grpc = grpc::is_grpc(&head.headers);
        let hop = Arc::new(Hop::new(self.signals.is_retry(&head.headers)));
        let stated = self.signals.deadlines(&head.headers);
        let (visit, mut guard, ()) = Visit::enter(&mut head, self.direct, |entry| {
            (entry.state.is_inbound, entry.state.hop) = (true, Some(hop.clone()));
            stated.for_each(|deadline| entry.tighten_to(deadline));
        });
        if let Some(error) = &mut self.broken {
            guard = Err(std::mem::replace(error, Error::bare(error.kind(), error.phase())));
        }
        let call = || Hop::sync_scope(hop.clone(), || self.inner.call(Request::from_parts(head, body)));
        let sent = Sent::new(&visit.record, guard, call);
        let future = Hop::scope(Some(hop.clone()), LimitFuture::new(visit, sent));
        InboundFuture { future, hop, signals: self.signals.clone(), is_grpc }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Inbound`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InboundFuture<F> {
        #[pin]
        future: Scoped<LimitFuture<F>>,
        hop: Arc<Hop>,
        signals: Signals,
        is_grpc: bool,
    }
}

impl<F, B, E> Future for InboundFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: HttpBody,
    E: Into<BoxError> + 'static,
{
    type Output = Result<Response<Body>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let answer = ready!(this.future.poll(cx));
        let mut response = answer.unwrap_or_else(|error| respond::respond(&error, *this.is_grpc));
        let ending = Ending::of_response(&response);
        if ending.is_outage() || ending.is_throttling() {
            this.signals.mark_failure(response.headers_mut(), this.hop.has_retried());
        }
        Poll::Ready(Ok(if *this.is_grpc { response.map(respond::with_grpc_trailers) } else { response }))
    }
}

impl<F> fmt::Debug for InboundFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundFuture").finish_non_exhaustive()
    }
}
