//! `InboundLayer` with `DeadlineLayer` means the same on axum, tonic and plain hyper.

use std::time::Duration;

use futures_util::TryStreamExt;
use http::{HeaderMap, StatusCode};
use surefoot::transport::Signals;
use surefoot::{Deadline, DeadlineLayer, InboundLayer};
use surefoot_hosts::{Fault, InventoryClient, InventoryServer, Item, Warehouse};
use tokio::sync::mpsc;
use tonic::Code;
use tower::ServiceExt;

use crate::hop::*;

const LIMIT: Duration = Duration::from_secs(1000);

/// The status, and the time that the handler was given if it ran.
async fn given(host: Host, signals: Signals, headers: &[(&str, &str)]) -> (StatusCode, Option<Duration>) {
    let (note, mut noted) = mpsc::unbounded_channel();
    let handler = handler(move |_| {
        note.send(Deadline::current().unwrap().time_left()).unwrap();
        async { StatusCode::OK }
    });
    (host.serve(LIMIT, signals, handler).await.call_with(headers).await.0, noted.try_recv().ok())
}

async fn assert_given(signals: Signals, headers: &[(&str, &str)], expected: Duration) {
    for host in HOSTS {
        let (status, left) = given(host, signals.clone(), headers).await;
        let fits = left.is_some_and(|left| expected * 3 / 4 < left && left <= expected);
        assert!(status == 200 && fits, "{host:?} with {headers:?}: {status}, {left:?}");
    }
}

#[tokio::test]
async fn each_header_shortens_the_limit_and_the_shortest_wins() {
    let stated =
        [("grpc-timeout", "1M"), ("x-request-timeout-ms", "60000"), ("x-envoy-expected-rq-timeout-ms", "60000")];
    for header in stated {
        assert_given(Signals::default(), &[header], Duration::from_secs(60)).await;
        assert_given(Signals::default(), &[("x-request-timeout-ms", "500000"), header], Duration::from_secs(60)).await;
        assert_given(Signals::default().without_deadline(), &[header], LIMIT).await;
    }
}

#[tokio::test]
async fn envoys_zero_does_not_hide_a_timeout_beside_it() {
    let headers = ["0", "60000"].map(|value| ("x-envoy-expected-rq-timeout-ms", value));
    assert_given(Signals::default(), &headers, Duration::from_secs(60)).await;
}

#[tokio::test]
async fn a_longer_or_malformed_value_leaves_the_limit_as_it_is() {
    for value in ["99999999H", "-5S", "5", "5s", "123456789m", ""] {
        assert_given(Signals::default(), &[("grpc-timeout", value)], LIMIT).await;
    }
    for value in ["99999999999999999999999999", "-5", "soon", "1e3", "NaN", ""] {
        let headers = [("x-request-timeout-ms", value), ("x-envoy-expected-rq-timeout-ms", value)];
        assert_given(Signals::default(), &headers, LIMIT).await;
    }
}

#[tokio::test]
async fn an_expired_request_is_refused_before_the_handler_runs() {
    for host in HOSTS {
        for header in [("grpc-timeout", "0m"), ("grpc-timeout", "1n"), ("x-request-timeout-ms", "0")] {
            let refused = (StatusCode::GATEWAY_TIMEOUT, None);
            assert_eq!(given(host, Signals::default(), &[header]).await, refused, "{host:?} with {header:?}");
        }
    }
}

#[tokio::test]
async fn a_handler_that_runs_out_of_time_gives_504_or_deadline_exceeded() {
    let hang = handler(|_| std::future::pending());
    for host in HOSTS {
        let hurried = host.serve(Duration::from_millis(50), Signals::default(), hang.clone()).await;
        assert_eq!(hurried.call_with(&[]).await.0, 504, "{host:?}");
        // tonic's own timer runs from the same header, and would answer CANCELLED.
        let patient = host.serve(HOUR, Signals::default(), hang.clone()).await;
        for _ in 0..20 {
            assert_eq!(patient.call_with(&[("grpc-timeout", "15m")]).await.0, 504, "{host:?}");
        }
    }
}

#[tokio::test]
async fn a_servers_deadline_ends_its_stream_with_deadline_exceeded() {
    let (address, incoming) = surefoot_hosts::listen().unwrap();
    let layers = (InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(1)));
    let service = InventoryServer::new(Warehouse::with_faults([Fault::HangLate]));
    tokio::spawn(tonic::transport::Server::builder().layer(layers).add_service(service).serve_with_incoming(incoming));

    let items =
        InventoryClient::new(surefoot_hosts::channel(address)).list(Item::default()).await.unwrap().into_inner();
    assert_eq!(soon(items.try_collect::<Vec<_>>()).await.unwrap_err().code(), Code::DeadlineExceeded);
}

#[tokio::test(start_paused = true)]
async fn the_axum_extractor_gives_the_time_left() {
    let app = axum::Router::new().fallback(async |deadline: Deadline| deadline.time_left().as_millis().to_string());
    let request = http::Request::builder().header("x-request-timeout-ms", "500").body(String::new()).unwrap();
    let response = app.layer((InboundLayer::new(), DeadlineLayer::new(LIMIT))).oneshot(request).await.unwrap();
    // A twentieth is kept for the response.
    assert_eq!(axum::body::to_bytes(response.into_body(), 9).await.unwrap(), "475");
}

#[tokio::test]
async fn a_grpc_handler_passes_on_an_http_calls_failure_and_wait() {
    let upstream = surefoot_test::Script::new().status(503).retry_after(20);
    let cooling = surefoot::RetryAfterLayer::default().cool_down(|_| ());
    let client = policy().attempts(1).retry_after(cooling).deadline(Duration::from_secs(10)).build(upstream).unwrap();
    let call = || client.send(http::Request::new(String::new()));
    call().await.unwrap();

    let status = surefoot_tonic::status(call().await.unwrap_err());
    let headers: &HeaderMap = status.metadata().as_ref();
    let wait: u32 = headers["grpc-retry-pushback-ms"].to_str().unwrap().parse().unwrap();
    assert!(status.code() == Code::Unavailable && (1..=20_000).contains(&wait), "{status:?}");
}
