//! Building a gateway and routing a request, with 30 routes and with 30,000.

use std::alloc::System;
use std::time::Instant;

use http::Request;
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use surefoot::Body;
use surefoot_apisix::{Config, Gateway};
use tower::ServiceExt;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const SIZES: [usize; 2] = [30, 30_000];
const REQUESTS: usize = 1_000;
const ROUNDS: usize = 15;

/// A kind of configuration, and the host and path of its route with a given number.
type Shape = (&'static str, fn(usize) -> [String; 2]);

const SHAPES: [Shape; 3] = [
    ("a path each", |n| ["shop.test".into(), format!("/v1/items-{n}")]),
    ("a prefix each", |n| ["shop.test".into(), format!("/v1/items-{n}/*")]),
    ("a wildcard host each", |n| [format!("*.tenant-{n}.test"), "/*".into()]),
];

/// Each route has an upstream of its own, and takes only GET.
fn config((_, pattern): Shape, size: usize) -> Config {
    let route = |n| {
        let [host, uri] = pattern(n);
        json!({ "host": host, "uri": uri, "methods": ["GET"], "upstream_id": n + 1 })
    };
    let upstream = |n| json!({ "id": n + 1, "nodes": { "127.0.0.1:1": 1 } });
    let [routes, upstreams]: [Vec<Value>; 2] = [(0..size).map(route).collect(), (0..size).map(upstream).collect()];
    let document = json!({ "routes": routes, "upstreams": upstreams }).to_string();
    Config::from_reader(document.as_bytes()).expect("the configuration is valid")
}

/// Also gives the microseconds and the KiB that it took for each route.
fn build(shape: Shape, size: usize) -> (Gateway, f64, f64) {
    let config = config(shape, size);
    let (region, start) = (Region::new(ALLOCATOR), Instant::now());
    let gateway = Gateway::new(&config).expect("the configuration is valid");
    let (took, heap) = (start.elapsed(), region.change());
    let kept = (heap.bytes_allocated - heap.bytes_deallocated) as f64;
    (gateway, took.as_secs_f64() * 1e6 / size as f64, kept / 1024.0 / size as f64)
}

/// A POST finds its route, is turned down there, and so goes through the whole search and nowhere else.
async fn nanos_per_request(gateway: &Gateway, (_, pattern): Shape, size: usize) -> f64 {
    let uri = |turn| format!("http://{}", pattern(turn * 7_919 % size).concat().replace('*', "any"));
    let requests = (0..REQUESTS).map(|turn| Request::post(uri(turn)).body(Body::empty()).expect("the URI is valid"));
    let (requests, start) = (requests.collect::<Vec<_>>(), Instant::now());
    for request in requests {
        let Ok(response) = gateway.clone().oneshot(request).await;
        assert_eq!(response.status(), 404);
    }
    start.elapsed().as_secs_f64() * 1e9 / REQUESTS as f64
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("| Routes | Count | Built in, each | Heap, each | A request |\n|---|--:|--:|--:|--:|");
    for shape in SHAPES {
        let built = SIZES.map(|size| build(shape, size));
        // The sizes take turns and each keeps its best round, so a busy machine favours neither.
        let mut best = [f64::INFINITY; 2];
        for index in (0..ROUNDS).flat_map(|_| 0..SIZES.len()) {
            best[index] = best[index].min(nanos_per_request(&built[index].0, shape, SIZES[index]).await);
        }
        for ((size, (_, micros, kibibytes)), nanos) in SIZES.into_iter().zip(built).zip(best) {
            println!("| {} | {size} | {micros:.0} µs | {kibibytes:.1} KiB | {nanos:.0} ns |", shape.0);
        }
    }
}
