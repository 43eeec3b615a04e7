//! HTTPS through rustls.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, Uri, Version};
use hyper::{
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use surefoot::{Body, ErrorKind, Phase};
use surefoot_hyper::{
    Timeouts, Transport,
    rustls::{ClientConfig, RootCertStore, ServerConfig, crypto::ring, pki_types::PrivateKeyDer},
    transport,
};
use surefoot_test::Script;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use crate::support::*;

fn https(uri: &Uri) -> Uri {
    format!("https://{}/", uri.authority().unwrap()).parse().unwrap()
}

/// Serves one connection with a certificate for `name`, preferring `protocol`. The task says whether
/// the handshake held.
#[allow(deprecated, reason = "rustls deprecates ring for lacking post-quantum key exchange")]
async fn serve(name: &str, protocol: Protocol) -> (Uri, ClientConfig, JoinHandle<bool>) {
    let issued = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let provider = Arc::new(ring::default_provider());

    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let mut server = server.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    server.alpn_protocols.extend((protocol == Protocol::Http2).then(|| "h2".into()));
    server.alpn_protocols.push("http/1.1".into());

    let (listener, uri) = listen().await;
    let task = tokio::spawn(async move {
        let tcp = listener.accept().await.unwrap().0;
        let Ok(tls) = TlsAcceptor::from(Arc::new(server)).accept(tcp).await else { return false };
        let service = service_fn(|_| async { Ok::<_, Infallible>(Response::new(Body::from("secret"))) });
        _ = match tls.get_ref().1.alpn_protocol() {
            Some(b"h2") => http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(tls), service).await,
            _ => http1::Builder::new().serve_connection(TokioIo::new(tls), service).await,
        };
        true
    });
    (https(&uri), client.with_root_certificates(roots).with_no_client_auth(), task)
}

#[tokio::test]
async fn alpn_chooses_the_protocol() {
    for (protocol, version) in [(Protocol::Http1, Version::HTTP_11), (Protocol::Http2, Version::HTTP_2)] {
        let (uri, config, _) = serve("127.0.0.1", protocol).await;
        let response = soon(Transport::builder().tls(config).build().unwrap().oneshot(get(uri))).await.unwrap();
        assert_eq!(response.version(), version);
        assert_eq!(response.into_body().bytes(6).await.unwrap(), "secret");
    }
}

#[tokio::test]
async fn http1_only_declines_http2_whatever_the_config_names() {
    for named in [vec![], vec!["h2".into()]] {
        let (uri, mut config, _) = serve("127.0.0.1", Protocol::Http2).await;
        config.alpn_protocols = named;
        let transport = Transport::builder().tls(config).http1_only().build().unwrap();
        assert_eq!(soon(transport.oneshot(get(uri))).await.unwrap().version(), Version::HTTP_11);
    }
}

#[tokio::test]
async fn an_untrusted_certificate_is_refused_by_default_and_not_processed() {
    let (uri, _, handshake) = serve("127.0.0.1", Protocol::Http1).await;
    assert_eq!(failure(soon(transport().oneshot(post(uri, "x"))).await), (ErrorKind::Network, Phase::Connect));
    assert!(!handshake.await.unwrap());
}

#[tokio::test]
async fn a_certificate_for_another_name_is_not_processed() {
    let (uri, config, handshake) = serve("other.invalid", Protocol::Http1).await;
    let answer = soon(Transport::builder().tls(config).build().unwrap().oneshot(post(uri, "x"))).await;
    assert_eq!(failure(answer), (ErrorKind::Network, Phase::Connect));
    assert!(!handshake.await.unwrap());
}

#[tokio::test]
async fn https_is_never_sent_in_the_clear() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let answer = soon(transport().oneshot(post(https(&server.uri("/")), "x"))).await;
    assert_eq!((failure(answer).1, script.attempts()), (Phase::Connect, 0));
}

#[tokio::test]
async fn the_connect_timeout_covers_the_handshake() {
    let (_silent, uri) = listen().await;
    let transport = Transport::builder().timeouts(Timeouts::new().connect(Duration::from_millis(100))).build().unwrap();
    assert_eq!(failure(soon(transport.oneshot(post(https(&uri), "x"))).await), (ErrorKind::Timeout, Phase::Connect));
}
