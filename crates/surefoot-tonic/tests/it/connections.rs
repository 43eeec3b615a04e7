//! What a channel's failures prove. tonic promises none of this, so each rule is pinned here.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream;
use http::Uri;
use hyper_util::rt::TokioIo;
use surefoot::{Ending, ErrorKind, Outcome, Phase, Reason, Report};
use surefoot_hosts::{InventoryClient, Warehouse};
use surefoot_test::Script;
use surefoot_tonic::Channel;
use tokio::io::DuplexStream;
use tokio::net::TcpStream;
use tonic::Code;
use tonic::transport::Endpoint;

use crate::support::*;

/// A client whose first dial is `first`, and whose later ones reach `address`.
fn dialling_first<F>(first: fn() -> F, address: SocketAddr) -> InventoryClient<Channel>
where
    F: Future<Output = io::Result<DuplexStream>> + Send + 'static,
{
    let dials = Arc::new(AtomicUsize::new(0));
    let connector = tower::service_fn(move |_: Uri| {
        let is_first = dials.fetch_add(1, Ordering::Relaxed) == 0;
        async move {
            if is_first {
                return first().await.map(TokioIo::new);
            }
            let (near, mut far) = tokio::io::duplex(4096);
            let mut socket = TcpStream::connect(address).await?;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut far, &mut socket).await });
            Ok(TokioIo::new(near))
        }
    });
    let endpoint = Endpoint::from_static("http://inventory").connect_timeout(2 * SHORT);
    InventoryClient::new(Channel::new(writes(), endpoint.connect_with_connector_lazy(connector)).unwrap())
}

/// Reserves once, and returns how the first attempt ended.
async fn first_ending<F>(first: fn() -> F) -> Ending
where
    F: Future<Output = io::Result<DuplexStream>> + Send + 'static,
{
    let warehouse = Warehouse::default();
    let response = soon(dialling_first(first, warehouse.serve().unwrap()).reserve(tea())).await.unwrap();
    assert_eq!(warehouse.stock("tea"), 99);
    response.extensions().get::<Report>().unwrap().attempts()[0].ending
}

#[tokio::test]
async fn a_write_is_retried_after_a_failed_dial() {
    let ending = first_ending(|| async { Err(io::Error::other("no such host")) }).await;
    assert_eq!(ending, Ending::Failed { kind: ErrorKind::Network, phase: Phase::Connect });
}

#[tokio::test]
async fn a_write_is_retried_after_a_connect_timeout() {
    let ending = first_ending(std::future::pending).await;
    assert_eq!(ending, Ending::Failed { kind: ErrorKind::Timeout, phase: Phase::Connect });
}

#[tokio::test]
async fn a_write_is_retried_after_a_failed_handshake() {
    let ending = first_ending(|| async { Ok(tokio::io::duplex(1).0) }).await;
    assert_eq!(ending, Ending::Failed { kind: ErrorKind::Network, phase: Phase::Connect });
}

#[tokio::test]
async fn a_closed_port_is_unavailable_and_not_processed() {
    let closed = Script::new().refuse().serve().await.unwrap();
    let status = connect(writes(), closed.addr()).reserve(tea()).await.unwrap_err();
    assert_eq!(
        (status.code(), summary(&status)),
        (Code::Unavailable, (Outcome::NotProcessed, Reason::AttemptsSpent, 3))
    );
    assert!(!status.message().contains("127.0.0.1"));
}

#[tokio::test]
async fn a_stream_refused_before_its_first_message_delivers_each_byte_once() {
    let script = Script::new().refuse().ok();
    let server = script.serve_http2().await.unwrap();
    let late = stream::once(async {
        tokio::time::sleep(SHORT).await;
        tea()
    });
    soon(connect(writes(), server.addr()).track(late)).await.unwrap();
    let bodies: Vec<_> = script.history().into_iter().map(|attempt| attempt.body).collect();
    assert_eq!(bodies, [&b""[..], b"\0\0\0\0\x07\x0a\x03tea\x10\x01"]);
}

#[tokio::test]
async fn a_stream_with_no_message_yet_is_not_taken_for_unsent() {
    let script = Script::new().apply_then_close().after_reading(0);
    let server = script.serve_http2().await.unwrap();
    let status = soon(connect(writes(), server.addr()).track(stream::pending())).await.unwrap_err();
    assert_eq!((summary(&status).0, script.attempts()), (Outcome::Uncertain, 1));
}

#[tokio::test]
async fn a_request_with_no_body_is_not_taken_for_unsent() {
    let script = Script::new().apply_then_close();
    let server = script.serve_http2().await.unwrap();
    let client = writes().build(surefoot_tonic::Transport::new(surefoot_hosts::channel(server.addr()))).unwrap();
    let error = client.send(http::Request::post("/a.B/C").body(String::new()).unwrap()).await.unwrap_err();
    assert_eq!((error.report().outcome(), script.effects()), (Outcome::Uncertain, 1));
}
