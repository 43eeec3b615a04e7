//! One open connection, of either protocol.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures_util::future::Either;
use http::{Extensions, HeaderValue, Request, Response};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::client::legacy::connect::Connected;

use crate::{origin::address, upload::Upload};

pub(crate) enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

/// What every handle on a connection shares.
#[derive(Debug)]
pub(crate) struct Info {
    pub(crate) connected: Connected,
    poisoned: AtomicBool,
}

/// The socket closes once every handle is dropped and the exchanges on it have ended.
pub(crate) struct Connection {
    sender: Sender,
    info: Arc<Info>,
}

impl Connection {
    pub(crate) fn new(sender: Sender, connected: Connected) -> Self {
        // A connector may poison what it returns, which hyper-util shows in no other way.
        let poisoned = format!("{connected:?}").contains("poisoned: true").into();
        Self { sender, info: Arc::new(Info { connected, poisoned }) }
    }

    pub(crate) fn info(&self) -> &Arc<Info> {
        &self.info
    }

    pub(crate) fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    /// Another handle, if the connection can carry many requests at once.
    pub(crate) fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone()), info: self.info.clone() })
    }

    pub(crate) fn is_reusable(&self) -> bool {
        let is_ready = match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        };
        is_ready && !self.info.poisoned.load(Ordering::Relaxed)
    }

    /// Whether an exchange has to end before the next can begin.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(&self.sender, Sender::Http1(sender) if !sender.is_ready() && !sender.is_closed())
    }

    /// Waits until it can take a request, or has closed.
    pub(crate) async fn ready(&mut self) -> hyper::Result<()> {
        match &mut self.sender {
            Sender::Http1(sender) => sender.ready().await,
            Sender::Http2(sender) => sender.ready().await,
        }
    }

    /// Queues the request at once: it may go out even if the future is never polled.
    pub(crate) fn send(
        &mut self,
        mut request: Request<Upload>,
        host: &HeaderValue,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Upload>>>> + use<> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                address(&mut request, host, self.info.connected.is_proxied());
                Either::Left(sender.try_send_request(request))
            }
            Sender::Http2(sender) => Either::Right(sender.try_send_request(request)),
        }
    }
}

/// The source of an error from a connection that was given the request. Its own source is hyper's.
#[derive(Debug, thiserror::Error)]
#[error("the connection gave no response")]
pub struct SendError {
    pub(crate) source: hyper::Error,
    pub(crate) info: Arc<Info>,
}

impl SendError {
    /// What the connector says of the connection, such as hyper-util's `HttpInfo`. A response has
    /// the same in its extensions.
    #[must_use]
    pub fn extras(&self) -> Extensions {
        let mut extras = Extensions::new();
        self.info.connected.get_extras(&mut extras);
        extras
    }

    /// Keeps later requests off the connection, which over HTTP/2 can outlive a failed request.
    pub fn poison(&self) {
        self.info.poisoned.store(true, Ordering::Relaxed);
    }
}
