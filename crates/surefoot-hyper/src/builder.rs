use std::sync::Arc;

use http::{Uri, Version};
use hyper::rt::{Read, Write};
use hyper_util::{
    client::legacy::{self, connect::Connection},
    rt::{TokioExecutor, TokioTimer},
};
use surefoot::{ConfigError, transport::Signals};
use tower::{BoxError, Service};

use crate::{Timeouts, Transport, connector::Connector, service::Shared};

/// Configures a [`Transport`].
///
/// ```
/// use std::time::Duration;
/// use surefoot_hyper::{Timeouts, Transport};
///
/// let timeouts = Timeouts::new()
///     .connect(Duration::from_millis(500))
///     .read(Duration::from_secs(2));
/// let transport = Transport::builder().timeouts(timeouts).http2_only().build()?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    client: legacy::Builder,
    connector: Option<Connector>,
    /// The one version to speak, if TLS is not to choose.
    only: Option<Version>,
    signals: Signals,
    timeouts: Timeouts,
    #[cfg(feature = "rustls")]
    tls: Option<rustls::ClientConfig>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        let mut client = legacy::Builder::new(TokioExecutor::new());
        client.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
        Self {
            client,
            connector: None,
            only: None,
            signals: Signals::default(),
            timeouts: Timeouts::default(),
            #[cfg(feature = "rustls")]
            tls: None,
        }
    }

    /// Sets the connect, send and read timeouts.
    pub fn timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// Sets the cross-hop headers to write on requests and read from responses.
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }

    /// Speaks HTTP/1.1 on every connection, even to a server that offers HTTP/2.
    pub fn http1_only(self) -> Self {
        Self { only: Some(Version::HTTP_11), ..self }
    }

    /// Speaks HTTP/2 on every connection, cleartext included.
    ///
    /// Otherwise a connection is HTTP/1.1 unless TLS negotiates HTTP/2.
    pub fn http2_only(self) -> Self {
        Self { only: Some(Version::HTTP_2), ..self }
    }

    /// Dials with `connector` in place of TCP: another resolver, a proxy, a Unix socket.
    ///
    /// The connect timeout covers all that it does, and any failure of it counts as not
    /// processed. It receives `https` URIs too and must secure them itself, unless `tls` is set.
    pub fn connector<C>(self, connector: C) -> Self
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Read + Write + Connection + Send + Unpin + 'static,
        C::Error: Into<BoxError>,
        C::Future: Send,
    {
        Self { connector: Some(Connector::new(connector)), ..self }
    }

    /// Secures `https` URIs with `config`, for private roots or a client certificate.
    ///
    /// Its ALPN protocols are replaced under `http1_only` or `http2_only`. Otherwise, if it names
    /// none, both are offered.
    #[cfg(feature = "rustls")]
    pub fn tls(self, config: rustls::ClientConfig) -> Self {
        Self { tls: Some(config), ..self }
    }

    /// Changes hyper-util's own settings, such as the pool's size or HTTP/2 keep-alive.
    ///
    /// `http2_only`, `retry_canceled_requests` and `set_host` are the transport's, and are overwritten.
    pub fn tune(mut self, tune: impl FnOnce(&mut legacy::Builder) -> &mut legacy::Builder) -> Self {
        tune(&mut self.client);
        self
    }

    /// Builds the transport, with a connection pool of its own.
    ///
    /// # Errors
    ///
    /// If a timeout is zero.
    pub fn build(self) -> Result<Transport, ConfigError> {
        let Timeouts { connect, send, read } = self.timeouts;
        for (name, limit) in [("connect", connect), ("send", send), ("read", read)] {
            if limit.is_zero() {
                return Err(ConfigError::new(format!(
                    "a {name} timeout of zero would fail every request; leave it unset for the default"
                )));
            }
        }
        Ok(self.assemble())
    }

    pub(crate) fn assemble(mut self) -> Transport {
        let connector = self.take_connector().timeout(self.timeouts.connect);
        // hyper-util's own retry has no limit and would dial while we report a later phase.
        // With it off, every send and dial passes the layers' gate.
        self.client.retry_canceled_requests(false).set_host(true).http2_only(self.only == Some(Version::HTTP_2));
        Transport(Arc::new(Shared {
            client: self.client.build(connector),
            only: self.only,
            signals: self.signals,
            timeouts: self.timeouts,
        }))
    }

    fn take_connector(&mut self) -> Connector {
        let custom = self.connector.take();
        let tcp = || Connector::tcp(self.timeouts.connect);
        #[cfg(feature = "rustls")]
        if let Some(config) = self.tls.take().or_else(|| custom.is_none().then(crate::tls::default_config)) {
            return crate::tls::wrap(custom.unwrap_or_else(tcp), config, self.only);
        }
        custom.unwrap_or_else(|| tcp().check_scheme(false))
    }
}
