//! A tonic server under the layers, which passes every call on.

use std::time::Duration;

use futures_util::StreamExt;
use surefoot::{DeadlineLayer, InboundLayer};
use surefoot_hosts::{Inventory, InventoryClient, InventoryServer, Item};
use surefoot_tonic::Channel;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};

pub(crate) async fn serve(next: InventoryClient<Channel>) -> Result<(), tower::BoxError> {
    let (address, incoming) = surefoot_hosts::listen()?;
    println!("{address}");
    let server = Server::builder().layer((InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(4))));
    Ok(server.serve_with_incoming(InventoryServer::new(Relay(next)), incoming).await?)
}

/// Passes on messages and no metadata, so whatever else the next hop sees is the layers' work.
struct Relay(InventoryClient<Channel>);

fn messages(request: Request<Streaming<Item>>) -> impl futures_util::Stream<Item = Item> {
    request.into_inner().filter_map(|item| std::future::ready(item.ok()))
}

#[tonic::async_trait]
impl Inventory for Relay {
    type ListStream = Streaming<Item>;
    type TrackStream = Streaming<Item>;

    async fn check(&self, request: Request<Item>) -> Result<Response<Item>, Status> {
        self.0.clone().check(request.into_inner()).await
    }

    async fn reserve(&self, request: Request<Item>) -> Result<Response<Item>, Status> {
        self.0.clone().reserve(request.into_inner()).await
    }

    async fn list(&self, request: Request<Item>) -> Result<Response<Streaming<Item>>, Status> {
        self.0.clone().list(request.into_inner()).await
    }

    async fn restock(&self, request: Request<Streaming<Item>>) -> Result<Response<Item>, Status> {
        self.0.clone().restock(messages(request)).await
    }

    async fn track(&self, request: Request<Streaming<Item>>) -> Result<Response<Streaming<Item>>, Status> {
        self.0.clone().track(messages(request)).await
    }
}
