//! The bottom of a stack: one attempt on a tonic channel.

use std::task::{Context, Poll};

use http::{Request, Response};
use surefoot::transport::Signals;
use surefoot::{Body, Error, ErrorKind, HttpBody, Phase};
use tonic::transport::Channel;
use tower::Service;

use crate::future::{Exchange, TransportFuture};

/// Sends each call once on a tonic channel, and reports how far a failed one got.
///
/// Give the channel's `Endpoint` a `connect_timeout`. A dial that fails proves that nothing was
/// sent, but one that is still running when time is up cannot be told from a slow server.
#[derive(Clone, Debug)]
pub struct Transport {
    channel: Channel,
    signals: Signals,
}

impl Transport {
    /// With every cross-hop signal on.
    #[must_use]
    pub fn new(channel: Channel) -> Self {
        Self { channel, signals: Signals::default() }
    }

    /// Renames the cross-hop headers, or turns them off.
    #[must_use]
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }
}

impl<B: HttpBody> Service<Request<B>> for Transport {
    type Response = Response<Body>;
    type Error = Error;
    type Future = TransportFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.channel.poll_ready(cx).map_err(|error| Error::new(ErrorKind::Network, Phase::Queue, error))
    }

    fn call(&mut self, request: Request<B>) -> TransportFuture {
        TransportFuture::new(Exchange::start(&mut self.channel, self.signals.clone(), request.map(Body::new)))
    }
}
