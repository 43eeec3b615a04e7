//! The send and read timeouts. Exact times come from the paused clock, over in-memory connections.

use std::time::Duration;

use http_body_util::BodyExt;
use surefoot::{DeadlineLayer, ErrorKind, Phase};
use surefoot_hyper::{Timeouts, Transport};
use surefoot_test::Script;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    time::{Instant, sleep},
};
use tower::{Layer, ServiceExt};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const CHUNKED: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// An upstream that reads the head, runs `serve`, and keeps the connection open.
fn upstream<F>(timeouts: Timeouts, serve: impl FnOnce(DuplexStream) -> F + Send + 'static) -> (Transport, http::Uri)
where
    F: Future<Output = DuplexStream> + Send,
{
    let (transport, mut accepted, uri) = in_memory(Transport::builder().timeouts(timeouts));
    tokio::spawn(async move {
        let mut connection = accepted.recv().await.unwrap();
        read_head(&mut connection).await;
        let _open = serve(connection).await;
        std::future::pending::<()>().await;
    });
    (transport, uri)
}

#[tokio::test]
async fn each_timeout_names_its_phase_on_a_socket() {
    let limit = Duration::from_millis(500);
    for protocol in BOTH {
        let transport = protocol.builder().timeouts(Timeouts::new().send(limit).read(limit)).build().unwrap();
        let deaf = protocol.serve(&Script::new().hang().after_reading(0)).await;
        let mute = protocol.serve(&Script::new().hang()).await;
        let stalled = protocol.serve(&Script::new().ok().slow_body(["never"], Duration::MAX)).await;

        let send = soon(transport.clone().oneshot(post(deaf.uri("/"), vec![0; 32 << 20]))).await;
        assert_eq!(failure(send), (ErrorKind::Timeout, Phase::Send));
        let read = soon(transport.clone().oneshot(post(mute.uri("/"), "x"))).await;
        assert_eq!(failure(read), (ErrorKind::Timeout, Phase::Read));
        let response = transport.oneshot(get(stalled.uri("/"))).await.unwrap();
        let error = soon(response.into_body().bytes(5)).await.unwrap_err();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Timeout, Phase::Body));
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_frame_that_is_read_steadily_trips_neither_timeout() {
    let (transport, uri) = upstream(Timeouts::new().send(SECOND).read(SECOND), |mut connection| async {
        for _ in 0..64 {
            sleep(SECOND / 10).await;
            connection.read_exact(&mut vec![0; 64 << 10]).await.unwrap();
        }
        connection.write_all(CHUNKED).await.unwrap();
        connection
    });
    let start = Instant::now();
    transport.oneshot(post(uri, vec![0; 4 << 20])).await.unwrap();
    assert!(start.elapsed() > 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_send_timeout_counts_from_the_last_progress() {
    let (transport, uri) = upstream(Timeouts::new().send(3 * SECOND).read(SECOND), |mut connection| async {
        sleep(2 * SECOND).await;
        connection.read_exact(&mut vec![0; 1 << 20]).await.unwrap();
        connection
    });
    let start = Instant::now();
    assert_eq!(failure(transport.oneshot(post(uri, vec![0; 4 << 20])).await), (ErrorKind::Timeout, Phase::Send));
    assert_eq!(start.elapsed(), 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn no_timeout_runs_while_the_producer_is_slow_and_the_read_timeout_starts_at_its_end() {
    let (transport, uri) = upstream(Timeouts::new().send(5 * SECOND).read(SECOND), std::future::ready);
    let (producer, body) = streamed();
    tokio::spawn(async move {
        producer.send(data("one")).unwrap();
        sleep(SECOND * 41 / 2).await;
    });
    let start = Instant::now();
    assert_eq!(failure(transport.oneshot(post(uri, body)).await), (ErrorKind::Timeout, Phase::Read));
    assert_eq!(start.elapsed(), SECOND * 43 / 2);
}

#[tokio::test(start_paused = true)]
async fn the_read_timeout_bounds_each_gap_and_waits_for_a_slow_reader() {
    let (transport, uri) = upstream(Timeouts::new().read(2 * SECOND), |mut connection| async {
        connection.write_all(CHUNKED).await.unwrap();
        for _ in 0..5 {
            sleep(SECOND).await;
            connection.write_all(b"1\r\nx\r\n").await.unwrap();
        }
        connection
    });
    let mut body = transport.oneshot(get(uri)).await.unwrap().into_body();
    for _ in 0..5 {
        body.frame().await.unwrap().unwrap();
    }
    sleep(60 * SECOND).await;
    let start = Instant::now();
    let error = body.frame().await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.phase(), start.elapsed()), (ErrorKind::Timeout, Phase::Body, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_two_way_stream_is_not_timed_while_our_half_is_idle() {
    let (transport, uri) = upstream(Timeouts::new().read(SECOND), |mut connection| async {
        connection.write_all(CHUNKED).await.unwrap();
        connection
    });
    let (producer, body) = streamed();
    tokio::spawn(async move {
        sleep(10 * SECOND).await;
        drop(producer);
    });
    let start = Instant::now();
    let error = transport.oneshot(post(uri, body)).await.unwrap().into_body().bytes(1).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed()), (ErrorKind::Timeout, 11 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_clips_longer_timeouts_and_names_the_phase() {
    for limit in [60 * SECOND, Duration::MAX - SECOND, Duration::MAX] {
        for (size, phase) in [(0, Phase::Read), (1, Phase::Read), (4 << 20, Phase::Send)] {
            // With no timeout to split it for, one frame counts as sent once hyper has taken it.
            let phase = if limit == Duration::MAX { Phase::Read } else { phase };
            let timeouts = Timeouts::new().connect(limit).send(limit).read(limit);
            let (transport, uri) = upstream(timeouts, std::future::ready);
            let start = Instant::now();
            let answer = DeadlineLayer::new(SECOND).layer(transport).oneshot(post(uri, vec![0; size])).await;
            assert_eq!((failure(answer), start.elapsed()), ((ErrorKind::Deadline, phase), SECOND));
        }
    }
}

#[test]
fn a_timeout_of_zero_is_refused_by_name() {
    let (new, zero) = (Timeouts::new(), Duration::ZERO);
    for (name, timeouts) in [("connect", new.connect(zero)), ("send", new.send(zero)), ("read", new.read(zero))] {
        assert!(Transport::builder().timeouts(timeouts).build().unwrap_err().to_string().contains(name));
    }
}

#[test]
fn timeouts_are_read_as_people_write_them() {
    let read = serde_json::from_str::<Timeouts>;
    let expected = Timeouts::new().connect(SECOND / 2).read(90 * SECOND);
    assert_eq!(read(r#"{"connect": "500ms", "read": "1m 30s"}"#).unwrap(), expected);
    assert_eq!(read("{}").unwrap(), Timeouts::new());
    assert!(read(r#"{"raed": "1s"}"#).unwrap_err().to_string().contains("raed"));
    assert!(read(r#"{"read": 5}"#).is_err(), "a number without a unit is ambiguous");
}
