//! Requests that come from a server, and the headers that pass between hops.

use std::time::Duration;

use http::{Request, Version};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use surefoot::{Body, DeadlineLayer, transport::Signals};
use surefoot_hyper::adapter::{Invalid, prepare};
use surefoot_hyper::{Transport, transport};
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

use crate::support::*;

#[tokio::test]
async fn a_request_from_an_http2_server_is_forwarded_over_either_protocol() {
    for protocol in BOTH {
        let script = Script::new().ok().body("reply");
        let upstream = protocol.serve(&script).await;
        let (target, onward) = (upstream.uri("/orders"), protocol.transport());
        let proxy = service_fn(move |mut request: Request<Incoming>| {
            *request.uri_mut() = target.clone();
            onward.clone().oneshot(request)
        });
        let (listener, uri) = listen().await;
        tokio::spawn(async move {
            let io = TokioIo::new(listener.accept().await.unwrap().0);
            http2::Builder::new(TokioExecutor::new()).serve_connection(io, proxy).await
        });

        let request = Request::post(uri).header("cookie", "a=1").header("cookie", "b=2").body(Body::from("order"));
        let response = soon(Protocol::Http2.transport().oneshot(request.unwrap())).await.unwrap();
        assert_eq!(response.into_body().bytes(5).await.unwrap(), "reply");
        let seen = &script.history()[0];
        assert_eq!(seen.body, "order");
        assert_eq!(seen.headers.get_all("cookie").iter().collect::<Vec<_>>(), ["a=1; b=2"]);
    }
}

#[tokio::test]
async fn the_connection_decides_the_version() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    for version in [Version::HTTP_09, Version::HTTP_10, Version::HTTP_2, Version::HTTP_3] {
        let request = Request::get(server.uri("/")).version(version).body(Body::empty()).unwrap();
        transport().oneshot(request).await.unwrap();
    }
    assert_eq!(script.history().iter().map(|attempt| attempt.version).collect::<Vec<_>>(), [Version::HTTP_11; 4]);
}

#[tokio::test]
async fn the_time_left_is_sent_unless_the_signal_is_off() {
    for (signals, sent) in [(Signals::default(), true), (Signals::default().without_deadline(), false)] {
        let script = Script::new();
        let server = script.serve().await.unwrap();
        let transport = Transport::builder().signals(signals).build().unwrap();
        DeadlineLayer::new(Duration::from_secs(30)).layer(transport).oneshot(get(server.uri("/"))).await.unwrap();
        assert_eq!(script.history()[0].headers.contains_key("x-request-timeout-ms"), sent);
    }
}

#[tokio::test]
async fn a_failure_already_retried_below_is_not_retried_again() {
    let script = Script::new().status(503).header("x-already-retried", "true");
    let server = script.serve().await.unwrap();
    retrying(transport(), get(server.uri("/"))).await.unwrap();
    assert_eq!(script.attempts(), 1);
}

#[tokio::test]
async fn host_is_the_callers_or_the_uris_and_never_holds_a_password() {
    let script = Script::new();
    let upstream = Protocol::Http1.serve(&script).await;
    let address = upstream.uri("/").authority().unwrap().to_string();
    for request in [
        Request::get(format!("http://{address}/")),
        Request::get(format!("http://ann:secret@{address}/")),
        Request::get(format!("http://{address}/")).header("host", "shop"),
    ] {
        soon(transport().oneshot(request.body(Body::empty()).unwrap())).await.unwrap();
    }
    let history = script.history();
    let hosts: Vec<_> = history.iter().flat_map(|seen| seen.headers.get_all("host")).collect();
    assert_eq!(hosts, [&address, &address, "shop"]);
}

#[test]
fn a_full_header_map_is_prepared_or_refused() {
    let full = |body| {
        let request = Request::get("http://shop.test").version(Version::HTTP_2).header("cookie", "a=1");
        let mut request = request.header("cookie", "b=2").body(body).unwrap();
        let mut names = (0..).map(|number| http::HeaderName::try_from(format!("x-{number}")).unwrap());
        while request.headers_mut().try_insert(names.next().unwrap(), 1.into()).is_ok() {}
        request
    };
    let mut plain = full(Body::empty());
    prepare(&mut plain).unwrap();
    assert_eq!(plain.headers()["cookie"], "a=1; b=2");

    let endless = futures_util::stream::pending::<std::io::Result<http_body::Frame<bytes::Bytes>>>();
    let refusal = prepare(&mut full(Body::new(http_body_util::StreamBody::new(endless))));
    assert!(matches!(refusal, Err(Invalid::TooManyHeaders)));
}
