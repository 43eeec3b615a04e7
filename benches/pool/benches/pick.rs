//! Picks nodes from pools of 10 and of 1,000, and fails if a pick allocates or the larger pool's
//! costs more than three times as much. Run it with `cargo bench --bench pick`.

use std::alloc::System;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use http::{Request, Response};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use surefoot::{Body, Error};
use surefoot_pool::{Balance, Node, PassiveChecks, Pool};
use tower::{ServiceExt, service_fn};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const PICKS: u32 = 200_000;
const ROUNDS: usize = 15;
const MOST_RATIO: f64 = 3.0;

struct Case {
    name: &'static str,
    balance: Balance,
    /// Of every ten nodes, how many are unhealthy.
    down: u32,
    shape: fn(Node, u32) -> Node,
}

const CASES: [Case; 7] = [
    Case { name: "round robin", balance: Balance::RoundRobin, down: 0, shape: |node, _| node },
    Case { name: "every weight different", balance: Balance::RoundRobin, down: 0, shape: |node, n| node.weight(n + 1) },
    Case {
        name: "priorities and groups",
        balance: Balance::RoundRobin,
        down: 0,
        shape: |node, n| node.priority(-i32::from(n % 3 == 0)).group(format!("zone-{}", n / 2)),
    },
    Case {
        name: "a group for each node",
        balance: Balance::RoundRobin,
        down: 0,
        shape: |node, n| node.group(n.to_string()),
    },
    Case { name: "nine in ten unhealthy", balance: Balance::RoundRobin, down: 9, shape: |node, _| node },
    Case { name: "all unhealthy, failing open", balance: Balance::RoundRobin, down: 10, shape: |node, _| node },
    Case { name: "least loaded", balance: Balance::LeastLoaded, down: 0, shape: |node, _| node },
];

async fn pool(case: &Case, size: u32) -> Pool {
    let nodes = (0..size).map(|n| {
        let status = if n % 10 < case.down { 500 } else { 200 };
        let answer = move |_: Request<Body>| async move {
            Response::builder().status(status).body(Body::empty()).map_err(Error::from)
        };
        (case.shape)(Node::new(format!("10.0.{}.{}:8080", n / 250, n % 250), service_fn(answer)), n)
    });
    let hour = Duration::from_secs(3600);
    let checks = PassiveChecks::default().http_failures(1).first_pause(hour).max_pause(hour);
    let pool = Pool::builder().balance(case.balance).passive(checks).build(nodes).expect("valid settings");
    let unhealthy = || pool.health().borrow().nodes().filter(|(_, is_healthy)| !is_healthy).count() as u32;
    while unhealthy() < size * case.down / 10 {
        pool.clone().oneshot(Request::new(Body::empty())).await.expect("every node answers");
    }
    pool
}

fn nanos_per_pick(pool: &Pool) -> f64 {
    let start = Instant::now();
    for _ in 0..PICKS {
        black_box(pool.pick().expect("a pool that fails open always has a node"));
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(PICKS)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    println!("| Pool | 10 nodes | 1,000 nodes | Ratio | Allocations |\n|---|---|---|---|---|");
    let mut passes = true;
    for case in &CASES {
        let pools = [pool(case, 10).await, pool(case, 1_000).await];
        // The first random number of a thread seeds its generator.
        black_box(pools[0].pick());

        let region = Region::new(ALLOCATOR);
        // The sizes take turns and each keeps its best round, so a busy machine favours neither.
        let mut best = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            best.iter_mut().zip(&pools).for_each(|(best, pool)| *best = best.min(nanos_per_pick(pool)));
        }
        let change = region.change();
        let ([small, large], allocations) = (best, change.allocations + change.reallocations);
        println!("| {} | {small:.0} ns | {large:.0} ns | {:.2} | {allocations} |", case.name, large / small);
        passes &= allocations == 0 && large / small <= MOST_RATIO;
    }
    if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
