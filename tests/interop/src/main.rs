//! The Rust half of `test_grpcio.py`, which has the assertions.
//!
//! - `call ADDRESS METHOD SKU [TIMEOUT_MS]` makes one call through the layers and prints the result.
//! - `relay ADDRESS` prints its own address, then serves by calling `ADDRESS` through the layers.

mod relay;

use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use surefoot::{Client, Requests, RetryPolicyLayer, Safety};
use surefoot_hosts::{InventoryClient, Item};
use surefoot_tonic::Channel;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Status};
use tower::BoxError;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["relay", address] => relay::serve(connect(address)?).await,
        ["call", address, method, sku, timeout @ ..] => {
            let timeout = timeout.first().map(|millis| millis.parse().map(Duration::from_millis)).transpose()?;
            match call(connect(address)?, method, sku, timeout).await {
                Ok(items) => println!("{:?}", items.iter().map(|item| item.quantity).collect::<Vec<_>>()),
                Err(status) => match surefoot_tonic::report(&status) {
                    Some(report) => println!("{:?} {:?} {:?}", status.code(), report.outcome(), report.reason()),
                    None => println!("{:?}", status.code()),
                },
            }
            Ok(())
        }
        _ => Err("usage: call ADDRESS METHOD SKU [TIMEOUT_MS] | relay ADDRESS".into()),
    }
}

/// Three attempts, with every method but `Reserve` safe to repeat.
fn connect(address: &str) -> Result<InventoryClient<Channel>, BoxError> {
    let retry = RetryPolicyLayer::default()
        .declare(Safety::ReplaySafe, Requests::under("/shop.Inventory"))
        .declare(Safety::Write, Requests::path("/shop.Inventory/Reserve"));
    let channel = surefoot_hosts::channel(address.parse()?);
    Ok(InventoryClient::new(Channel::new(Client::builder().attempts(3).retry(retry), channel)?))
}

async fn call(
    mut client: InventoryClient<Channel>,
    method: &str,
    sku: &str,
    timeout: Option<Duration>,
) -> Result<Vec<Item>, Status> {
    let mut request = Request::new(Item::new(sku, 1));
    timeout.into_iter().for_each(|timeout| request.set_timeout(timeout));
    let items = [1, 2, 3].map(|quantity| Item::new(sku, quantity));
    match method {
        "Check" => Ok(vec![client.check(request).await?.into_inner()]),
        "Reserve" => Ok(vec![client.reserve(request).await?.into_inner()]),
        "List" => client.list(request).await?.into_inner().try_collect().await,
        "Restock" => Ok(vec![client.restock(request.map(|_| stream::iter(items))).await?.into_inner()]),
        "Track" => {
            // Each message waits for the answer to the one before.
            let (send, messages) = tokio::sync::mpsc::unbounded_channel();
            let mut items = items.into_iter();
            let mut send_next = move || items.next().is_some_and(|item| send.send(item).is_ok());
            send_next();
            let mut stream = client.track(request.map(|_| UnboundedReceiverStream::new(messages))).await?.into_inner();
            let mut answers = Vec::from_iter(stream.message().await?);
            while send_next() {
                answers.extend(stream.message().await?);
            }
            Ok(answers)
        }
        _ => Err(Status::unimplemented("no such method")),
    }
}
