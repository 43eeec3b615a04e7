//! gRPC's retry design, for unary calls.

use std::time::{Duration, Instant};

use surefoot::{Outcome, Reason, Requests, RetryBudget, Safety};
use surefoot_hosts::{Fault, InventoryClient, Item, Warehouse};
use surefoot_test::Script;
use surefoot_tonic::Channel;
use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status};
use tower::ServiceExt;

use crate::support::*;

fn pushback(code: Code, millis: &str) -> Fault {
    let mut status = Status::new(code, "busy");
    status.metadata_mut().insert("grpc-retry-pushback-ms", millis.parse().unwrap());
    Fault::Fail(status)
}

#[tokio::test]
async fn a_call_is_a_write_until_declared_safe() {
    let (mut client, warehouse) = serve(writes(), [unavailable()]);
    let status = client.reserve(tea()).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "restarting"));
    assert_eq!(summary(&status), (Outcome::Uncertain, Reason::MayHaveBeenApplied, 1));
    assert_eq!(warehouse.stock("tea"), 99);
}

#[tokio::test]
async fn declaring_one_method_leaves_the_others_writes() {
    let policy = writes().retry(retry().declare(Safety::Read, Requests::path("/shop.Inventory/Check")));
    let (mut client, warehouse) = serve(policy, [unavailable(), unavailable()]);
    client.reserve(tea()).await.unwrap_err();
    assert_eq!(client.check(tea()).await.unwrap().get_ref().quantity, 99);
    assert_eq!(warehouse.calls().len(), 3);
}

#[tokio::test]
async fn each_attempt_has_the_same_message_and_metadata_and_its_own_number() {
    let (mut client, warehouse) = serve(writes(), [unavailable(), unavailable()]);
    let mut request = Request::new(tea());
    request.extensions_mut().insert(Safety::ReplaySafe);
    request.metadata_mut().append("tenant", "a".parse().unwrap());
    request.metadata_mut().append("tenant", "b".parse().unwrap());
    request.metadata_mut().insert_bin("trace-bin", MetadataValue::from_bytes(&[0, 255]));
    client.check(request).await.unwrap();

    let calls = warehouse.calls();
    let numbers: Vec<_> = calls.iter().map(|call| header(call, "grpc-previous-rpc-attempts")).collect();
    assert_eq!(numbers, [None, Some("1"), Some("2")]);
    let constant = calls.into_iter().map(|call| {
        let mut headers = call.metadata.into_headers();
        for varying in ["grpc-timeout", "grpc-previous-rpc-attempts", "x-request-is-retry"] {
            headers.remove(varying);
        }
        (headers, call.items)
    });
    let constant: Vec<_> = constant.collect();
    assert_eq!((constant[0].0.get_all("tenant").iter().count(), &constant[0].1), (2, &vec![tea()]));
    assert!(constant.iter().all(|attempt| *attempt == constant[0]));
}

#[tokio::test]
async fn only_codes_that_another_attempt_can_cure_are_retried() {
    for code in (1..=16).map(Code::from) {
        let (mut client, warehouse) = serve(reads(), [Fault::Fail(Status::new(code, ""))]);
        let result = client.check(tea()).await.map(drop).map_err(|status| status.code());
        let curable = matches!(code, Code::Unavailable | Code::DeadlineExceeded);
        assert_eq!((result, warehouse.calls().len()), if curable { (Ok(()), 2) } else { (Err(code), 1) });
    }
}

#[tokio::test]
async fn a_rule_adds_a_retryable_code() {
    let aborted = retry().also_retry(|facts| facts.ending == surefoot::Ending::Grpc(Code::Aborted as u8));
    let policy = writes().retry(aborted.declare(Safety::ReplaySafe, Requests::under("shop.Inventory")));
    let (mut client, warehouse) = serve(policy, [Fault::Fail(Status::aborted("conflict"))]);
    client.check(tea()).await.unwrap();
    assert_eq!(warehouse.calls().len(), 2);
}

