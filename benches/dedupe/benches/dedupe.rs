//! The cost of a keyed request with 1,000,000 live keys in memory, against that with 1,000.
//!
//! Both sizes take turns in short rounds, so that a busy machine slows both alike, and the medians
//! are compared. Round trips to a remote store are counts, and the store tests assert them.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use surefoot_dedupe::{DedupeLayer, MemoryStore};
use tower::{Layer, ServiceExt, service_fn};

const FEW: usize = 1_000;
const MANY: usize = 1_000_000;
const ROUNDS: usize = 301;
/// Small, because each first request adds a key to the store that is being measured.
const BATCH: usize = 100;

struct Shop {
    layer: DedupeLayer,
    keys: usize,
}

impl Shop {
    async fn with_keys(keys: usize) -> Self {
        let layer = DedupeLayer::builder(Duration::from_secs(3600), |_| Some("tenant"))
            .store(MemoryStore::with_limits(usize::MAX, usize::MAX))
            .build()
            .unwrap();
        let mut shop = Self { layer, keys: 0 };
        shop.first_requests(keys).await;
        shop
    }

    async fn first_requests(&mut self, count: usize) -> f64 {
        let keys = self.keys..self.keys + count;
        self.keys = keys.end;
        self.time(keys.collect(), false).await
    }

    async fn replays(&self) -> f64 {
        let keys = (0..BATCH).map(|_| fastrand::usize(..self.keys));
        self.time(keys.collect(), true).await
    }

    /// Nanoseconds for each request.
    async fn time(&self, keys: Vec<usize>, replayed: bool) -> f64 {
        let service = self.layer.layer(service_fn(|_| async {
            let order = Bytes::from_static(br#"{"id": 1, "sku": "boots"}"#);
            Ok::<_, Infallible>(Response::new(Full::new(order)))
        }));
        let start = Instant::now();
        for &key in &keys {
            let body = Full::new(Bytes::from_static(br#"{"sku": "boots"}"#));
            let request = Request::post("/orders").header("idempotency-key", key);
            let response = service.clone().oneshot(request.body(body).unwrap());
            let (head, body) = response.await.unwrap().into_parts();
            assert_eq!(head.status, 200);
            assert_eq!(head.headers.contains_key("idempotent-replayed"), replayed);
            body.collect().await.unwrap();
        }
        start.elapsed().as_nanos() as f64 / keys.len() as f64
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut many = Shop::with_keys(MANY).await;
    let (mut firsts, mut replays) = ([vec![], vec![]], [vec![], vec![]]);
    for _ in 0..ROUNDS {
        let mut few = Shop::with_keys(FEW).await;
        for (size, shop) in [&mut few, &mut many].into_iter().enumerate() {
            replays[size].push(shop.replays().await);
            firsts[size].push(shop.first_requests(BATCH).await);
        }
    }
    for (name, samples) in [("first request", firsts), ("replay", replays)] {
        let [few, many] = samples.map(median);
        let ratio = many / few;
        println!("{name}, {MANY}/{FEW} keys: {ratio:.2} ({many:.0} ns / {few:.0} ns)");
    }
}
