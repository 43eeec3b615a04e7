use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response};
use surefoot::{
    Body, Error, HttpBody,
    transport::{Dispatch, Signals},
};
use tower::Service;

use crate::{Builder, ResponseFuture, Timeouts, pool::Pool};

/// A transport with the default settings and a connection pool of its own.
#[must_use]
pub fn transport() -> Transport {
    Builder::new().assemble()
}

/// Sends each request once, to its absolute URI, and reports how far a failed one got.
///
/// It is always ready, follows no redirects, and its clones share one connection pool. The
/// connection decides the HTTP version, whatever version the request carries.
#[derive(Clone, Debug)]
pub struct Transport(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) pool: Pool,
    pub(crate) signals: Signals,
    pub(crate) timeouts: Timeouts,
}

impl Transport {
    /// Starts from the settings of [`transport()`].
    pub fn builder() -> Builder {
        Builder::new()
    }
}

impl<B: HttpBody> Service<Request<B>> for Transport {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> ResponseFuture {
        ResponseFuture::new(self.0.clone(), Dispatch::take(&mut request), request.map(Body::new))
    }
}
