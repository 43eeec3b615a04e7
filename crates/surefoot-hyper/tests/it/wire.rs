//! What a connector says of its connections, and what goes over them.

use std::{convert::Infallible, time::Duration};

use futures_util::future::join_all;
use http::{Request, Response, Uri, Version};
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::{
    client::legacy::connect::{Connected, HttpInfo},
    rt::{TokioExecutor, TokioIo},
};
use surefoot::Body;
use surefoot_hyper::{Builder, SendError, Transport, transport};
use surefoot_test::{Script, Server};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower::{ServiceExt, service_fn};

use crate::support::*;

/// Dials `uri` whatever it is asked for, and describes each connection with `connected`.
fn described(builder: Builder, uri: &Uri, connected: fn() -> Connected) -> Transport {
    let address = uri.authority().unwrap().to_string();
    let connector = service_fn(move |_: Uri| {
        let address = address.clone();
        async move { TcpStream::connect(address).await.map(|socket| Pipe(TokioIo::new(socket), connected)) }
    });
    builder.connector(connector).build().unwrap()
}

async fn head_of(builder: Builder, connected: fn() -> Connected, request: http::request::Builder) -> String {
    let (listener, uri) = listen().await;
    tokio::spawn(described(builder, &uri, connected).oneshot(request.body(Body::empty()).unwrap()));
    soon(async { read_head(&mut listener.accept().await.unwrap().0).await }).await
}

async fn call_twice(transport: &Transport, server: &Server) {
    for _ in 0..2 {
        soon(transport.clone().oneshot(get(server.uri("/")))).await.unwrap();
    }
}

#[tokio::test]
async fn the_target_is_a_path_except_to_a_proxy_and_for_connect() {
    let (direct, proxy): (fn() -> _, fn() -> _) = (Connected::new, || Connected::new().proxy(true));
    let whole_server = Uri::builder().scheme("http").authority("shop.invalid").path_and_query("*").build().unwrap();
    for (connected, request, line, host) in [
        (direct, Request::get("http://shop.invalid/a?b"), "GET /a?b", "shop.invalid"),
        (direct, Request::get("http://shop.invalid:81"), "GET /", "shop.invalid:81"),
        (direct, Request::get("http://shop.invalid:80?b"), "GET /?b", "shop.invalid"),
        (direct, Request::get("http://ann:secret@[::1]:81/a"), "GET /a", "[::1]:81"),
        (direct, Request::options(whole_server), "OPTIONS *", "shop.invalid"),
        (proxy, Request::get("http://shop.invalid/a?b"), "GET http://shop.invalid/a?b", "shop.invalid"),
        (direct, Request::connect("shop.invalid:22"), "CONNECT shop.invalid:22", "shop.invalid:22"),
        (proxy, Request::connect("http://shop.invalid:22/"), "CONNECT shop.invalid:22", "shop.invalid:22"),
    ] {
        let head = head_of(Transport::builder(), connected, request).await;
        assert_eq!(head, format!("{line} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
    }
}

#[tokio::test]
async fn http1_settings_reach_the_connection() {
    let builder = Transport::builder().tune_http1(|http1| http1.title_case_headers(true));
    let head = head_of(builder, Connected::new, Request::get("http://shop.invalid/")).await;
    assert_eq!(head, "GET / HTTP/1.1\r\nHost: shop.invalid\r\n\r\n");
}

async fn assert_echoes(response: Response<Body>) {
    let mut tunnel = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    tunnel.write_u8(7).await.unwrap();
    assert_eq!(tunnel.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn an_upgrade_or_connect_takes_its_connection_out_of_the_pool() {
    let ((listener, uri), transport) = (listen().await, transport());
    let upgrade = Request::get(&uri).header("connection", "upgrade").header("upgrade", "echo");
    for (request, status) in [(upgrade, 101), (Request::connect(uri.authority().unwrap().as_str()), 200)] {
        let call = transport.clone().oneshot(request.body(Body::empty()).unwrap());
        let server = async {
            let mut socket = listener.accept().await.unwrap().0;
            read_head(&mut socket).await;
            socket.write_all(format!("HTTP/1.1 {status} Go\r\n\r\n").as_bytes()).await.unwrap();
            let byte = socket.read_u8().await.unwrap();
            socket.write_u8(byte).await.unwrap();
            socket
        };
        soon(async { tokio::join!(async { assert_echoes(call.await.unwrap()).await }, server) }).await;
    }
}

#[tokio::test]
async fn connect_opens_a_tunnel_over_http2() {
    let (listener, uri) = listen().await;
    let echo = hyper::service::service_fn(|request: Request<Incoming>| async {
        tokio::spawn(async {
            let (mut reader, mut writer) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
            tokio::io::copy(&mut reader, &mut writer).await
        });
        Ok::<_, Infallible>(Response::new(Body::empty()))
    });
    tokio::spawn(async move {
        let io = TokioIo::new(listener.accept().await.unwrap().0);
        http2::Builder::new(TokioExecutor::new()).serve_connection(io, echo).await
    });
    let request = Request::connect(uri.authority().unwrap().as_str()).body(Body::empty()).unwrap();
    soon(async { assert_echoes(Protocol::Http2.transport().oneshot(request).await.unwrap()).await }).await;
}

#[tokio::test]
async fn responses_and_errors_say_where_the_connection_went() {
    for protocol in BOTH {
        let server = protocol.serve(&Script::new().ok().reset()).await;
        let transport = protocol.transport();
        let response = transport.clone().oneshot(get(server.uri("/"))).await.unwrap();
        let error = transport.oneshot(get(server.uri("/"))).await.unwrap_err();
        for extras in [response.extensions(), &cause::<SendError>(&error).extras()] {
            assert_eq!(extras.get::<HttpInfo>().unwrap().remote_addr(), server.addr());
        }
    }
}

#[tokio::test]
async fn dials_that_each_negotiate_http2_leave_one_connection() {
    let script = Script::new().ok().after(Duration::from_millis(20)).cycle();
    let server = script.serve_http2().await.unwrap();
    let transport = described(Transport::builder(), &server.uri("/"), || Connected::new().negotiated_h2());
    for _ in 0..2 {
        let answers = soon(join_all((0..4).map(|_| transport.clone().oneshot(get(server.uri("/")))))).await;
        assert!(answers.into_iter().all(|answer| answer.unwrap().version() == Version::HTTP_2));
        until(|| server.connections() >= 4).await;
        soon(server.open_connections_fall_to(1)).await;
    }
    assert_eq!(server.connections(), 4);
}

#[tokio::test]
async fn a_connection_that_its_connector_poisoned_is_used_once() {
    for protocol in BOTH {
        let server = protocol.serve(&Script::new()).await;
        let transport = described(protocol.builder(), &server.uri("/"), || {
            let connected = Connected::new();
            connected.poison();
            connected
        });
        call_twice(&transport, &server).await;
        assert_eq!(server.connections(), 2);
        soon(server.open_connections_fall_to(0)).await;
    }
}

#[tokio::test]
async fn an_http2_connection_outlives_a_failed_request_unless_it_is_poisoned() {
    for (is_poisoned, connections) in [(false, 1), (true, 2)] {
        let server = Script::new().refuse().ok().serve_http2().await.unwrap();
        let transport = Protocol::Http2.transport();
        let error = transport.clone().oneshot(get(server.uri("/"))).await.unwrap_err();
        if is_poisoned {
            cause::<SendError>(&error).poison();
        }
        call_twice(&transport, &server).await;
        assert_eq!(server.connections(), connections);
        soon(server.open_connections_fall_to(1)).await;
    }
}
