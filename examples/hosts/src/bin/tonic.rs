//! A gRPC server and client, each with the layers: `cargo run -p surefoot-hosts --bin tonic`.

use std::time::Duration;

use surefoot::{Client, DeadlineLayer, InboundLayer, Requests, RetryPolicyLayer, Safety};
use surefoot_hosts::{Fault, InventoryClient, InventoryServer, Item, Warehouse};
use surefoot_tonic::Channel;
use tonic::Status;
use tonic::transport::Server;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let blip = Fault::Fail(Status::unavailable("restarting"));
    let warehouse = Warehouse::with_faults([blip.clone(), blip]);
    let (address, incoming) = surefoot_hosts::listen()?;
    let server = Server::builder().layer((InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(3))));
    tokio::spawn(server.serve_with_incoming(InventoryServer::new(warehouse.clone()), incoming));

    let reads = RetryPolicyLayer::default().declare(Safety::Read, Requests::path("/shop.Inventory/Check"));
    let policy = Client::builder().deadline(Duration::from_secs(5)).retry(reads);
    let mut inventory = InventoryClient::new(Channel::new(policy, surefoot_hosts::channel(address))?);

    let status = inventory.reserve(Item::new("tea", 1)).await.err().ok_or("the write should have failed")?;
    println!("Reserve is a write, so it is not repeated:");
    println!("{}\n", surefoot_tonic::report(&status).ok_or("the status should have a report")?);

    let stock = inventory.check(Item::new("tea", 0)).await?;
    println!("Check is a read, so it is. There are {} teas left:", stock.get_ref().quantity);
    println!("{}", stock.extensions().get::<surefoot::Report>().ok_or("the read should have been retried")?);
    Ok(())
}
