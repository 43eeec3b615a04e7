use std::{sync::Arc, time::Duration};

use http::{Uri, Version};
use hyper::{
    client::conn::{http1, http2},
    rt::{Read, Write},
};
use hyper_util::{
    client::legacy::connect::Connection,
    rt::{TokioExecutor, TokioTimer},
};
use surefoot::{ConfigError, transport::Signals};
use tower::{BoxError, Service};

use crate::{
    Executor, Timeouts, Transport,
    connector::Connector,
    dialer::Dialer,
    pool::{Limits, Pool},
    service::Shared,
};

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
    connector: Option<Connector>,
    http1: http1::Builder,
    http2: http2::Builder<Executor>,
    limits: Limits,
    /// The one version to speak, if TLS is not to choose.
    only: Option<Version>,
    signals: Signals,
    timeouts: Timeouts,
    #[cfg(feature = "rustls")]
    tls: Option<rustls::ClientConfig>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        let mut http2 = http2::Builder::new(Executor(TokioExecutor::new()));
        http2.timer(TokioTimer::new());
        Self {
            connector: None,
            http1: http1::Builder::new(),
            http2,
            limits: Limits::default(),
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

    /// Caps the idle connections kept for each host. There is no cap by default, and zero turns reuse off.
    pub fn max_idle_per_host(mut self, most: usize) -> Self {
        self.limits.max_idle = most;
        self
    }

    /// Closes a connection that has had no request for this long: 90 seconds by default, and never
    /// with [`Duration::MAX`]. Responses that are still arriving are not cut off.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.idle_timeout = timeout;
        self
    }

    /// Changes hyper's settings for HTTP/1 connections, such as the case of header names.
    pub fn tune_http1(mut self, tune: impl FnOnce(&mut http1::Builder) -> &mut http1::Builder) -> Self {
        tune(&mut self.http1);
        self
    }

    /// Changes hyper's settings for HTTP/2 connections, such as window sizes or keep-alive pings.
    pub fn tune_http2(
        mut self,
        tune: impl FnOnce(&mut http2::Builder<Executor>) -> &mut http2::Builder<Executor>,
    ) -> Self {
        tune(&mut self.http2);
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
        let connector = self.take_connector();
        let Self { http1, http2, limits, only, signals, timeouts, .. } = self;
        let http2_only = only == Some(Version::HTTP_2);
        let dialer = Dialer { connector, http1, http2, http2_only, timeout: timeouts.connect };
        Transport(Arc::new(Shared { pool: Pool::new(dialer, limits), signals, timeouts }))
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
