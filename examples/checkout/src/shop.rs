//! The app: one handler that calls an HTTP catalogue, a gRPC warehouse and a keyed payment API.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{Request, Response, StatusCode};
use axum::routing::post;
use surefoot::{Body, Client, DeadlineLayer, FallbackLayer, InboundLayer, Report};
use surefoot_hosts::{InventoryClient, Item};
use surefoot_tonic::Channel;
use tower::BoxError;

use crate::upstreams::Endpoints;

#[derive(Clone)]
struct Shop {
    catalogue: Client,
    warehouse: InventoryClient<Channel>,
    payments: Client,
}

pub(crate) fn app(to: Endpoints) -> Result<Router, BoxError> {
    // Resilience begins.
    let deadline = DeadlineLayer::new(Duration::from_secs(4)).attempt_timeout(Duration::from_secs(1))?;
    let policy = || Client::builder().deadline(deadline.clone()).attempts(3);
    let cached = FallbackLayer::from_fn(async |_| Response::new(Body::from("yesterday's price"))).reads_only();
    let shop = Shop {
        catalogue: policy().fallback(cached).build(to.catalogue)?,
        warehouse: InventoryClient::new(Channel::new(policy(), to.warehouse)?),
        payments: policy().keys(to.payment_provider).build(to.payments)?,
    };
    let inbound = (InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(6)));
    // Resilience ends.
    Ok(Router::new().route("/checkout", post(checkout)).layer(inbound).with_state(shop))
}

/// Answers with a timeline of the calls that it made.
async fn checkout(State(shop): State<Shop>) -> (StatusCode, String) {
    let mut timeline = String::new();
    let status = buy_tea(shop, |call, report| timeline += &format!("{call}\n{report}\n")).await;
    (status.err().unwrap_or(StatusCode::CREATED), timeline)
}

async fn buy_tea(mut shop: Shop, mut note: impl FnMut(&str, &Report)) -> Result<(), StatusCode> {
    call(&shop.catalogue, "GET", "/prices/tea", "", &mut note).await?;

    let reserved = shop.warehouse.reserve(Item::new("tea", 1)).await;
    // A call that succeeds at once stores no report.
    let report = reserved.as_ref().map_or_else(surefoot_tonic::report, |reply| reply.extensions().get());
    note("gRPC shop.Inventory/Reserve", report.unwrap_or(&Report::of(&Response::new(()))));
    reserved.map_err(|status| surefoot_tonic::http_status(&status))?;

    call(&shop.payments, "POST", "/charges", "amount=450", &mut note).await
}

async fn call(
    client: &Client,
    method: &str,
    path: &str,
    body: &'static str,
    note: &mut impl FnMut(&str, &Report),
) -> Result<(), StatusCode> {
    let request = Request::builder().method(method).uri(path).body(Body::from(body));
    let (status, report) = match client.send(request.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?).await {
        Ok(response) => (response.status(), Report::of(&response)),
        Err(error) => (error.kind().status(), error.report().clone()),
    };
    note(&format!("{method} {path}"), &report);
    if status.is_success() { Ok(()) } else { Err(status) }
}
