//! Failures that prove a request was not processed.

use std::{
    future::{pending, ready},
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use h2::Reason;
use http::Uri;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use surefoot::{DeadlineLayer, ErrorKind, Outcome, Phase, Report};
use surefoot_hyper::{Timeouts, Transport, transport};
use surefoot_test::Script;
use tokio::{io::AsyncWriteExt, sync::Notify};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::{raw_http2::Peer, support::*};

type Addresses = io::Result<std::option::IntoIter<SocketAddr>>;

#[tokio::test]
async fn a_refused_connection_is_not_processed_and_keeps_its_cause() {
    let server = Script::new().refuse().serve().await.unwrap();
    for protocol in BOTH {
        let error = protocol.transport().oneshot(post(server.uri("/"), "x")).await.unwrap_err();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Network, Phase::Connect));
        assert_eq!(error.report().outcome(), Outcome::NotProcessed);
        assert_eq!(cause::<io::Error>(&error).kind(), io::ErrorKind::ConnectionRefused);
    }
}

#[tokio::test]
async fn a_dns_failure_is_not_processed() {
    let resolver = service_fn(|_: Name| ready(Addresses::Err(io::Error::other("no such host"))));
    let transport = Transport::builder().connector(HttpConnector::new_with_resolver(resolver)).build().unwrap();
    let answer = transport.oneshot(post(Uri::from_static("http://orders.invalid/"), "x")).await;
    assert_eq!(failure(answer), (ErrorKind::Network, Phase::Connect));
}

#[tokio::test(start_paused = true)]
async fn the_connect_timeout_covers_dns_and_is_on_by_default() {
    let resolver = service_fn(|_: Name| pending::<Addresses>());
    let transport = Transport::builder().connector(HttpConnector::new_with_resolver(resolver)).build().unwrap();
    let start = tokio::time::Instant::now();
    let answer = transport.oneshot(post(Uri::from_static("http://orders.invalid/"), "x")).await;
    assert_eq!(failure(answer), (ErrorKind::Timeout, Phase::Connect));
    assert_eq!(start.elapsed(), Duration::from_secs(10));
}

#[tokio::test]
async fn a_write_is_sent_again_after_a_dial_timeout() {
    for protocol in BOTH {
        let script = Script::new().dial_timeout(Duration::MAX).ok();
        let server = protocol.serve(&script).await;
        let timeouts = Timeouts::new().connect(Duration::from_secs(1));
        let transport = protocol.builder().connector(server.connector()).timeouts(timeouts).build().unwrap();

        let response = retrying(transport, post(server.uri("/"), "x")).await.unwrap();
        assert_eq!(Report::of(&response).attempts().len(), 2);
        assert_eq!((script.attempts(), script.effects()), (2, 1));
    }
}

#[tokio::test]
async fn a_connection_that_dies_before_checkout_is_not_processed() {
    let (transport, mut accepted, uri) = in_memory(Protocol::Http2.builder());
    tokio::spawn(async move { while accepted.recv().await.is_some() {} });
    let mut call = transport.oneshot(post(uri, "x"));
    assert!((&mut call).now_or_never().is_none(), "the handshake is still running");
    assert_eq!(failure(soon(call).await), (ErrorKind::Network, Phase::Connect));
}

#[tokio::test]
async fn a_request_handed_back_by_a_closed_connection_is_not_processed_and_not_resent_unseen() {
    let (transport, mut accepted, uri) = in_memory(Transport::builder());
    let (first, connection) = tokio::join!(transport.clone().oneshot(get(uri.clone())), async {
        let mut connection = accepted.recv().await.unwrap();
        read_head(&mut connection).await;
        connection.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        connection
    });
    first.unwrap();
    tokio::task::yield_now().await;

    // The pool gives the connection out before its task has run and seen the close.
    drop(connection);
    let error = soon(transport.oneshot(post(uri, "x"))).await.unwrap_err();
    assert!(cause::<hyper::Error>(&error).is_canceled());
    assert_eq!(error.report().outcome(), Outcome::NotProcessed);
    assert!(accepted.try_recv().is_err(), "the transport dialled again by itself");
}

