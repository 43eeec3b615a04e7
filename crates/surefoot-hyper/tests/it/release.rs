//! What is discarded lets go of its connection.

use std::time::Duration;

use surefoot::{DeadlineLayer, ErrorKind};
use surefoot_hyper::{Timeouts, transport};
use surefoot_test::Script;
use tower::{Layer, Service, ServiceExt};

use crate::{raw_http2::Peer, support::*};

#[tokio::test]
async fn a_discarded_response_with_an_endless_body_closes_its_connection() {
    let script = Script::new().status(503).slow_body(["never"], Duration::MAX).ok();
    let (server, transport) = (script.serve().await.unwrap(), transport());
    let response = retrying(transport.clone(), get(server.uri("/"))).await.unwrap();
    assert_eq!((response.status().as_u16(), server.connections()), (200, 2));
    soon(server.open_connections_fall_to(1)).await;
}

#[tokio::test]
async fn discarded_short_responses_leave_no_connections_behind() {
    let script = Script::new().status(503).body("busy").ok().cycle();
    let (server, transport) = (script.serve().await.unwrap(), transport());
    for _ in 0..8 {
        retrying(transport.clone(), get(server.uri("/"))).await.unwrap();
    }
    assert_eq!(script.attempts(), 16);
    soon(server.open_connections_fall_to(1)).await;
}

#[tokio::test]
async fn a_discarded_http2_response_frees_its_stream_slot() {
    let (listener, uri) = listen().await;
    let transport = Protocol::Http2.transport();
    let (response, mut peer) = tokio::join!(transport.clone().oneshot(get(uri.clone())), async {
        let mut peer = Peer::accept_request(&listener).await;
        peer.allow_one_stream().await;
        peer.begin_ok(1).await;
        peer
    });
    drop(response.unwrap());
    tokio::spawn(transport.oneshot(get(uri)));
    assert_eq!(soon(peer.request()).await, 3);
}

#[tokio::test]
async fn a_timeout_closes_the_connection_while_the_future_is_still_held() {
    let script = Script::new().hang();
    let server = script.serve().await.unwrap();
    let timeouts = Timeouts::new().read(Duration::from_millis(50));
    let mut call = Protocol::Http1.builder().timeouts(timeouts).build().unwrap().call(get(server.uri("/")));
    assert_eq!(failure((&mut call).await).0, ErrorKind::Timeout);
    until(|| server.connections() == 1).await;
    soon(server.open_connections_fall_to(0)).await;
}

#[tokio::test]
async fn a_deadline_closes_the_connection_of_an_upload_that_has_stalled() {
    let script = Script::new().hang();
    let (server, transport) = (script.serve().await.unwrap(), transport());
    let (_producer, body) = streamed();
    let client = DeadlineLayer::new(Duration::from_millis(500)).layer(transport.clone());
    assert_eq!(failure(client.oneshot(post(server.uri("/"), body)).await).0, ErrorKind::Deadline);
    until(|| server.connections() == 1).await;
    soon(server.open_connections_fall_to(0)).await;
}
