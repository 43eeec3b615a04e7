//! What each node costs when all of a pool's change, one at a time, with 30 nodes and with 3,000.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::{Request, Response};
use surefoot::{Body, Client, Error};
use surefoot_pool::{Node, PassiveChecks, Pool};
use tower::discover::Change;
use tower::service_fn;

const SIZES: [u32; 2] = [30, 3_000];
const ROUNDS: usize = 9;

fn refusing(number: u32) -> Node {
    let refuse = service_fn(async |_| Err::<Response<Body>, _>(Error::not_processed("refused")));
    Node::new(format!("10.0.{}.{}:8080", number / 250, number % 250), refuse).weight(number % 100 + 1)
}

async fn discovered(size: u32) -> Duration {
    let changes = stream::iter(0..size).then(async |number| {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(Change::Insert(number, refusing(number)))
    });
    let (start, pool) = (Instant::now(), Pool::builder().discover(changes).expect("there is a runtime"));
    pool.health().wait_for(|health| health.nodes().len() == size as usize).await.expect("the pool is alive");
    start.elapsed()
}

/// Every node refuses, and is ejected for it, in calls of this many attempts.
async fn failing(size: u32, attempts: u32) -> Duration {
    let pool = Pool::builder().passive(PassiveChecks::default().tcp_failures(1)).build((0..size).map(refusing));
    let pool = pool.expect("the settings are valid");
    let client = Client::builder().attempts(attempts).build(pool.clone()).expect("the settings are valid");
    let start = Instant::now();
    for _ in 0..size / attempts {
        client.send(Request::new(Body::empty())).await.expect_err("every node refuses");
    }
    let took = start.elapsed();
    assert!(pool.health().borrow().nodes().all(|(_, is_healthy)| !is_healthy));
    took
}

async fn row(name: &str, time: impl AsyncFn(u32) -> Duration) {
    // The sizes take turns and each keeps its best round, so a busy machine favours neither.
    let mut best = [f64::INFINITY; 2];
    for (index, size) in (0..ROUNDS).flat_map(|_| SIZES.into_iter().enumerate()) {
        best[index] = best[index].min(time(size).await.as_secs_f64() * 1e6 / f64::from(size));
    }
    println!("| {name} | {:.1} µs | {:.1} µs | {:.1} |", best[0], best[1], best[1] / best[0]);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("| For each node | Of 30 | Of 3,000 | Ratio |\n|---|--:|--:|--:|");
    row("Discovered", discovered).await;
    row("Ejected", async |size| failing(size, 1).await).await;
    row("Tried by one call that fails over to all", async |size| failing(size, size).await).await;
}
