//! Scripts on a loopback socket.

mod connection;
mod dial;
mod port;

use std::{io, net::SocketAddr, sync::Arc};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};
use tower::Layer;

pub use self::dial::{Dial, DialLayer};
use self::port::Port;
use crate::Script;

/// Sockets.
impl Script {
    /// Plays the script over HTTP/1 on a free loopback port.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub async fn serve(&self) -> io::Result<Server> {
        Server::start(self.clone(), Protocol::Http1)
    }

    /// Plays the script over cleartext HTTP/2 on a free loopback port.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub async fn serve_http2(&self) -> io::Result<Server> {
        Server::start(self.clone(), Protocol::Http2)
    }
}

/// A [`Script`] being played on a loopback port. Dropping it closes the port and its connections.
///
/// # Refusals
///
/// Over HTTP/2, a refusal is a `REFUSED_STREAM` reset and works with any client.
///
/// Over HTTP/1 the port is closed for as long as the next step is a refusal or a dial timeout, and
/// the answer before it closes its connection. A server cannot see a dial that the kernel refused,
/// so something must tell it to move on:
///
/// - a client that dials through [`connector`](Self::connector) or
///   [`dial_layer`](Self::dial_layer) does, and each failed dial counts as an attempt;
/// - any other client is refused, uncounted, until the test calls [`recover`](Self::recover).
///
/// Neither depends on timing while calls are made one at a time. Among concurrent calls, a
/// request can meet a refusal on a connection that is already open, which is then reset.
#[derive(Debug)]
#[must_use = "the server stops when dropped"]
pub struct Server {
    host: Arc<Host>,
    accepting: AbortHandle,
}

/// What the server, its connections and its dialers share.
#[derive(Debug)]
struct Host {
    script: Script,
    protocol: Protocol,
    port: Port,
    connections: watch::Sender<Connections>,
    /// Held for the length of a dial, so that the port stays as that dial's step wants it.
    dialing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http1,
    Http2,
}

#[derive(Debug, Default)]
struct Connections {
    accepted: usize,
    open: usize,
}

impl Server {
    fn start(script: Script, protocol: Protocol) -> io::Result<Self> {
        let host = Arc::new(Host {
            script,
            protocol,
            port: Port::reserve()?,
            connections: watch::Sender::default(),
            dialing: tokio::sync::Mutex::default(),
        });
        host.prepare_port()?;
        let accepting = tokio::spawn(accept(host.clone())).abort_handle();
        Ok(Self { host, accepting })
    }

    /// The address that the server is on.
    #[must_use]
    pub fn addr(&self) -> SocketAddr {
        self.host.port.addr()
    }

    /// The absolute URI of `path` on this server.
    ///
    /// # Panics
    ///
    /// If `path` is not a valid path and query.
    #[must_use]
    #[track_caller]
    pub fn uri(&self, path: &str) -> Uri {
        let path = path.strip_prefix('/').unwrap_or(path);
        format!("http://{}/{path}", self.addr()).parse().expect("invalid path")
    }

    /// A TCP connector, for hyper or tonic, that plays this server's failed dials.
    #[must_use]
    pub fn connector(&self) -> Dial<HttpConnector> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        self.dial_layer().layer(tcp)
    }

    /// Makes any connector play this server's failed dials, as in reqwest's `connector_layer`.
    ///
    /// Every dial through it is taken to be for this server.
    #[must_use]
    pub fn dial_layer(&self) -> DialLayer {
        DialLayer { host: self.host.clone() }
    }

    /// Skips the refusals and dial timeouts that come next in the script, opening the port.
    ///
    /// # Errors
    ///
    /// If the port cannot be opened.
    pub fn recover(&self) -> io::Result<()> {
        self.host.script.stage.lock().skip_refusals();
        self.host.prepare_port().map(drop)
    }

    /// How many connections the server has accepted.
    #[must_use]
    pub fn connections(&self) -> usize {
        self.host.connections.borrow().accepted
    }

    /// Waits until no more than `count` connections are open.
    pub async fn open_connections_fall_to(&self, count: usize) {
        _ = self.host.connections.subscribe().wait_for(|now| now.open <= count).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.host.port.retire();
        self.accepting.abort();
    }
}

impl Host {
    /// Opens or closes the port for the upcoming step, and says whether it is open.
    fn prepare_port(&self) -> io::Result<bool> {
        // Locked throughout, so that the port never ends up set for an earlier step.
        let stage = self.script.stage.lock();
        let open = self.protocol == Protocol::Http2 || !stage.upcoming().turns_away();
        self.port.set_open(open).map(|()| open)
    }
}

async fn accept(host: Arc<Host>) {
    // Owned by this task, so that aborting it ends every connection.
    let mut connections = JoinSet::new();
    loop {
        let stream = match host.port.accept().await {
            Ok(stream) => stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => panic!("the scripted server cannot accept connections: {error}"),
        };
        while connections.try_join_next().is_some() {}
        host.connections.send_modify(|now| {
            now.accepted += 1;
            now.open += 1;
        });
        let host = host.clone();
        connections.spawn(async move {
            connection::serve(&host, stream).await;
            host.connections.send_modify(|now| now.open -= 1);
        });
    }
}
