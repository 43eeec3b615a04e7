//! What is built on the five layers, or beside them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use breadth_bench::Case;
use http::{HeaderName, Request, Response, StatusCode};
use surefoot::{Body, FallbackLayer, IdempotencyKeyLayer, Provider};
use surefoot_bench::{Subject, Upstream, five_layers, request, roomy_request, tower_stack};
use surefoot_dedupe::{DedupeLayer, MemoryStore};
use surefoot_pool::{Balance, Node, PassiveChecks, Pool};
use tower::balance::p2c;
use tower::buffer::Buffer;
use tower::discover::ServiceList;
use tower::load::{CompleteOnResponse, PendingRequests};
use tower::{Layer, ServiceExt};
use tower_resilience::router::WeightedRouter;

use crate::table::WITHOUT;
use crate::{Req, Table, Timed, answering, copies, get, peers, post};

const KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const NODES: usize = 4;

pub(crate) fn each(table: &Table) {
    table.row("`Client`", async {
        let client = breadth_bench::policy().fallback(FallbackLayer::new(Upstream)).build(Upstream);
        peers::beside_stacks(copies(client.expect("the policy is valid"), &get()), &get())
    });
    table.row("Keys added to the five layers, 1 KiB POST, beside tower's stack", async {
        keys(|| roomy_request(8, 1024))
    });
    table.row("Keys, the same with a header map that is full", async { keys(|| request(8, 1024)) });

    table.row("Pool of 4, round robin", async {
        let router = (0..NODES).fold(WeightedRouter::builder(), |router, _| router.route(Upstream, 1)).build();
        pool_beside(Balance::RoundRobin, ("tower-resilience", copies(router, &get())))
    });
    table.row("Pool of 4, least loaded", async {
        let nodes = (0..NODES).map(|_| PendingRequests::new(Upstream, CompleteOnResponse::default()));
        let balance = p2c::Balance::new(ServiceList::new::<Req>(nodes.collect::<Vec<_>>()));
        // Only a Buffer lets tasks share it.
        pool_beside(Balance::LeastLoaded, ("tower", copies(Buffer::new(balance, 1024), &get())))
    });
    table.row("Pool of 4 added to the five layers, beside tower's stack", async {
        added(five_layers(pool(Balance::RoundRobin)), || request(8, 0))
    });

    table.row("Dedupe, 1 KiB POST with no key", dedupe(false, |_| None));
    table.row("Dedupe, 1 KiB POST with a new key", dedupe(false, Some));
    table.row("Dedupe, 1 KiB POST replayed", dedupe(true, |_| Some(0)));

    // Last, because a recorder cannot be removed.
    #[cfg(feature = "metrics")]
    table.row("Five layers with Prometheus metrics, beside peers without", metrics());
}

/// What a feature adds to the five layers. No peer has it, so tower's stack is a yardstick.
fn added<M: FnMut() -> Req + Send + 'static>(with: impl Timed<Req, Body>, requests: fn() -> M) -> Case {
    vec![
        ("bare", answering(StatusCode::OK, Upstream, requests)),
        ("surefoot", answering(StatusCode::OK, with, requests)),
        (WITHOUT, answering(StatusCode::OK, five_layers(Upstream), requests)),
        ("tower", answering(StatusCode::OK, tower_stack(Upstream), requests)),
    ]
}

fn keys<M: FnMut() -> Req + Send + 'static>(requests: fn() -> M) -> Case {
    // Only once, so that the check is not counted as a cost of keying.
    static CHECK: Once = Once::new();
    let upstream = ServiceExt::<Request<Body>>::map_request(Upstream, |request: Request<Body>| {
        CHECK.call_once(|| assert!(request.headers().contains_key(KEY)));
        request
    });
    added(five_layers(IdempotencyKeyLayer::new(Provider::stripe_v1()).layer(upstream)), requests)
}

fn pool(balance: Balance) -> Pool {
    let nodes = (0..NODES).map(|node| Node::new(format!("node-{node}"), Upstream));
    Pool::builder().balance(balance).passive(PassiveChecks::default()).build(nodes).expect("the pool is valid")
}

/// Ours also keeps each node's health, which the peers do not.
fn pool_beside(balance: Balance, peer: (&'static str, Subject)) -> Case {
    vec![("bare", copies(Upstream, &get())), ("surefoot", copies(pool(balance), &get())), peer]
}

/// `key` gives the key of the request with this number.
async fn dedupe(is_replay: bool, key: fn(u64) -> Option<u64>) -> Case {
    let count = Arc::new(AtomicU64::new(0));
    let requests = move || {
        let (request, count) = (post(), count.clone());
        move || {
            let mut request = request.clone();
            if let Some(key) = key(count.fetch_add(1, Relaxed)) {
                request.headers_mut().insert(KEY, key.into());
            }
            request
        }
    };
    let layer = DedupeLayer::builder(Duration::from_secs(3600), |_| Some("tenant")).optional_keys();
    let layer = layer.store(MemoryStore::with_limits(usize::MAX, usize::MAX)).build().expect("the settings are valid");
    let service = layer.layer(Upstream);
    service.clone().oneshot(requests()()).await.expect("the first request cannot fail");
    let service = ServiceExt::<Req>::map_response(service, move |response: Response<_>| {
        assert_eq!(response.headers().contains_key(REPLAYED), is_replay);
        response
    });
    vec![
        ("bare", answering(StatusCode::OK, Upstream, requests.clone())),
        ("surefoot", answering(StatusCode::OK, service, requests)),
    ]
}

/// tower and seatbelt report nothing to this facade, and tower-resilience uses an older version of it.
#[cfg(feature = "metrics")]
async fn metrics() -> Case {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder();
    let recorder = recorder.expect("there is no recorder yet");
    five_layers(Upstream).oneshot(get()).await.expect("the call cannot fail");
    assert!(recorder.render().contains("surefoot_calls_total"));
    peers::beside_stacks(copies(five_layers(Upstream), &get()), &get())
}
