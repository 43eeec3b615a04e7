//! When connections are reused, shared and closed.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{join_all, poll_immediate},
};
use h2::Reason;
use http::{Request, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use surefoot::{Body, ErrorKind, Phase};
use surefoot_hyper::{Builder, Transport, transport};
use surefoot_test::Script;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime,
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::{ServiceExt, service_fn};

use crate::{raw_http2::Peer, support::*};

const NO_CONTENT: &[u8] = b"HTTP/1.1 204 No Content\r\n\r\n";

async fn fetch(transport: &Transport, uri: Uri) -> bytes::Bytes {
    soon(async { transport.clone().oneshot(get(uri)).await?.into_body().bytes(usize::MAX).await }).await.unwrap()
}

async fn answer(socket: &mut TcpStream, response: &[u8]) {
    soon(read_head(socket)).await;
    socket.write_all(response).await.unwrap();
}

/// Makes one call on a new connection, and returns its body and the server's end.
async fn first_call(transport: &Transport, listener: &TcpListener, uri: &Uri, response: &[u8]) -> (Body, TcpStream) {
    let (response, socket) = tokio::join!(transport.clone().oneshot(get(uri.clone())), async {
        let mut socket = soon(listener.accept()).await.unwrap().0;
        answer(&mut socket, response).await;
        socket
    });
    (response.unwrap().into_body(), socket)
}

/// Counts the dials that have begun. Each goes on once the test has given it a permit.
fn gated(builder: Builder, permits: usize) -> (Transport, Arc<Semaphore>, impl Fn() -> usize) {
    let (gate, dials) = (Arc::new(Semaphore::new(permits)), Arc::new(AtomicUsize::new(0)));
    let shared = (gate.clone(), dials.clone());
    let connector = service_fn(move |uri: Uri| {
        let (gate, dials) = shared.clone();
        async move {
            dials.fetch_add(1, Ordering::Relaxed);
            gate.acquire().await.unwrap().forget();
            let mut tcp = HttpConnector::new();
            tcp.set_nodelay(true);
            tcp.oneshot(uri).await
        }
    });
    (builder.connector(connector).build().unwrap(), gate, move || dials.load(Ordering::Relaxed))
}

#[tokio::test]
async fn calls_in_turn_use_one_connection_whatever_the_size_of_the_body() {
    for protocol in BOTH {
        let script = Script::new().ok().ok().body("short").ok().body(vec![7; 1 << 20]).cycle();
        let server = protocol.serve(&script).await;
        let (transport, ..) = gated(protocol.builder(), 1);
        for length in [0, 5, 1 << 20, 0, 5, 1 << 20] {
            assert_eq!(fetch(&transport, server.uri("/")).await.len(), length);
        }
        assert_eq!(server.connections(), 1);
    }
}

#[tokio::test]
async fn a_body_that_has_arrived_frees_its_connection_though_it_is_read_late_or_never() {
    for is_read in [true, false] {
        let ((listener, uri), (transport, ..)) = (listen().await, gated(Transport::builder(), 1));
        let head = b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n";
        let (body, mut socket) = first_call(&transport, &listener, &uri, head).await;
        socket.write_all(b"late").await.unwrap();
        if !is_read {
            // hyper drains only what it can read at once.
            sleep(Duration::from_millis(50)).await;
        }
        let body = is_read.then_some(body);

        tokio::join!(fetch(&transport, uri), answer(&mut socket, NO_CONTENT));
        if let Some(body) = body {
            assert_eq!(body.bytes(4).await.unwrap(), "late");
        }
    }
}

#[tokio::test]
async fn a_connection_in_mid_response_is_not_lent() {
    let script = Script::new().ok().slow_body(["never"], Duration::MAX).ok();
    let (server, transport) = (script.serve().await.unwrap(), transport());
    let _unfinished = transport.clone().oneshot(get(server.uri("/"))).await.unwrap();
    fetch(&transport, server.uri("/")).await;
    assert_eq!(server.connections(), 2);
}

#[tokio::test]
async fn a_connection_is_reused_only_if_its_exchange_ended_in_good_order() {
    for (method, response, is_reused) in [
        ("GET", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", true),
        ("HEAD", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n", true),
        ("GET", "HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nok", false),
        ("GET", "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok", false),
        ("GET", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nokHTTP/1.1 500 Surplus\r\n\r\n", false),
        // Answered while its own body is still to come.
        ("POST", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", false),
    ] {
        let ((listener, uri), transport) = (listen().await, transport());
        let (_producer, endless) = streamed();
        let body = if method == "POST" { endless } else { Body::empty() };
        let request = Request::builder().method(method).uri(&uri).body(body).unwrap();
        let (first, mut socket) = tokio::join!(transport.clone().oneshot(request), async {
            let mut socket = listener.accept().await.unwrap().0;
            answer(&mut socket, response.as_bytes()).await;
            socket
        });
        assert_eq!(first.unwrap().into_body().bytes(2).await.unwrap(), if method == "HEAD" { "" } else { "ok" });
        if is_reused {
            tokio::join!(fetch(&transport, uri), answer(&mut socket, NO_CONTENT));
        } else {
            first_call(&transport, &listener, &uri, NO_CONTENT).await;
        }
    }
}

#[tokio::test]
async fn a_connection_that_the_server_closed_is_skipped() {
    let ((listener, uri), transport) = (listen().await, transport());
    let (_, mut socket) = first_call(&transport, &listener, &uri, NO_CONTENT).await;
    socket.shutdown().await.unwrap();
    assert_eq!(soon(socket.read(&mut [0])).await.unwrap(), 0);
    first_call(&transport, &listener, &uri, NO_CONTENT).await;
}

#[tokio::test]
async fn the_idle_timeout_closes_sockets_but_cuts_no_response_short() {
    for protocol in BOTH {
        let script = Script::new().ok().slow_body(["a", "b"], Duration::from_millis(150));
        let server = protocol.serve(&script).await;
        let transport = protocol.builder().idle_timeout(Duration::from_millis(60)).build().unwrap();
        assert_eq!(fetch(&transport, server.uri("/")).await, "ab");
        soon(server.open_connections_fall_to(0)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_closed_ninety_seconds_after_its_last_use() {
    let (transport, mut accepted, uri) = in_memory(Transport::builder());
    let server = tokio::spawn(async move {
        let mut connection = accepted.recv().await.unwrap();
        for _ in 0..3 {
            read_head(&mut connection).await;
            connection.write_all(NO_CONTENT).await.unwrap();
        }
        let last_use = Instant::now();
        assert_eq!(connection.read(&mut [0]).await.unwrap(), 0);
        last_use.elapsed()
    });
    for _ in 0..3 {
        fetch(&transport, uri.clone()).await;
        sleep(Duration::from_secs(80)).await;
    }
    assert_eq!(soon(server).await.unwrap(), Duration::from_secs(90));
}

#[tokio::test]
async fn idle_connections_past_the_cap_are_closed() {
    for cap in [0, 2] {
        let ((listener, uri), transport) = (listen().await, Transport::builder().max_idle_per_host(cap));
        let transport = transport.build().unwrap();
        let (_, sockets) = tokio::join!(join_all((0..5).map(|_| fetch(&transport, uri.clone()))), async {
            let mut sockets = Vec::new();
            for _ in 0..5 {
                sockets.push(listener.accept().await.unwrap().0);
                read_head(sockets.last_mut().unwrap()).await;
            }
            join_all(sockets.iter_mut().map(|socket| socket.write_all(NO_CONTENT))).await;
            sockets
        });
        let open = || sockets.iter().filter(|socket| socket.try_read(&mut [0]).is_err()).count();
        until(|| open() <= cap).await;
        assert_eq!(open(), cap);
    }
}

#[tokio::test]
async fn nothing_is_kept_of_hosts_that_have_no_connection() {
    let script = Script::new().ok().header("connection", "close").cycle();
    let server = script.serve().await.unwrap();
    let address = server.uri("/");
    let connector = service_fn(move |uri: Uri| {
        let address = address.clone();
        async move {
            match uri.host().unwrap().split('-').next() {
                Some("up") => Ok(HttpConnector::new().oneshot(address).await?),
                Some("silent") => pending().await,
                _ => Err(tower::BoxError::from("down")),
            }
        }
    });
    let transport = Transport::builder().connector(connector).idle_timeout(Duration::MAX).build().unwrap();
    let call = |host: String| transport.clone().oneshot(get(format!("http://{host}.invalid/").parse().unwrap()));
    let mut waiting = Vec::new();
    for index in 0..20 {
        call(format!("up-{index}")).await.unwrap();
        call(format!("down-{index}")).await.unwrap_err();
        waiting.push(call(format!("silent-{index}")));
        assert!(waiting.last_mut().unwrap().now_or_never().is_none());
    }
    until(|| format!("{transport:?}").contains("hosts: 20,")).await;
    drop(waiting);
    assert!(format!("{transport:?}").contains("hosts: 0,"));
}

#[tokio::test]
async fn a_request_whose_dial_is_slow_takes_a_freed_connection_and_the_dial_is_kept() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let (transport, gate, dials) = gated(Transport::builder(), 1);
    let both = || join_all([fetch(&transport, server.uri("/")), fetch(&transport, server.uri("/"))]);
    both().await;
    assert_eq!((dials(), server.connections()), (2, 1));

    gate.add_permits(1);
    until(|| server.connections() == 2).await;
    // A round trip, by the end of which the client too has seen the connection open.
    fetch(&transport, server.uri("/")).await;
    both().await;
    assert_eq!(dials(), 2);
}

#[tokio::test]
async fn dials_that_hang_do_not_pile_up_behind_a_connection_that_works() {
    let server = Script::new().serve().await.unwrap();
    let (transport, gate, dials) = gated(Transport::builder(), 1);
    for _ in 0..200 {
        join_all([fetch(&transport, server.uri("/")), fetch(&transport, server.uri("/"))]).await;
    }
    // The test and the connector hold the gate too.
    let hanging = Arc::strong_count(&gate) - 2;
    assert!(dials() > 200 && hanging <= 64, "{hanging} of {} dials", dials());
}

#[test]
fn a_call_does_not_depend_on_a_dial_in_a_runtime_that_shuts_down() {
    let [leaving, staying] = [(); 2].map(|()| runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let server = staying.block_on(Script::new().serve_http2()).unwrap();
    let (transport, gate, _) = gated(Protocol::Http2.builder(), 0);
    let [mut first, mut second] = [(); 2].map(|()| transport.clone().oneshot(get(server.uri("/"))));
    assert!(leaving.block_on(poll_immediate(&mut first)).is_none());
    assert!(staying.block_on(poll_immediate(&mut second)).is_none());
    drop((first, leaving));

    assert!(staying.block_on(poll_immediate(&mut second)).is_none());
    gate.add_permits(1);
    staying.block_on(async { soon(second).await }).unwrap();
}

#[test]
fn the_transport_outlives_the_runtime_of_its_connections() {
    let serving = runtime::Runtime::new().unwrap();
    for protocol in BOTH {
        let (server, transport) = (serving.block_on(protocol.serve(&Script::new())), protocol.transport());
        for _ in 0..2 {
            runtime::Runtime::new().unwrap().block_on(fetch(&transport, server.uri("/")));
        }
        assert_eq!(server.connections(), 2);
    }
}

#[tokio::test]
async fn http2_calls_share_one_dial_even_if_the_call_that_began_it_is_dropped() {
    let script = Script::new();
    let server = script.serve_http2().await.unwrap();
    let (transport, gate, dials) = gated(Protocol::Http2.builder(), 0);
    let mut calls: Vec<_> = (0..8).map(|_| transport.clone().oneshot(get(server.uri("/")))).collect();
    assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
    drop(calls.remove(0));
    gate.add_permits(8);
    assert!(soon(join_all(calls)).await.iter().all(Result::is_ok));
    assert_eq!((dials(), server.connections(), script.attempts()), (1, 1, 7));
}

#[tokio::test]
async fn a_dial_that_nobody_waits_for_is_abandoned() {
    for protocol in BOTH {
        let (transport, gate, dials) = gated(protocol.builder(), 0);
        let (_listener, uri) = listen().await;
        assert!(transport.clone().oneshot(get(uri)).now_or_never().is_none());
        gate.add_permits(1);
        assert_eq!((dials(), gate.available_permits()), (1, 1));
    }
}

#[tokio::test]
async fn after_goaway_the_open_stream_finishes_and_new_calls_use_a_new_connection() {
    let ((listener, uri), transport) = (listen().await, Protocol::Http2.transport());
    let (open, mut leaving) = tokio::join!(transport.clone().oneshot(get(uri.clone())), async {
        let mut leaving = Peer::accept_request(&listener).await;
        leaving.go_away(1, Reason::NO_ERROR).await;
        leaving.begin_ok(1).await;
        leaving
    });
    let (response, mut next) = tokio::join!(retrying(transport.clone(), post(uri.clone(), "x")), async {
        let mut next = soon(Peer::accept_request(&listener)).await;
        next.ok(1).await;
        next
    });
    response.unwrap();
    leaving.end(1).await;
    assert_eq!(soon(open.unwrap().into_body().bytes(4)).await.unwrap(), "half");
    tokio::join!(fetch(&transport, uri), async {
        let stream = soon(next.request()).await;
        next.ok(stream).await;
    });
}

#[tokio::test]
async fn dropping_the_transport_closes_its_connections_once_their_responses_end() {
    for protocol in BOTH {
        let script = Script::new().ok().slow_body(["a", "b"], Duration::from_millis(50)).ok();
        let (server, transport) = (protocol.serve(&script).await, protocol.transport());
        let unfinished = transport.clone().oneshot(get(server.uri("/"))).await.unwrap();
        fetch(&transport, server.uri("/")).await;
        drop(transport);
        assert_eq!(soon(unfinished.into_body().bytes(2)).await.unwrap(), "ab");
        soon(server.open_connections_fall_to(0)).await;
    }
}

#[tokio::test]
async fn the_time_left_is_stated_as_it_is_after_the_dial() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let (transport, gate, _) = gated(Transport::builder(), 0);
    let mut request = get(server.uri("/"));
    request.extensions_mut().insert(surefoot::Deadline::after(Duration::from_secs(30)));
    let (response, ()) = tokio::join!(transport.oneshot(request), async {
        sleep(Duration::from_millis(200)).await;
        gate.add_permits(1);
    });
    response.unwrap();
    let stated: u32 = script.history()[0].headers["x-request-timeout-ms"].to_str().unwrap().parse().unwrap();
    assert!(stated <= 29_800, "{stated}");
}

#[tokio::test]
async fn http2_keep_alive_gives_up_on_a_silent_peer() {
    let (listener, uri) = listen().await;
    let brief = Duration::from_millis(50);
    let builder = Protocol::Http2.builder().tune_http2(|it| it.keep_alive_interval(brief).keep_alive_timeout(brief));
    let (answer, _silent) =
        tokio::join!(soon(builder.build().unwrap().oneshot(get(uri))), Peer::accept_request(&listener));
    assert_eq!(failure(answer), (ErrorKind::Network, Phase::Read));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn calls_from_many_threads_each_get_one_answer() {
    for protocol in BOTH {
        let script = Script::new().ok().body("short").ok().body(vec![7; 100_000]).cycle();
        let server = protocol.serve(&script).await;
        let (transport, ..) = gated(protocol.builder(), 3);
        let tasks = (0..16).map(|_| {
            let (transport, uri) = (transport.clone(), server.uri("/"));
            tokio::spawn(async move {
                let mut received = 0;
                for _ in 0..20 {
                    received += fetch(&transport, uri.clone()).await.len();
                }
                received
            })
        });
        let received: usize = join_all(tasks).await.into_iter().map(Result::unwrap).sum();
        assert_eq!((received, script.attempts()), (160 * 100_005, 320));
    }
}
