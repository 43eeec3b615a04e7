//! From a URI to a connection that can take a request.

use std::{error::Error as StdError, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::Uri;
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::Connection as _;
use tokio::{task::JoinHandle, time::timeout};
use tower::{BoxError, ServiceExt};

use crate::{
    Executor,
    connection::{Connection, Sender},
    connector::Connector,
    timeouts::Expired,
};

pub(crate) struct Dialer {
    pub(crate) connector: Connector,
    pub(crate) http1: http1::Builder,
    pub(crate) http2: http2::Builder<Executor>,
    pub(crate) http2_only: bool,
    pub(crate) timeout: Duration,
}

impl Dialer {
    /// Returns the connection and the task that drives it.
    pub(crate) async fn dial(&self, uri: Uri) -> Result<(Connection, JoinHandle<()>), DialError> {
        let opened = timeout(self.timeout, self.open(uri)).await;
        opened.unwrap_or_else(|_| Err(Expired::Connect(self.timeout).into())).map_err(|cause| DialError(cause.into()))
    }

    async fn open(&self, uri: Uri) -> Result<(Connection, JoinHandle<()>), BoxError> {
        let io = self.connector.clone().oneshot(uri).await?;
        let connected = io.connected();
        // hyper gives a connection's error to the requests on it, so the tasks can drop theirs.
        let (sender, task) = if self.http2_only || connected.is_negotiated_h2() {
            let (sender, driver) = self.http2.handshake(io).await?;
            (Sender::Http2(sender), tokio::spawn(driver.map(drop)))
        } else {
            let (sender, driver) = self.http1.handshake(io).await?;
            (Sender::Http1(sender), tokio::spawn(driver.with_upgrades().map(drop)))
        };
        let mut connection = Connection::new(sender, connected);
        connection.ready().await?;
        Ok((connection, task))
    }
}

/// Shared by all the requests that waited for one dial.
#[derive(Clone, Debug)]
pub(crate) struct DialError(Arc<dyn StdError + Send + Sync>);

impl std::fmt::Display for DialError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("no connection could be made")
    }
}

impl StdError for DialError {
    // A derived one would return the `Arc`, which hides the cause from `downcast_ref`.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}
