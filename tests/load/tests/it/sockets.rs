//! What the storm benchmark finds on its model, confirmed over loopback.

use futures_util::{StreamExt, stream};
use http::Request;
use surefoot::{Body, Client, HedgeLayer};
use surefoot_test::{Script, Server};

use crate::support::*;

const CALLS: usize = 5_000;

fn request(server: &Server) -> Request<Body> {
    Request::get(server.uri("/items")).body(Body::empty()).unwrap()
}

/// The failures fall at random places, which are the same in every run.
fn one_in_twenty_fails() -> Script {
    let mut statuses: Vec<_> = (0..1_000).map(|step| if step < 50 { 503 } else { 200 }).collect();
    fastrand::Rng::with_seed(7).shuffle(&mut statuses);
    let add = |script: Script, status| if status == 200 { script.ok() } else { script.status(status) };
    statuses.into_iter().fold(Script::new(), add).cycle()
}

async fn successes(client: &Client, server: &Server, calls: usize) -> usize {
    let answers = stream::iter(0..calls).map(|_| client.send(request(server))).buffer_unordered(32);
    answers.filter(|answer| std::future::ready(is_ok(answer))).count().await
}

#[tokio::test]
async fn a_total_outage_adds_at_most_two_percent() {
    let upstream = Script::new().ok().times(500).status(503);
    let server = upstream.serve().await.unwrap();
    let client = three_attempts().build(surefoot_hyper::transport()).unwrap();
    assert_eq!(successes(&client, &server, 500).await, 500);

    assert_eq!(successes(&client, &server, CALLS).await, 0);
    let load = (upstream.attempts() - 500) as f64 / CALLS as f64;
    println!("load: {load}x");
    assert!(load > 1.0 && load <= 1.02);
}

#[tokio::test]
async fn independent_failures_are_hidden() {
    // Which call meets which failure depends on timing. This many keep chance far from the limit.
    let calls = 3 * CALLS;
    let upstream = one_in_twenty_fails();
    let server = upstream.serve().await.unwrap();
    let client = three_attempts().build(surefoot_hyper::transport()).unwrap();

    let succeeded = successes(&client, &server, calls).await;
    let failed_attempts = upstream.attempts() - upstream.effects();
    println!("{succeeded} of {calls} calls succeeded; {failed_attempts} attempts failed");
    assert!(failed_attempts * 1_000 >= upstream.attempts() * 48);
    assert!(succeeded * 1_000 >= calls * 999);
}

#[tokio::test]
async fn a_winning_hedge_is_read_whole_and_the_loser_s_connection_closes() {
    let upstream = Script::new().hang().ok().body(vec![7; 512 << 10]);
    let server = upstream.serve().await.unwrap();
    let client = Client::builder().hedge(HedgeLayer::after(ms(200))).build(surefoot_hyper::transport()).unwrap();

    let response = client.send(request(&server)).await.unwrap();
    tokio::time::timeout(ms(20_000), server.open_connections_fall_to(1)).await.unwrap();
    assert_eq!(response.into_body().bytes(1 << 20).await.unwrap(), vec![7; 512 << 10]);
    assert_eq!(server.connections(), 2);
}
