//! The outermost layer of a server.

#[cfg(feature = "axum")]
mod extract;
mod hop;
mod respond;

use std::convert::Infallible;
use std::fmt;
use std::future::{Ready, ready};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::Either;
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

pub(crate) use self::hop::Hop;
use self::hop::Scoped;
use crate::call::Entry;
use crate::http_service::Answer;
use crate::run::{Limit, ResponseFuture, Rule};
use crate::transport::Signals;
use crate::{Body, Ending, Error, ErrorKind, HttpService, Phase, grpc};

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
        Inbound { signals: self.signals.clone(), inner: Limit::new(self.clone(), inner), broken: None }
    }
}

impl Rule for InboundLayer {
    fn register(&self, entry: &mut Entry<'_>) -> Result<(), Error> {
        (entry.state.is_inbound, entry.state.hop) = (true, Hop::current());
        self.signals.deadlines(&entry.request.headers, |deadline| entry.state.tighten_to(*entry.at, deadline));
        Ok(())
    }
}

/// The service of [`InboundLayer`].
#[derive(Clone, Debug)]
pub struct Inbound<S> {
    signals: Signals,
    inner: Limit<S>,
    /// A service whose `poll_ready` has failed must not be used again, so each request gets its error.
    broken: Option<ErrorKind>,
}

impl<S: HttpService<B>, B: 'static> Service<Request<B>> for Inbound<S> {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = InboundFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        if self.broken.is_none() {
            self.broken = ready!(self.inner.poll_ready(cx)).err().map(|error| error.kind());
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let is_grpc = grpc::is_grpc(request.headers());
        let hop = Arc::new(Hop::new(self.signals.is_retry(request.headers())));
        let future = match self.broken {
            Some(kind) => Either::Right(ready(Err(Error::bare(kind, Phase::Queue)))),
            None => Either::Left(Hop::sync_scope(hop.clone(), || self.inner.call(request))),
        };
        InboundFuture { future: Hop::scope(Some(hop), future), signals: self.signals.clone(), is_grpc }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Inbound`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InboundFuture {
        #[pin]
        future: Scoped<Either<ResponseFuture, Ready<Answer>>>,
        signals: Signals,
        is_grpc: bool,
    }
}

impl Future for InboundFuture {
    type Output = Result<Response<Body>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let answer = ready!(this.future.as_mut().poll(cx));
        let mut response = answer.unwrap_or_else(|error| respond::respond(&error, *this.is_grpc, &error));
        if Ending::of_response(&response).is_failure() {
            let has_retried = this.future.take_value().flatten().is_some_and(|hop| hop.has_retried());
            this.signals.mark_failure(response.headers_mut(), has_retried);
        }
        Poll::Ready(Ok(if *this.is_grpc { response.map(respond::with_grpc_trailers) } else { response }))
    }
}

impl fmt::Debug for InboundFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboundFuture").finish_non_exhaustive()
    }
}
