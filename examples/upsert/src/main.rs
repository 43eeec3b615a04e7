//! Converges on a natural key at an upstream that has no idempotency keys: `cargo run -p upsert`.
//!
//! An update is a PUT, declared safe to repeat. A create is a POST, which is sent again only once a
//! look-up by the product's code has shown that it was not applied. That guards against lost replies
//! alone: two writers that create one code at the same time need a unique index at the upstream.

mod catalogue;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response};
use serde::de::DeserializeOwned;
use surefoot::{Body, Client, Finding, ReconcileLayer, Report, Requests, RetryPolicyLayer, Safety};
use tower::BoxError;

use crate::catalogue::{Catalogue, LONGEST_REQUEST, Mishap, Product, Row, Search};

const PRODUCTS: &str = "https://shop.example/products";

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    for mishap in [Mishap::ReplyLost, Mishap::RequestLost, Mishap::LandsLate] {
        println!("rows: {:?}\n", create_then_update(mishap).await?);
    }
    Ok(())
}

async fn create_then_update(mishap: Mishap) -> Result<Vec<Row>, BoxError> {
    let catalogue = Catalogue::default();
    let client = connect(&catalogue)?;
    for price in [500, 900] {
        println!("upsert at {price}, {mishap:?}:");
        *catalogue.next_mishap() = Some(mishap);
        let response = upsert(&client, &Product { code: "mug & saucer".to_owned(), price }).await?;
        println!("{}", Report::of(&response));
    }
    // Gives a late write its chance to add a second row.
    tokio::time::sleep(LONGEST_REQUEST).await;
    Ok(catalogue.rows().clone())
}

fn connect(catalogue: &Catalogue) -> Result<Client, BoxError> {
    let reads = Client::builder().build(catalogue.transport())?;
    let lookup = ReconcileLayer::new(move |write| {
        let reads = reads.clone();
        async move { find_write(&reads, write).await.unwrap_or(Finding::CannotTell) }
    });
    let client = Client::builder()
        .retry(RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::method(Method::PUT)))
        .reconcile(lookup.settle_time(LONGEST_REQUEST));
    Ok(client.build(catalogue.transport())?)
}

async fn upsert(client: &Client, product: &Product) -> Result<Response<Body>, BoxError> {
    let write = match find(client, &product.code).await? {
        Some(row) => Request::put(format!("{PRODUCTS}/{}", row.id)),
        None => Request::post(PRODUCTS),
    };
    let write = write.header(CONTENT_TYPE, "application/json").body(serde_json::to_string(product)?)?;
    Ok(client.send(write).await?)
}

async fn find_write(client: &Client, write: Request<Body>) -> Result<Finding, BoxError> {
    let wanted: Product = json(write.into_body()).await?;
    Ok(match find(client, &wanted.code).await? {
        Some(row) if row.product == wanted => Finding::Applied(Response::new(serde_json::to_string(&row)?.into())),
        // Another writer may have come before or after ours.
        Some(_) => Finding::CannotTell,
        None => Finding::NotFound,
    })
}

async fn find(client: &Client, code: &str) -> Result<Option<Row>, BoxError> {
    let query = serde_urlencoded::to_string(Search { code: code.to_owned() })?;
    let response = client.send(Request::get(format!("{PRODUCTS}?{query}")).body(Body::empty())?).await?;
    if !response.status().is_success() {
        return Err(format!("the search was answered with {}", response.status()).into());
    }
    json(response.into_body()).await
}

async fn json<T: DeserializeOwned>(body: Body) -> Result<T, BoxError> {
    Ok(serde_json::from_slice(&body.bytes(64 * 1024).await?)?)
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn every_mishap_converges_on_one_row() -> Result<(), BoxError> {
    for mishap in [Mishap::ReplyLost, Mishap::RequestLost, Mishap::LandsLate] {
        let prices: Vec<_> = create_then_update(mishap).await?.iter().map(|row| row.product.price).collect();
        assert_eq!(prices, [900], "{mishap:?}");
    }
    Ok(())
}
