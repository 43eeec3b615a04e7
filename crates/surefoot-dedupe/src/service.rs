use std::{
    mem,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use tokio::sync::oneshot;
use tower_service::Service;
use tracing::Instrument;

use crate::{
    Body, BoxError, DedupeLayer,
    admit::{Admitted, admit},
    exchange::exchange,
    problem::Problem,
};

/// The service that [`DedupeLayer`] makes.
#[derive(Clone, Debug)]
pub struct Dedupe<S> {
    inner: S,
    layer: DedupeLayer,
}

impl<S> Dedupe<S> {
    pub(crate) fn new(inner: S, layer: DedupeLayer) -> Self {
        Self { inner, layer }
    }
}

impl<S, In, Out> Service<Request<In>> for Dedupe<S>
where
    S: Service<Request<Body<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    In: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body<Out>>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let unready = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, unready);
        let layer = self.layer.clone();
        Box::pin(async move {
            let keyed = match admit(&layer.settings, request.map(Body::streaming)).await {
                Ok(Admitted::Keyed(keyed)) => keyed,
                Ok(Admitted::Unkeyed(request)) => {
                    return Ok(inner.call(request).await?.map(Body::streaming));
                }
                Err(problem) => return Ok(problem.into_response()),
            };
            // A server drops this future when the client leaves. Everything from the claim to the
            // record therefore happens on a task that outlives it, and its deadline.
            let (caller, reply) = oneshot::channel();
            // Boxed, because each wrapper below would copy its several kilobytes and double them.
            let work = Box::pin(exchange(layer.settings, inner, keyed, caller));
            layer.tasks.spawn(surefoot::detach(work).in_current_span());
            let interrupted = |_| Ok(Problem::Uncertain.into_response());
            reply.await.unwrap_or_else(interrupted)
        })
    }
}
