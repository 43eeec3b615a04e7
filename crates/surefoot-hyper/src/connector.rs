//! Any connector behind one type, so that the transport needs no type parameter.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{TryFutureExt, future::BoxFuture};
use http::{Uri, uri::Scheme};
use hyper::rt::{Read, Write};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use tower::{BoxError, Service, ServiceExt};

pub(crate) trait Io: Read + Write + Connection + Send + Unpin {}

impl<T: Read + Write + Connection + Send + Unpin> Io for T {}

impl Connection for Box<dyn Io> {
    fn connected(&self) -> Connected {
        (**self).connected()
    }
}

type Dialing = BoxFuture<'static, Result<Box<dyn Io>, BoxError>>;

#[derive(Clone)]
pub(crate) struct Connector(Arc<dyn Fn(Uri) -> Dialing + Send + Sync>);

impl Connector {
    pub(crate) fn new<C>(connector: C) -> Self
    where
        C: Service<Uri, Response: Io + 'static, Error: Into<BoxError>, Future: Send>,
        C: Clone + Send + Sync + 'static,
    {
        Self(Arc::new(move |uri| {
            let dialing = connector.clone().oneshot(uri);
            Box::pin(dialing.map_ok(|io| Box::new(io) as Box<dyn Io>).map_err(Into::into))
        }))
    }

    pub(crate) fn tcp(timeout: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        // Divided among a name's addresses, so that a silent one leaves time for the next.
        tcp.set_connect_timeout(Some(timeout));
        Self::new(tcp)
    }

    /// Refuses schemes other than `http`, and `https` if this connector speaks TLS.
    pub(crate) fn check_scheme(self, tls: bool) -> Self {
        Self(Arc::new(move |uri| match uri.scheme() {
            Some(scheme) if *scheme == Scheme::HTTP || (tls && *scheme == Scheme::HTTPS) => (self.0)(uri),
            _ => Box::pin(std::future::ready(Err(UnsupportedScheme.into()))),
        }))
    }
}

impl Service<Uri> for Connector {
    type Response = Box<dyn Io>;
    type Error = BoxError;
    type Future = Dialing;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Dialing {
        (self.0)(uri)
    }
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the URI's scheme must be http, or https with surefoot-hyper's `rustls` feature")]
pub(crate) struct UnsupportedScheme;
