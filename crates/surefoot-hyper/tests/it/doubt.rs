//! Failures that look harmless and prove nothing.

use std::{io, time::Duration};

use h2::Reason;
use surefoot::{DeadlineLayer, Error, ErrorKind, FallbackLayer, Outcome, Phase, Report, RetryPolicyLayer};
use surefoot_hyper::{Transport, transport};
use surefoot_test::Script;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};

use crate::{raw_http2::Peer, support::*};

#[track_caller]
fn assert_uncertain(answer: Answer) -> Error {
    let error = answer.unwrap_err();
    assert_eq!((error.report().outcome(), error.report().attempts().len()), (Outcome::Uncertain, 1), "{error:?}");
    error
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[tokio::test]
async fn a_close_or_reset_after_the_request_is_uncertain() {
    for protocol in BOTH {
        for script in [Script::new().apply_then_close().ok(), Script::new().apply_then_reset().ok()] {
            let server = protocol.serve(&script).await;
            let error = assert_uncertain(retrying(protocol.transport(), post(server.uri("/"), "x")).await);
            assert_eq!((error.kind(), error.phase()), (ErrorKind::Network, Phase::Read));
            assert_eq!((script.attempts(), script.effects()), (1, 1));
        }
    }
}

#[tokio::test]
async fn a_kept_connection_that_closes_as_it_is_reused_repeats_a_read_but_not_a_write() {
    let script = Script::new().ok().apply_then_close().ok().apply_then_close().ok();
    let (server, transport) = (script.serve().await.unwrap(), transport());
    retrying(transport.clone(), get(server.uri("/"))).await.unwrap();

    retrying(transport.clone(), get(server.uri("/"))).await.unwrap();
    assert_eq!((script.attempts(), server.connections()), (3, 2));

    let error = assert_uncertain(retrying(transport, post(server.uri("/"), "x")).await);
    assert!(cause::<hyper::Error>(&error).is_incomplete_message());
    assert_eq!((script.attempts(), server.connections()), (4, 2));
}

#[tokio::test]
async fn a_body_error_cannot_pass_for_a_refusal() {
    let closed = Script::new().refuse().serve().await.unwrap();
    for protocol in BOTH {
        let lookalikes: [BoxError; 3] = [
            io::Error::from(io::ErrorKind::ConnectionRefused).into(),
            h2::Error::from(Reason::REFUSED_STREAM).into(),
            transport().oneshot(get(closed.uri("/"))).await.unwrap_err().into(),
        ];
        for lookalike in lookalikes {
            let script = Script::new();
            let server = protocol.serve(&script).await;
            let (producer, body) = streamed();
            let message = root_cause(&*lookalike);
            let (answer, ()) = tokio::join!(retrying(protocol.transport(), post(server.uri("/"), body)), async {
                producer.send(data("half")).unwrap();
                until(|| script.history().first().is_some_and(|attempt| attempt.body == "half")).await;
                producer.send(Err(lookalike)).unwrap();
            });
            let error = assert_uncertain(answer);
            assert_eq!((error.kind(), error.phase()), (ErrorKind::RequestBody, Phase::Send));
            assert_eq!(root_cause(&error), message);
            assert_eq!((script.attempts(), script.effects()), (1, 0));
        }
    }
}

#[tokio::test]
async fn a_reset_for_any_other_reason_is_uncertain() {
    for reason in [Reason::NO_ERROR, Reason::CANCEL, Reason::INTERNAL_ERROR] {
        let (listener, uri) = listen().await;
        let (answer, _peer) = tokio::join!(retrying(Protocol::Http2.transport(), post(uri, "x")), async {
            let mut peer = Peer::accept_request(&listener).await;
            peer.reset(1, reason).await;
            peer
        });
        assert_eq!(cause::<h2::Error>(&assert_uncertain(answer)).reason(), Some(reason));
    }
}

#[tokio::test]
async fn a_stream_that_goaway_covers_is_uncertain_when_the_connection_ends() {
    for reason in [Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
        let (listener, uri) = listen().await;
        tokio::spawn(async move {
            let mut peer = Peer::accept_request(&listener).await;
            peer.go_away(1, reason).await;
            peer.close().await;
        });
        assert_uncertain(retrying(Protocol::Http2.transport(), post(uri, "x")).await);
    }
}

#[tokio::test]
async fn goaway_proves_nothing_about_a_write_with_no_body() {
    let (listener, uri) = listen().await;
    tokio::spawn(async move {
        let mut peer = Peer::accept_request(&listener).await;
        peer.go_away(0, Reason::NO_ERROR).await;
        peer.close().await;
    });
    assert_uncertain(retrying(Protocol::Http2.transport(), post(uri, "")).await);
}

/// A connection whose only stream slot is taken by stream 1.
async fn full_connection() -> (Transport, Peer, http::Uri) {
    let (listener, uri) = listen().await;
    let transport = Protocol::Http2.transport();
    tokio::spawn(transport.clone().oneshot(get(uri.clone())));
    let mut peer = Peer::accept_request(&listener).await;
    peer.allow_one_stream().await;
    (transport, peer, uri)
}

#[tokio::test]
async fn a_request_cancelled_while_it_waits_for_a_stream_slot_is_uncertain() {
    let (transport, mut peer, uri) = soon(full_connection()).await;
    let (answer, ()) = tokio::join!(retrying(transport, post(uri, "")), async {
        tokio::task::yield_now().await;
        peer.go_away(u32::MAX >> 1, Reason::NO_ERROR).await;
        peer.ok(1).await;
    });
    let error = assert_uncertain(answer);
    assert!(cause::<hyper::Error>(&error).is_canceled(), "{error:?}");
    assert_eq!(soon(peer.request()).await, 3, "the cancelled request went out");
}

#[tokio::test]
async fn a_request_dropped_while_it_waits_for_a_stream_slot_is_uncertain() {
    let (transport, mut peer, uri) = soon(full_connection()).await;
    let client = DeadlineLayer::new(Duration::from_millis(500)).layer(transport);
    assert_uncertain(client.oneshot(post(uri, "x")).await);
    peer.ok(1).await;
    assert_eq!(soon(peer.request()).await, 3, "the dropped request went out");
}

#[tokio::test]
async fn a_redirect_is_returned_so_that_a_later_refusal_cannot_hide_the_write() {
    let closed = Script::new().refuse().serve().await.unwrap();
    let script = Script::new().apply_then_status(303).header("location", closed.uri("/").to_string());
    let server = script.serve().await.unwrap();
    let response = retrying(transport(), post(server.uri("/"), "x")).await.unwrap();
    assert_eq!((response.status().as_u16(), script.effects()), (303, 1));
}

#[tokio::test]
async fn two_retry_layers_send_an_uncertain_write_once() {
    for script in [Script::new().status(503), Script::new().apply_then_reset(), Script::new().apply_then_hang()] {
        let server = script.serve().await.unwrap();
        let client = ServiceBuilder::new()
            .layer(DeadlineLayer::new(Duration::from_secs(20)).attempt_timeout(Duration::from_secs(1)).unwrap())
            .layer(RetryPolicyLayer::default())
            .layer(RetryPolicyLayer::default())
            .service(transport());
        let report = match client.oneshot(post(server.uri("/"), "x")).await {
            Ok(response) => Report::of(&response),
            Err(error) => error.report().clone(),
        };
        assert_eq!((report.outcome(), script.attempts()), (Outcome::Uncertain, 1));
    }
}

#[tokio::test]
async fn a_write_moves_to_a_second_upstream_only_if_the_first_refused_it() {
    for (first, moved) in [(Script::new().refuse(), 1), (Script::new().reset(), 0)] {
        let second = Script::new();
        let (a, b) = (first.serve().await.unwrap(), second.serve().await.unwrap());
        let b_uri = b.uri("/");
        let backup = transport().map_request(move |mut request: http::Request<surefoot::Body>| {
            *request.uri_mut() = b_uri.clone();
            request
        });
        let answer = FallbackLayer::new(backup).layer(transport()).oneshot(post(a.uri("/"), "x")).await;
        assert_eq!((answer.is_ok(), second.effects()), (moved == 1, moved));
    }
}
