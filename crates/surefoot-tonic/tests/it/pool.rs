//! A pool whose nodes are channels.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use surefoot::{ClientBuilder, Outcome, Report, RetryBudget};
use surefoot_hosts::{InventoryClient, InventoryServer, Item, Warehouse};
use surefoot_pool::{ActiveChecks, Node, Pool, PoolBuilder};
use surefoot_test::Script;
use surefoot_tonic::{Channel, Transport, health_probe};
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::support::*;

fn pool<const N: usize>(builder: PoolBuilder, nodes: [(&str, SocketAddr); N]) -> Pool {
    builder
        .build(nodes.map(|(name, address)| Node::new(name, Transport::new(surefoot_hosts::channel(address)))))
        .unwrap()
}

fn over(policy: ClientBuilder, pool: Pool) -> InventoryClient<Channel> {
    InventoryClient::new(Channel::over(policy.build(pool).unwrap()))
}

fn probed() -> PoolBuilder {
    let checks = ActiveChecks::new(health_probe("shop.Inventory"));
    Pool::builder().active(checks.interval(Duration::from_millis(5)).timeout(PATIENCE))
}

fn serve_with_health(warehouse: &Warehouse) -> (SocketAddr, HealthReporter) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let (address, incoming) = surefoot_hosts::listen().unwrap();
    let routes = Server::builder().add_service(health).add_service(InventoryServer::new(warehouse.clone()));
    tokio::spawn(routes.serve_with_incoming(incoming));
    (address, reporter)
}

async fn becomes(pool: &Pool, node: &str, is_healthy: bool) {
    soon(pool.health().wait_for(|health| health.is_healthy(node) == Some(is_healthy))).await.unwrap();
}

#[tokio::test]
async fn a_write_moves_on_from_a_closed_port_but_not_from_a_node_that_took_it() {
    let (closed, live) = (Script::new().refuse().serve().await.unwrap(), Warehouse::default());
    let address = live.serve().unwrap();
    let mut client = over(writes(), pool(Pool::builder(), [("closed", closed.addr()), ("live", address)]));
    let mut paths = Vec::new();
    for _ in 0..2 {
        let response = client.reserve(tea()).await.unwrap();
        let attempts = response.extensions().get::<Report>().unwrap().attempts().iter();
        paths.push(attempts.map(|attempt| attempt.node.as_deref().unwrap()).collect::<Vec<_>>().join(" "));
    }
    assert!(paths.contains(&"closed live".to_owned()) && live.stock("tea") == 98, "{paths:?}");

    let dying = Script::new().apply_then_close().serve_http2().await.unwrap();
    let mut client = over(writes(), pool(Pool::builder(), [("dying", dying.addr()), ("live", address)]));
    let results = [client.reserve(tea()).await, client.reserve(tea()).await];
    let failures: Vec<_> = results.iter().filter_map(|result| Some(summary(result.as_ref().err()?).0)).collect();
    assert_eq!((failures, live.stock("tea")), (vec![Outcome::Uncertain], 97));
}

#[tokio::test]
async fn a_node_gets_traffic_only_while_it_is_serving() {
    let (draining, steady) = (Warehouse::default(), Warehouse::default());
    let (address, reporter) = serve_with_health(&draining);
    reporter.set_service_status("shop.Inventory", ServingStatus::NotServing).await;
    let pool = pool(probed(), [("draining", address), ("steady", steady.serve().unwrap())]);
    let mut client = over(writes(), pool.clone());

    becomes(&pool, "draining", false).await;
    for _ in 0..4 {
        client.reserve(tea()).await.unwrap();
    }
    // The steady node has no health service, which does not count against it.
    assert_eq!((draining.stock("tea"), steady.stock("tea")), (100, 96));

    reporter.set_service_status("shop.Inventory", ServingStatus::Serving).await;
    becomes(&pool, "draining", true).await;
    for _ in 0..4 {
        client.reserve(tea()).await.unwrap();
    }
    assert!(draining.stock("tea") < 100);
}

#[tokio::test]
async fn a_node_that_is_down_or_does_not_know_the_service_is_unhealthy() {
    let closed = Script::new().refuse().serve().await.unwrap();
    let (stranger, _reporter) = serve_with_health(&Warehouse::default());
    let pool = pool(probed(), [("closed", closed.addr()), ("stranger", stranger)]);
    becomes(&pool, "closed", false).await;
    becomes(&pool, "stranger", false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_shuts_down_under_load_causes_no_second_effect() {
    let warehouse = Warehouse::with_faults([]);
    let (leaving, incoming) = surefoot_hosts::listen().unwrap();
    let watched = warehouse.clone();
    let under_load = async move {
        while watched.calls().len() < 200 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let service = InventoryServer::new(warehouse.clone());
    // It stops accepting at once, but keeps its port open until its last call has ended.
    tokio::spawn(Server::builder().serve_with_incoming_shutdown(service, incoming, under_load));
    let nodes = [("leaving", leaving), ("staying", warehouse.serve().unwrap())];
    let client = over(writes().budget(RetryBudget::unlimited()), pool(Pool::builder(), nodes));

    let calls = stream::iter(0..1000).map(|id: u32| {
        let (mut client, mut request) = (client.clone(), tonic::Request::new(Item::new("tea", 0)));
        request.metadata_mut().insert("id", id.into());
        async move { client.reserve(request).await.map(drop).map_err(|status| summary(&status).0) }
    });
    let results: Vec<_> = soon(calls.buffer_unordered(32).collect()).await;

    let calls = warehouse.calls();
    assert_eq!(calls.iter().map(|call| header(call, "id")).collect::<HashSet<_>>().len(), calls.len());
    let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    println!("{} of 1000 calls failed", failures.len());
    assert!(failures.len() <= 64 && failures.iter().all(|&outcome| outcome == Outcome::Uncertain), "{failures:?}");
}
