//! Bodies arrive whole, the same on every attempt, or end in an error.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use h2::Reason as Http2Reason;
use http::{HeaderMap, Request};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use surefoot::{Body, ErrorKind, Phase, Reason, Report, Safety};
use surefoot_hyper::transport;
use surefoot_test::Script;
use tokio::io::AsyncWriteExt;
use tower::ServiceExt;

use crate::{raw_http2::Peer, support::*};

const CHUNK: usize = 64 * 1024;

fn chunks(count: u8) -> impl Iterator<Item = Bytes> {
    (0..count).map(|index| vec![index; CHUNK].into())
}

fn stream_of(count: u8) -> Body {
    Body::new(StreamBody::new(stream::iter(chunks(count).map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))))))
}

fn is_stream_of(body: &[u8], count: u8) -> bool {
    body.chunks(CHUNK).eq(chunks(count))
}

fn replay_safe(mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(Safety::ReplaySafe);
    request
}

#[tokio::test]
async fn one_default_layer_hides_a_503_from_a_read() {
    let script = Script::new().status(503).ok().body("items");
    let server = script.serve().await.unwrap();
    let response = retrying(transport(), get(server.uri("/"))).await.unwrap();
    assert_eq!(response.into_body().bytes(5).await.unwrap(), "items");
}

#[tokio::test]
async fn framing_is_the_same_on_every_attempt() {
    for (method, body, length) in [("GET", "query", Some("5")), ("POST", "", None), ("POST", "x", Some("1"))] {
        let script = Script::new().status(503).ok();
        let server = script.serve().await.unwrap();
        let request = Request::builder().method(method).uri(server.uri("/")).body(body.into()).unwrap();
        retrying(transport(), replay_safe(request)).await.unwrap();

        assert_eq!(script.attempts(), 2);
        for attempt in script.history() {
            assert_eq!(attempt.body, body);
            assert_eq!(attempt.headers.get("content-length").map(|value| value.to_str().unwrap()), length);
            assert!(!attempt.headers.contains_key("transfer-encoding"));
        }
    }
}

#[tokio::test]
async fn a_get_keeps_a_body_of_unknown_length() {
    for protocol in BOTH {
        let script = Script::new();
        let server = protocol.serve(&script).await;
        protocol.transport().oneshot(get(server.uri("/")).map(|_| stream_of(1))).await.unwrap();
        assert!(is_stream_of(&script.history()[0].body, 1), "{protocol:?}");
    }
}

#[tokio::test]
async fn a_content_length_that_contradicts_the_body_is_refused_unsent() {
    let server = Script::new().serve().await.unwrap();
    for body in ["", "ab", "abcdef"] {
        let request = Request::post(server.uri("/")).header("content-length", 3).body(Body::from(body)).unwrap();
        assert_eq!(failure(soon(transport().oneshot(request)).await), (ErrorKind::InvalidRequest, Phase::Queue));
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_stream_shorter_than_its_content_length_is_the_bodys_failure() {
    let script = Script::new();
    let server = script.serve().await.unwrap();
    let request = Request::post(server.uri("/")).header("content-length", CHUNK + 1).body(stream_of(1)).unwrap();
    assert_eq!(failure(soon(transport().oneshot(request)).await).0, ErrorKind::RequestBody);
    assert_eq!(script.effects(), 0);
}

#[tokio::test]
async fn trailers_are_replayed() {
    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), "abc".parse().unwrap())]);
    for protocol in BOTH {
        let script = Script::new().status(503).ok();
        let server = protocol.serve(&script).await;
        let (producer, body) = streamed();
        producer.send(data("x")).unwrap();
        producer.send(Ok(Frame::trailers(trailers.clone()))).unwrap();
        drop(producer);
        let request = Request::put(server.uri("/")).header("trailer", "checksum").body(body).unwrap();
        retrying(protocol.transport(), replay_safe(request)).await.unwrap();

        let seen: Vec<_> = script.history().into_iter().map(|attempt| (attempt.body, attempt.trailers)).collect();
        assert_eq!(seen, vec![(Bytes::from("x"), Some(trailers.clone())); 2]);
    }
}

#[tokio::test]
async fn a_grpc_call_declared_safe_is_repeated_with_the_same_bytes() {
    let script = Script::new().status(200).header("content-type", "application/grpc").header("grpc-status", 14);
    let script = script.ok().trailer("grpc-status", 0);
    let server = script.serve_http2().await.unwrap();
    let request = Request::post(server.uri("/shop.Stock/Count")).header("content-type", "application/grpc");
    let request = request.header("tenant", "a").body(Body::from("\0\0\0\0\x01x")).unwrap();

    let response = retrying(Protocol::Http2.transport(), replay_safe(request)).await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().trailers().unwrap()["grpc-status"], "0");
    let [first, second] = &script.history()[..] else { panic!("not two attempts") };
    assert_eq!((&first.body, &first.headers["tenant"]), (&second.body, &second.headers["tenant"]));
}

