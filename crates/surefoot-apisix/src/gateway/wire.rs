//! The transports under an upstream's nodes.

use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response, Uri, uri};
use surefoot::{Body, ConfigError};
use surefoot_hyper::rustls::ClientConfig;
use surefoot_hyper::{ResponseFuture, Timeouts, Transport};
use tower::Service;

use crate::schema::{Protocol, Upstream};

/// As with NGINX, only gRPC travels over HTTP/2, where `Host` could not differ from the node's.
pub(super) fn transport(
    upstream: &Upstream,
    is_grpc: bool,
    [connect, send, read]: [Duration; 3],
    tls: Option<&ClientConfig>,
) -> Result<Transport, ConfigError> {
    let idle = upstream.keepalive_pool;
    let mut builder = Transport::builder()
        .timeouts(Timeouts::new().connect(connect).send(send).read(read))
        .max_idle_per_host(idle.size)
        .idle_timeout(idle.idle_timeout.limit().unwrap_or(Duration::MAX));
    if let Some(tls) = tls {
        builder = builder.tls(tls.clone());
    }
    if is_grpc { builder.http2_only() } else { builder.http1_only() }.build()
}

/// A request extension: the transport that has its route's timeouts.
#[derive(Clone)]
pub(super) struct Via(pub(super) Transport);

/// Sends a request [`Via`] its route's transport. One without is a probe, whose scheme is its own.
#[derive(Clone)]
pub(super) struct Wire {
    probes: Transport,
    probe_scheme: uri::Scheme,
}

impl Wire {
    pub(super) fn new(upstream: &Upstream, tls: Option<&ClientConfig>) -> Result<Self, ConfigError> {
        let is_secure = upstream.checks.active.as_ref().is_some_and(|active| active.protocol == Protocol::Https);
        let probe_scheme = if is_secure { uri::Scheme::HTTPS } else { uri::Scheme::HTTP };
        // The pool times its probes.
        Ok(Self { probes: transport(upstream, false, [Duration::MAX; 3], tls)?, probe_scheme })
    }
}

impl Service<Request<Body>> for Wire {
    type Response = Response<Body>;
    type Error = surefoot::Error;
    type Future = ResponseFuture;

    /// Transports are always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), surefoot::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> ResponseFuture {
        if let Some(Via(mut transport)) = request.extensions_mut().remove() {
            return transport.call(request);
        }
        let mut parts = std::mem::take(request.uri_mut()).into_parts();
        parts.scheme = Some(self.probe_scheme.clone());
        *request.uri_mut() = Uri::from_parts(parts).expect("the pool has made the URI absolute");
        self.probes.call(request)
    }
}
