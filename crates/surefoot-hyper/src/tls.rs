//! HTTPS inside the connector, where a failed handshake proves that nothing was sent.

use std::sync::{Arc, LazyLock};

use http::Version;
use hyper_rustls::HttpsConnector;
use rustls::{ClientConfig, RootCertStore, client::Resumption};

use crate::connector::Connector;

/// Enough to resume sessions with 256 servers.
const SESSIONS: usize = 2048;

/// Its copies share their roots and sessions, which would otherwise be most of an idle transport's memory.
pub(crate) fn default_config() -> ClientConfig {
    #[allow(deprecated, reason = "rustls deprecates ring for lacking post-quantum key exchange")]
    static DEFAULT: LazyLock<ClientConfig> = LazyLock::new(|| {
        let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        // Named, because the process-wide default panics when two providers are compiled in.
        let mut config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("ring supports rustls's default protocol versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.resumption = Resumption::in_memory_sessions(SESSIONS);
        config
    });
    DEFAULT.clone()
}

pub(crate) fn wrap(connector: Connector, mut config: ClientConfig, only: Option<Version>) -> Connector {
    if only.is_some() || config.alpn_protocols.is_empty() {
        let known = [(Version::HTTP_2, "h2"), (Version::HTTP_11, "http/1.1")].into_iter();
        let spoken = known.filter(|(version, _)| only.is_none_or(|only| only == *version));
        config.alpn_protocols = spoken.map(|(_, name)| name.into()).collect();
    }
    Connector::new(HttpsConnector::from((connector, config))).check_scheme(true)
}
