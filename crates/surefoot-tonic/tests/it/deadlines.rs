//! One clock, although the channel and the server each run a timer of their own.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use surefoot::{DeadlineLayer, Ending, ErrorKind, InboundLayer, Outcome, Reason};
use surefoot_hosts::{Fault, InventoryClient, Warehouse};
use surefoot_tonic::Channel;
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use tower::ServiceExt;

use crate::support::*;

fn kinds(status: &Status) -> Vec<ErrorKind> {
    let attempts = surefoot_tonic::report(status).unwrap().attempts().iter();
    let kind = |ending| if let Ending::Failed { kind, .. } = ending { kind } else { panic!("ended with {ending}") };
    attempts.map(|attempt| kind(attempt.ending)).collect()
}

#[tokio::test]
async fn the_deadline_is_deadline_exceeded_whichever_timer_is_heard_first() {
    // Blocking the thread past the deadline makes all three timers fire before the call is polled.
    for (stall, server_is_heard) in [(Duration::ZERO, false), (3 * SHORT, false), (3 * SHORT, true)] {
        let (mut client, warehouse) = serve(writes().deadline(2 * SHORT), [Fault::Hang]);
        let mut call = Box::pin(client.reserve(tea()));
        while warehouse.calls().is_empty() {
            tokio::time::timeout(Duration::from_millis(5), &mut call).await.unwrap_err();
        }
        std::thread::sleep(stall);
        if server_is_heard {
            tokio::time::sleep(SHORT).await;
        }
        let status = soon(call).await.unwrap_err();
        assert_eq!((status.code(), kinds(&status)), (Code::DeadlineExceeded, vec![ErrorKind::Deadline]));
        assert_eq!((summary(&status).0, warehouse.stock("tea")), (Outcome::Uncertain, 99));
    }
}

#[tokio::test]
async fn an_attempt_timeout_is_retried_and_stated_to_the_server() {
    let deadline = DeadlineLayer::new(HOUR).attempt_timeout(SHORT).unwrap();
    let (mut client, warehouse) = serve(reads().deadline(deadline), vec![Fault::Hang; 3]);
    let status = soon(client.check(tea())).await.unwrap_err();
    assert_eq!((status.code(), kinds(&status)), (Code::DeadlineExceeded, vec![ErrorKind::Timeout; 3]));
    assert!(warehouse.calls().iter().map(timeout_of).max().unwrap() <= SHORT);
}

#[tokio::test]
async fn an_endpoints_timeout_is_an_attempt_timeout() {
    let address = Warehouse::with_faults([Fault::Hang]).serve().unwrap();
    let endpoint = Endpoint::from_shared(format!("http://{address}")).unwrap().timeout(SHORT);
    let mut client = InventoryClient::new(Channel::new(writes(), endpoint.connect_lazy()).unwrap());
    let status = soon(client.reserve(tea())).await.unwrap_err();
    assert_eq!((status.code(), kinds(&status)), (Code::DeadlineExceeded, vec![ErrorKind::Timeout]));
}

#[tokio::test]
async fn each_attempt_states_the_time_that_is_left() {
    let mut busy = Status::unavailable("busy");
    busy.metadata_mut().insert("grpc-retry-pushback-ms", 200.into());
    let (mut client, warehouse) = serve(reads(), [Fault::Fail(busy)]);
    client.check(tea_within(PATIENCE)).await.unwrap();
    let stated: Vec<_> = warehouse.calls().iter().map(timeout_of).collect();
    assert!(stated[0] <= PATIENCE && stated[1] <= PATIENCE - Duration::from_millis(200), "{stated:?}");
}

#[tokio::test]
async fn a_requests_timeout_is_the_deadline_of_the_whole_call() {
    let (mut client, _) = serve(reads(), vec![Fault::Hang; 3]);
    let status = soon(client.check(tea_within(SHORT))).await.unwrap_err();
    assert_eq!(
        (status.code(), summary(&status)),
        (Code::DeadlineExceeded, (Outcome::Uncertain, Reason::NoTimeLeft, 1))
    );
}

#[tokio::test]
async fn a_requests_timeout_can_be_longer_than_the_clients() {
    let (mut client, warehouse) = serve(reads().deadline(PATIENCE), []);
    client.check(tea_within(HOUR)).await.unwrap();
    assert!(timeout_of(&warehouse.calls()[0]) > HOUR / 2);
}

#[tokio::test]
async fn a_timeout_of_zero_sends_nothing() {
    let (mut client, warehouse) = serve(writes(), []);
    let status = client.reserve(tea_within(Duration::ZERO)).await.unwrap_err();
    assert_eq!((status.code(), summary(&status).0), (Code::DeadlineExceeded, Outcome::NotProcessed));
    assert_eq!(warehouse.stock("tea"), 100);
}

#[tokio::test]
async fn in_an_axum_handler_a_requests_timeout_does_not_outlive_the_inherited_deadline() {
    async fn handler(State(mut client): State<InventoryClient<Channel>>) -> http::StatusCode {
        surefoot_tonic::http_status(&client.check(tea_within(HOUR)).await.unwrap_err())
    }
    let (client, warehouse) = serve(reads(), [Fault::Hang]);
    let app = Router::new().route("/", get(handler)).with_state(client);
    let app = app.layer((InboundLayer::new(), DeadlineLayer::new(2 * SHORT)));
    let response = soon(app.oneshot(http::Request::new(String::new()))).await.unwrap();
    assert_eq!(response.status(), 504);
    assert!(timeout_of(&warehouse.calls()[0]) < 2 * SHORT);
}