#[tokio::test]
async fn a_stream_past_the_replay_cap_is_sent_once_and_whole() {
    for protocol in BOTH {
        let script = Script::new().status(503).ok();
        let server = protocol.serve(&script).await;
        let request = replay_safe(post(server.uri("/"), stream_of(160)));
        let response = retrying(protocol.transport(), request).await.unwrap();

        assert_eq!((response.status().as_u16(), Report::of(&response).reason()), (503, Reason::BodyNotReplayable));
        assert_eq!(script.attempts(), 1);
        assert!(is_stream_of(&script.history()[0].body, 160));
    }
}

#[tokio::test]
async fn an_upload_reset_halfway_is_reopened() {
    for protocol in BOTH {
        let script = Script::new().reset().after_reading(16 * CHUNK).ok();
        let server = protocol.serve(&script).await;
        let body = Body::reopenable(|| Ok::<_, Infallible>(stream_of(32)));
        retrying(protocol.transport(), replay_safe(post(server.uri("/"), body))).await.unwrap();

        assert_eq!((script.attempts(), script.effects()), (2, 1));
        assert!(is_stream_of(&script.history()[1].body, 32));
    }
}

#[tokio::test]
async fn data_that_arrives_after_a_refused_stream_is_sent_once() {
    let script = Script::new().refuse().ok();
    let server = script.serve_http2().await.unwrap();
    let (producer, body) = streamed();
    let (answer, ()) = tokio::join!(retrying(Protocol::Http2.transport(), post(server.uri("/"), body)), async {
        until(|| script.attempts() == 2).await;
        producer.send(data("late")).unwrap();
        drop(producer);
    });
    answer.unwrap();
    assert_eq!(script.history().iter().map(|attempt| &attempt.body).collect::<Vec<_>>(), ["", "late"]);
}

#[tokio::test]
async fn the_upload_that_an_early_answer_supersedes_never_ends_cleanly() {
    for protocol in BOTH {
        let script = Script::new().status(503).after_reading(1).ok();
        let server = protocol.serve(&script).await;
        let (producer, body) = streamed();
        let request = replay_safe(post(server.uri("/"), body));
        let (answer, ()) = tokio::join!(retrying(protocol.transport(), request), async {
            producer.send(data("one ")).unwrap();
            until(|| script.attempts() == 2).await;
            producer.send(data("two")).unwrap();
            drop(producer);
        });
        answer.unwrap().into_body().bytes(0).await.unwrap();
        soon(server.open_connections_fall_to(1)).await;

        let seen: Vec<_> = script.history().into_iter().map(|attempt| (attempt.body, attempt.complete)).collect();
        assert_eq!(seen, [("one ".into(), false), ("one two".into(), true)], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_response_that_is_cut_off_ends_in_an_error() {
    for protocol in BOTH {
        let server = protocol.serve(&Script::new().ok().slow_body(["half"], Duration::ZERO).cut_body()).await;
        let response = protocol.transport().oneshot(get(server.uri("/"))).await.unwrap();
        let error = response.into_body().bytes(100).await.unwrap_err();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Network, Phase::Body));
    }
}

#[tokio::test]
async fn no_reset_reason_makes_a_cut_off_response_look_whole() {
    for reason in [Http2Reason::NO_ERROR, Http2Reason::CANCEL, Http2Reason::REFUSED_STREAM] {
        let (listener, uri) = listen().await;
        let (response, mut peer) = tokio::join!(Protocol::Http2.transport().oneshot(get(uri)), async {
            let mut peer = Peer::accept_request(&listener).await;
            peer.begin_ok(1).await;
            peer
        });
        peer.reset(1, reason).await;
        let error = soon(response.unwrap().into_body().bytes(100)).await.unwrap_err();
        assert_eq!(error.phase(), Phase::Body, "{reason:?}");
    }
}

#[tokio::test]
async fn data_that_comes_with_the_head_counts_toward_the_length_and_is_whole_only_if_it_is_all() {
    for (rest, expected) in [("done", Some("halfdone")), ("", None)] {
        let (listener, uri) = listen().await;
        let (response, mut socket) = tokio::join!(transport().oneshot(get(uri)), async {
            let mut socket = listener.accept().await.unwrap().0;
            read_head(&mut socket).await;
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nhalf").await.unwrap();
            socket
        });
        let body = response.unwrap().into_body();
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(8), false));
        socket.write_all(rest.as_bytes()).await.unwrap();
        drop(socket);
        assert_eq!(soon(body.bytes(8)).await.ok(), expected.map(Bytes::from));
    }
}

#[tokio::test]
async fn a_short_http2_body_of_known_length_keeps_its_trailers() {
    let script = Script::new().ok().header("content-length", 5).body("short").trailer("checksum", "abc");
    let server = script.serve_http2().await.unwrap();
    let response = Protocol::Http2.transport().oneshot(get(server.uri("/"))).await.unwrap();
    let received = soon(response.into_body().collect()).await.unwrap();
    assert_eq!(received.trailers().unwrap()["checksum"], "abc");
    assert_eq!(received.to_bytes(), "short");
}
