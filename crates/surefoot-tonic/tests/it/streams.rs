//! The three streaming kinds.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use surefoot::{DeadlineLayer, Outcome, Reason};
use surefoot_hosts::{Fault, Item};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};

use crate::support::*;

#[tokio::test]
async fn a_server_stream_is_retried_until_its_headers_arrive() {
    let (mut client, warehouse) = serve(reads(), [unavailable()]);
    let items: Vec<_> = client.list(tea()).await.unwrap().into_inner().try_collect().await.unwrap();
    assert_eq!(items, [Item::new("coffee", 100), Item::new("tea", 100)]);
    assert_eq!(warehouse.calls().len(), 2);
}

#[tokio::test]
async fn headers_commit_the_call() {
    let (mut client, warehouse) = serve(reads(), [Fault::FailLate(Status::unavailable("restarting"))]);
    let items = client.list(tea()).await.unwrap().into_inner();
    let items: Vec<_> = items.map(|item| item.map(drop).map_err(|status| status.code())).collect().await;
    assert_eq!(items, [Ok(()), Ok(()), Err(Code::Unavailable)]);
    assert_eq!(warehouse.calls().len(), 1);
}

#[tokio::test]
async fn a_client_stream_is_replayed_whole() {
    let items: Vec<_> = (1..=50).map(|quantity| Item::new("tea", quantity)).collect();
    let (mut client, warehouse) = serve(reads(), [unavailable()]);
    let one_at_a_time = stream::iter(items.clone()).then(|item| async {
        tokio::task::yield_now().await;
        item
    });
    assert_eq!(client.restock(one_at_a_time).await.unwrap().get_ref().quantity, 1275);
    assert_eq!(warehouse.calls().into_iter().map(|call| call.items).collect::<Vec<_>>(), [items.clone(), items]);
}

#[tokio::test]
async fn a_client_stream_that_overflows_the_buffer_is_sent_once_and_intact() {
    let items = vec![Item::new("x".repeat(10_000), 1); 100];
    let (mut client, warehouse) = serve(reads(), [unavailable()]);
    let status = client.restock(stream::iter(items.clone())).await.unwrap_err();
    assert_eq!(summary(&status), (Outcome::Answered, Reason::BodyNotReplayable, 1));
    assert_eq!(warehouse.calls()[0].items, items);
}

#[tokio::test]
async fn a_bidirectional_stream_never_waits_on_buffering() {
    // Each message is sent only once the last is answered, and together they pass the replay cap.
    let (mut client, warehouse) = serve(reads(), [unavailable()]);
    let (send, messages) = mpsc::unbounded_channel();
    let sku = |number: u32| format!("{number}{}", "x".repeat(10_000));
    send.send(Item::new(sku(0), 0)).unwrap();
    let mut answers = soon(client.track(UnboundedReceiverStream::new(messages))).await.unwrap().into_inner();
    for number in 0..20 {
        assert_eq!(soon(answers.message()).await.unwrap().unwrap().sku, sku(number));
        send.send(Item::new(sku(number + 1), 0)).unwrap();
    }
    drop(send);
    assert_eq!(soon(answers.count()).await, 1);
    assert_eq!(warehouse.calls().len(), 2);
}

#[tokio::test]
async fn a_bidirectional_stream_opens_before_its_first_message() {
    let (mut client, _) = serve(writes(), []);
    soon(client.track(stream::pending())).await.unwrap();
}

#[tokio::test]
async fn the_deadline_ends_a_stream() {
    let (mut client, _) = serve(reads(), [Fault::HangLate]);
    let items = client.list(tea_within(2 * SHORT)).await.unwrap().into_inner();
    let status = soon(items.try_collect::<Vec<_>>()).await.unwrap_err();
    assert_eq!((status.code(), summary(&status).1), (Code::DeadlineExceeded, Reason::ResponseBegun));
}

#[tokio::test]
async fn a_headers_only_deadline_lets_a_stream_live_on() {
    let (mut client, warehouse) = serve(reads().deadline(DeadlineLayer::new(2 * SHORT).headers_only()), []);
    let late = stream::once(async {
        tokio::time::sleep(3 * SHORT).await;
        tea()
    });
    assert!(client.track(late).await.unwrap().into_inner().message().await.unwrap().is_some());
    assert_eq!(header(&warehouse.calls()[0], "grpc-timeout"), None);
}

#[tokio::test]
async fn a_client_stream_that_is_cut_off_is_not_applied_as_if_whole() {
    // Stalling the thread lets tonic's timers fire together with ours.
    for stall in [Duration::ZERO, 3 * SHORT] {
        let (mut client, warehouse) = serve(writes().deadline(2 * SHORT), []);
        let (send, messages) = mpsc::unbounded_channel();
        send.send(tea()).unwrap();
        let mut call = Box::pin(client.restock(UnboundedReceiverStream::new(messages)));
        tokio::time::timeout(SHORT / 2, &mut call).await.unwrap_err();
        std::thread::sleep(stall);
        let status = soon(call).await.unwrap_err();
        assert_eq!((status.code(), summary(&status).0), (Code::DeadlineExceeded, Outcome::Uncertain));

        soon(send.closed()).await;
        // A later call on the connection is answered only after the reset has been seen.
        assert_eq!(client.check(tea_within(PATIENCE)).await.unwrap().get_ref().quantity, 100);
        assert_eq!(warehouse.stock("tea"), 100);
    }
}

#[tokio::test]
async fn a_bidirectional_stream_stops_sending_at_the_deadline() {
    let (mut client, _) = serve(writes().deadline(2 * SHORT), []);
    let (send, messages) = mpsc::unbounded_channel();
    let mut answers = client.track(UnboundedReceiverStream::new(messages)).await.unwrap().into_inner();
    assert_eq!(soon(answers.message()).await.unwrap_err().code(), Code::DeadlineExceeded);
    soon(send.closed()).await;
}

#[tokio::test]
async fn a_client_stream_whose_last_message_waits_for_flow_control_is_not_applied_in_part() {
    let warehouse = surefoot_hosts::Warehouse::default();
    let incoming = tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut client = connect(writes(), incoming.local_addr().unwrap());
    let server = tonic::transport::Server::builder().initial_connection_window_size(256 * 1024);
    tokio::spawn(server.serve_with_incoming(surefoot_hosts::InventoryServer::new(warehouse.clone()), incoming));
    let mut neighbour = client.clone();
    let (send, messages) = mpsc::unbounded_channel();
    send.send(tea()).unwrap();
    let mut call = Box::pin(client.restock(UnboundedReceiverStream::new(messages)));
    tokio::time::timeout(SHORT, &mut call).await.unwrap_err();

    // Its answers are not read, so the server stops reading it, and it fills the connection's window.
    let flood = stream::repeat(Item::new("x".repeat(10_000), 0)).take(1_000);
    let unread = neighbour.track(flood).await.unwrap();
    tokio::time::sleep(2 * SHORT).await;

    send.send(tea()).unwrap();
    drop(send);
    tokio::time::timeout(SHORT, &mut call).await.unwrap_err();
    drop(call);
    tokio::time::sleep(SHORT).await;
    soon(unread.into_inner().count()).await;
    soon(neighbour.check(tea())).await.unwrap();
    assert_ne!(warehouse.stock("tea"), 101, "one of the two messages was applied");
}
