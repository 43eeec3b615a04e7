use std::sync::Arc;

use hyper_util::rt::TokioIo;
use serde_json::json;
use surefoot_apisix::Gateway;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::support::*;

#[tokio::test]
#[allow(deprecated, reason = "rustls deprecates ring for lacking post-quantum key exchange")]
async fn an_https_upstream_must_have_a_trusted_certificate_and_gets_http1() {
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (identity.cert.der().clone(), identity.signing_key.into());
    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.clone()], key)
        .unwrap();
    server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(server)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let nodes = json!({ listener.local_addr().unwrap().to_string(): 1 });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(stream).await else { continue };
            let app = hyper_util::service::TowerToHyperService::new(axum::Router::new().fallback(async || "ok"));
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), app));
        }
    });

    let config = config(&json!({ "uri": "/*", "upstream": { "scheme": "https", "nodes": nodes } }));
    assert_eq!(status(&Gateway::new(&config).unwrap(), "GET").await, 502);

    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let trusting = config.tls(client.with_root_certificates(roots).with_no_client_auth());
    assert_eq!(status(&Gateway::new(&trusting).unwrap(), "GET").await, 200);
}