#[tokio::test(start_paused = true)]
async fn requests_waiting_on_one_failed_http2_dial_do_not_each_dial_again() {
    let dials = Arc::new(AtomicUsize::new(0));
    let counter = dials.clone();
    let connector = service_fn(move |_: Uri| {
        counter.fetch_add(1, Ordering::Relaxed);
        pending::<io::Result<Pipe>>()
    });
    let transport = Protocol::Http2.builder().connector(connector).build().unwrap();
    let calls = (0..8).map(|_| transport.clone().oneshot(post(Uri::from_static("http://localhost/"), "x")));
    for answer in join_all(calls).await {
        assert_eq!(failure(answer).1, Phase::Connect);
    }
    assert_eq!(dials.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_refused_stream_is_not_processed() {
    let server = Script::new().refuse().serve_http2().await.unwrap();
    for body in ["", "x"] {
        let error = Protocol::Http2.transport().oneshot(post(server.uri("/"), body)).await.unwrap_err();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Network, Phase::Admission));
        assert_eq!(cause::<h2::Error>(&error).reason(), Some(Reason::REFUSED_STREAM));
    }
}

#[tokio::test]
async fn a_stream_that_goaway_excludes_is_sent_again_whatever_the_reason() {
    for reason in [Reason::NO_ERROR, Reason::ENHANCE_YOUR_CALM] {
        let (listener, uri) = listen().await;
        tokio::spawn(async move {
            let mut leaving = Peer::accept_request(&listener).await;
            leaving.go_away(0, reason).await;
            let mut next = Peer::accept_request(&listener).await;
            next.ok(1).await;
            next.close().await;
        });
        let response = retrying(Protocol::Http2.transport(), post(uri, "x")).await.unwrap();
        let report = Report::of(&response);
        assert_eq!((report.attempts().len(), report.outcome()), (2, Outcome::Answered));
    }
}

#[tokio::test]
async fn an_unpolled_future_sends_nothing() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let mut transport = transport();
    let unpolled = transport.call(post(server.uri("/unpolled"), "x"));
    transport.call(get(server.uri("/"))).await.unwrap();
    drop(unpolled);
    transport.call(get(server.uri("/"))).await.unwrap();
    assert!(script.history().iter().all(|attempt| attempt.uri == "/"));
}

#[tokio::test]
async fn a_deadline_that_passes_during_the_dial_leaves_the_request_unsent() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let (resolved, addr) = (Arc::new(Notify::new()), server.addr());
    let waiting = resolved.clone();
    let resolver = service_fn(move |_: Name| {
        let waiting = waiting.clone();
        async move { waiting.notified().map(|()| Addresses::Ok(Some(addr).into_iter())).await }
    });
    let transport = Transport::builder().connector(HttpConnector::new_with_resolver(resolver)).build().unwrap();
    let uri: Uri = format!("http://orders.invalid:{}/", addr.port()).parse().unwrap();

    let client = DeadlineLayer::new(Duration::from_millis(500)).layer(transport.clone());
    let error = client.oneshot(post(uri.clone(), "late")).await.unwrap_err();
    assert_eq!((error.kind(), error.phase()), (ErrorKind::Deadline, Phase::Connect));
    assert_eq!(error.report().outcome(), Outcome::NotProcessed);

    resolved.notify_one();
    soon(transport.oneshot(post(uri, "next"))).await.unwrap();
    assert_eq!(script.history().iter().map(|attempt| &attempt.body).collect::<Vec<_>>(), ["next"]);
}

#[tokio::test]
async fn a_uri_that_cannot_be_dialled_is_invalid_and_not_retried() {
    for uri in ["/relative", "localhost:1", "ftp://127.0.0.1:1/"] {
        let error = retrying(transport(), get(Uri::from_static(uri))).await.unwrap_err();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::InvalidRequest, Phase::Queue), "{uri}");
        assert_eq!(error.report().attempts().len(), 1, "{uri}");
    }
}
