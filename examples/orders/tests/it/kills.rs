//! Kills the server at random points while a Surefoot client retries its keyed orders.

use std::{collections::BTreeMap, time::Duration};

use axum::http::Response;
use serde_json::Value;
use surefoot::{Client, Outcome, Report, RetryBudget, RetryPolicyLayer};
use tokio::{net::TcpSocket, task::JoinSet, time::sleep};

use crate::server::{ANY_PORT, Caller, Server, postgres, read, redis};

const KILLS: usize = 100;
const ORDERS_IN_EACH_LIFE: usize = 5;

/// What the client heard about one operation, and what the server holds for it.
struct Fate {
    response: Response<Value>,
    orders: Vec<Value>,
}

async fn order_while_killing(store: &str) -> Vec<Fate> {
    // Bound but not listening: the port stays ours, and refuses connections, between two servers.
    let reservation = TcpSocket::new_v4().unwrap();
    reservation.set_reuseaddr(true).unwrap();
    reservation.bind(ANY_PORT.parse().unwrap()).unwrap();
    let address = reservation.local_addr().unwrap();
    let listen = address.to_string();
    let options = ["--store", store, "--work-ms=20", "--lease-ms=500"];

    let backoff = RetryPolicyLayer::client().backoff(Duration::from_millis(20), Duration::from_millis(500));
    let client = Client::builder()
        .keys(surefoot_dedupe::provider(Duration::from_secs(24 * 3600)))
        .deadline(Duration::from_secs(600))
        .attempts(1000)
        .budget(RetryBudget::unlimited())
        .retry(backoff.unwrap())
        .build(surefoot_hyper::transport())
        .unwrap();

    let caller = Caller::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut calls = JoinSet::new();
    for life in 0..KILLS {
        let mut server = Server::start(&listen, &options).await;
        for n in 0..ORDERS_IN_EACH_LIFE {
            let sku = format!("{life}-{n}");
            let (client, request) = (client.clone(), caller.order(address, &sku));
            let delay = Duration::from_millis(random.u64(..40));
            calls.spawn(async move {
                sleep(delay).await;
                (sku, read(client.send(request).await.unwrap()).await)
            });
        }
        sleep(Duration::from_millis(random.u64(..120))).await;
        server.process.kill().await.unwrap();
    }

    let server = Server::start(&listen, &options).await;
    let answers = calls.join_all().await;
    let orders = caller.orders(&server).await;
    let fate = |(sku, response): (String, _)| {
        let orders = orders.iter().filter(|order| order["sku"] == sku).cloned().collect();
        Fate { response, orders }
    };
    let fates: Vec<_> = answers.into_iter().map(fate).collect();
    assert_eq!(fates.len(), KILLS * ORDERS_IN_EACH_LIFE);

    let mut tally = BTreeMap::<_, usize>::new();
    for Fate { response, orders } in &fates {
        let replayed = response.headers().contains_key("idempotent-replayed");
        *tally.entry((response.status().as_u16(), replayed, orders.len())).or_default() += 1;
    }
    let was_cut_off = |fate: &&Fate| Report::of(&fate.response).attempts()[0].outcome == Outcome::Uncertain;
    let cut_off = fates.iter().filter(was_cut_off).count();
    println!("{cut_off} first attempts were cut off; operations by (status, replayed, effects): {tally:?}");
    assert!(cut_off > 0, "no kill met a request");
    fates
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/stores"]
async fn killed_100_times_each_transactional_operation_has_exactly_one_effect() {
    for Fate { response, orders } in order_while_killing(&postgres()).await {
        assert_eq!(response.status(), 201, "{response:?}");
        assert_eq!(orders, [response.into_body()]);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run .ci/stores"]
async fn killed_100_times_no_operation_has_two_effects_and_doubt_is_reported() {
    for Fate { response, orders } in order_while_killing(&redis()).await {
        if response.status() == 201 {
            assert_eq!(orders, [response.into_body()]);
        } else {
            assert!(orders.len() <= 1, "{orders:?}");
            assert_eq!(response.body()["type"], "urn:surefoot:dedupe:outcome-uncertain", "{response:?}");
            assert_eq!(Report::of(&response).outcome(), Outcome::Uncertain);
        }
    }
}
