//! HTTPS inside the connector, where a failed handshake proves that nothing was sent.

use std::sync::Arc;

use hyper_rustls::HttpsConnector;
use rustls::{ClientConfig, RootCertStore};

use crate::connector::Connector;

#[allow(deprecated, reason = "rustls deprecates ring for lacking post-quantum key exchange")]
pub(crate) fn default_config() -> ClientConfig {
    let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    // Named, because the process-wide default panics when two providers are compiled in.
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports rustls's default protocol versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

pub(crate) fn wrap(connector: Connector, mut config: ClientConfig, http2_only: bool) -> Connector {
    if config.alpn_protocols.is_empty() {
        config.alpn_protocols.push(b"h2".to_vec());
        if !http2_only {
            config.alpn_protocols.push(b"http/1.1".to_vec());
        }
    }
    Connector::new(HttpsConnector::from((connector, config))).check_scheme(true)
}