#[tokio::test]
async fn pushback_is_waited_out_in_full() {
    for code in [Code::Unavailable, Code::ResourceExhausted] {
        let (mut client, warehouse) = serve(reads(), [pushback(code, "300")]);
        let start = Instant::now();
        client.check(tea()).await.unwrap();
        assert!(start.elapsed() >= Duration::from_millis(300));
        assert_eq!(warehouse.calls().len(), 2);
    }
}

#[tokio::test]
async fn negative_or_malformed_pushback_stops_the_call() {
    for millis in ["-1", "soon", "1.5", ""] {
        let (mut client, warehouse) = serve(reads(), [pushback(Code::Unavailable, millis)]);
        let status = client.check(tea()).await.unwrap_err();
        assert_eq!((summary(&status).1, warehouse.calls().len()), (Reason::UpstreamForbids, 1), "{millis:?}");
    }
}

#[tokio::test]
async fn pushback_past_the_deadline_ends_the_call_at_once() {
    let (mut client, warehouse) = serve(reads(), [pushback(Code::Unavailable, "25000")]);
    let status = soon(client.check(tea_within(Duration::from_secs(20)))).await.unwrap_err();
    assert_eq!((status.code(), warehouse.calls().len()), (Code::Unavailable, 1));
    assert!(surefoot_tonic::report(&status).unwrap().retry_at().is_some());
}

#[tokio::test]
async fn pushback_grants_no_extra_attempt_and_repeats_no_write() {
    let (mut client, warehouse) = serve(reads(), vec![pushback(Code::Unavailable, "1"); 9]);
    client.check(tea()).await.unwrap_err();
    assert_eq!(warehouse.calls().len(), 3);

    let (mut client, warehouse) = serve(writes(), [pushback(Code::Unavailable, "1")]);
    client.reserve(tea()).await.unwrap_err();
    assert_eq!(warehouse.stock("tea"), 99);
}

#[tokio::test]
async fn a_message_past_the_replay_cap_commits_the_call() {
    let large = Item::new("x".repeat(100_000), 0);
    let (mut client, warehouse) = serve(reads(), [unavailable()]);
    let status = client.check(large.clone()).await.unwrap_err();
    assert_eq!(summary(&status), (Outcome::Answered, Reason::BodyNotReplayable, 1));
    assert_eq!(warehouse.calls()[0].items, std::slice::from_ref(&large));

    let roomy = retry().replay_cap(200_000).declare(Safety::Read, Requests::under("/shop.Inventory"));
    serve(writes().retry(roomy), [unavailable()]).0.check(large).await.unwrap();
}

#[tokio::test]
async fn one_services_outage_spends_no_other_services_budget() {
    let policy = reads().retry(retry()).budget(RetryBudget::new(0.0, 2, HOUR).unwrap());
    let down = Script::new().refuse();
    let server = down.serve_http2().await.unwrap();
    let other = Channel::new(policy.clone(), surefoot_hosts::channel(server.addr())).unwrap();
    for _ in 0..3 {
        let request = http::Request::post("/shop.Billing/Charge").body("x".to_owned()).unwrap();
        other.clone().oneshot(request).await.unwrap_err();
    }
    assert_eq!(down.attempts(), 3 + 2);

    let mut request = Request::new(tea());
    request.extensions_mut().insert(Safety::Read);
    serve(policy, [unavailable()]).0.check(request).await.unwrap();
}

#[tokio::test]
async fn layers_stacked_by_hand_work_under_an_interceptor() {
    let warehouse = Warehouse::with_faults([unavailable()]);
    let stack = tower::ServiceBuilder::new()
        .layer(surefoot::DeadlineLayer::new(HOUR))
        .layer(retry().declare(Safety::Read, Requests::under("/shop.Inventory")))
        .service(surefoot_tonic::Transport::new(surefoot_hosts::channel(warehouse.serve().unwrap())));
    let mut client = InventoryClient::with_interceptor(Channel::over(stack), |mut request: Request<()>| {
        request.metadata_mut().insert("authorization", "Bearer t".parse().unwrap());
        Ok(request)
    });
    client.check(tea()).await.unwrap();
    assert_eq!(header(&warehouse.calls()[1], "authorization"), Some("Bearer t"));
}
