use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, Version, uri::Scheme};
use hyper_util::client::legacy::Client;
use surefoot::{
    Body, Error, HttpBody,
    transport::{Dispatch, Signals},
};
use tower::Service;

use crate::{Builder, ResponseFuture, Timeouts, connector::Connector, upload::Upload};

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
    pub(crate) client: Client<Connector, Upload>,
    pub(crate) only: Option<Version>,
    pub(crate) signals: Signals,
    pub(crate) timeouts: Timeouts,
}

impl Shared {
    /// Whether the request is known to travel over HTTP/1.1 before it has a connection.
    pub(crate) fn is_http1<B>(&self, request: &Request<B>) -> bool {
        self.only.map_or_else(|| request.uri().scheme() == Some(&Scheme::HTTP), |only| only == Version::HTTP_11)
    }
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

    fn call(&mut self, request: Request<B>) -> ResponseFuture {
        ResponseFuture::new(self.0.clone(), Dispatch::of(&request), request.map(Body::new))
    }
}
