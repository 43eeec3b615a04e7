//! A connection on loan to one request.

use std::sync::Arc;

use http::HeaderValue;

use super::host::Host;
use crate::connection::Connection;

/// Dropping it returns an HTTP/1 connection to the pool, unless it is in mid-exchange.
pub(crate) struct Lease {
    connection: Option<Connection>,
    host: Arc<Host>,
}

impl Lease {
    pub(super) fn new(connection: Connection, host: Arc<Host>) -> Self {
        Self { connection: Some(connection), host }
    }

    /// The connection, and the `Host` header of its origin.
    pub(crate) fn parts(&mut self) -> (&mut Connection, &HeaderValue) {
        (self.connection.as_mut().expect("taken only on drop"), &self.host.header)
    }

    /// Returns the connection once both bodies have ended, whoever holds the response by then.
    pub(crate) fn release_when_done(mut self) {
        if self.parts().0.is_busy() {
            tokio::spawn(async move { self.parts().0.ready().await });
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|connection| !connection.is_http2()) {
            self.host.put(connection);
        }
    }
}
