//! Counts allocations and bytes in flight. It is a process of its own, because a counting allocator
//! would distort the timings.

use std::alloc::System;
use std::task::{Context, Waker};

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use surefoot_bench::{Subject, Upstream, five_layers, request, runtime, tower_stack, transport};
use tower::Service;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const IN_FLIGHT: usize = 100_000;

/// Returns the allocations of one call among 64 at a time, and the bytes of one among 100,000.
fn measure<S>(mut service: S) -> (f64, f64)
where
    S: Service<Request<Full<Bytes>>, Future: Send> + Clone + Send + 'static,
{
    let runtime = runtime(1);
    let subject = Subject::new(service.clone(), || request(8, 0));
    let count = |calls| {
        let region = Region::new(ALLOCATOR);
        subject.run(&runtime, calls);
        (region.change().allocations + region.change().reallocations) as f64
    };
    count(1_000);
    let allocations = (count(2_000) - count(1_000)) / 64_000.0;

    let (_entered, mut request) = (runtime.enter(), request(8, 0));
    let (mut calls, mut cx) = (Vec::with_capacity(IN_FLIGHT), Context::from_waker(Waker::noop()));
    let region = Region::new(ALLOCATOR);
    for _ in 0..IN_FLIGHT {
        assert!(service.poll_ready(&mut cx).is_ready());
        let mut call = Box::pin(service.call(request()));
        assert!(call.as_mut().poll(&mut cx).is_pending());
        calls.push(call);
    }
    let change = region.change();
    (allocations, (change.bytes_allocated - change.bytes_deallocated) as f64 / IN_FLIGHT as f64)
}

fn main() {
    let bare = measure(Upstream);
    let stacks = [
        ("tower", measure(tower_stack(Upstream))),
        ("five-layers", measure(five_layers(Upstream))),
        ("five layers over a transport", measure(five_layers(transport()))),
    ];
    for (name, (allocations, bytes)) in stacks {
        println!(
            "{name}: {:.1} allocations and {:.0} bytes for each call in flight",
            allocations - bare.0,
            bytes - bare.1
        );
    }
}
