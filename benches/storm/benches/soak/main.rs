//! A million calls over loopback with mixed faults and cancellation, and memory for each call in flight.

mod calls;
mod levels;
mod upstream;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::{Request, Response};
use storm_bench::{Targets, simulate};
use surefoot::{Body, Client, FallbackLayer, HedgeLayer, Outcome};
use tower::BoxError;

use self::calls::{Callers, Told};
use self::levels::{Levels, heap_bytes};
use self::upstream::Ledger;

/// Calls made before the first levels are read, so that tables and caches have their size.
const WARM_UP: usize = 20_000;
const TIME_LIMIT: Duration = Duration::from_secs(900);
/// A quarter of a byte for each call, so that a leak in even one call of a thousand shows.
const HEAP_TOLERANCE: usize = 256 << 10;

/// Those in tasks that nobody joins would otherwise go unseen.
static PANICS: AtomicUsize = AtomicUsize::new(0);

fn main() -> Result<ExitCode, BoxError> {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Relaxed);
        print(panic);
    }));
    // `cargo test --benches` runs this unoptimised, and without the argument.
    let calls = if std::env::args().any(|argument| argument == "--bench") { 1_000_000 } else { 20_000 };

    let mut targets = Targets::default();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, soak(calls, &mut targets)).await })??;
    drop(runtime);

    let [few, many] = [10_000, 100_000].map(|calls| simulate(bytes_in_flight(calls)));
    println!("heap for each call in flight: {few:.0} bytes among 10,000, {many:.0} among 100,000");
    targets.check((many / few - 1.0).abs() <= 0.01, "memory for each call is the same, to 1%");
    targets.check(PANICS.load(Relaxed) == 0, "no panic");
    Ok(targets.exit_code())
}

async fn soak(calls: usize, targets: &mut Targets) -> Result<(), BoxError> {
    let all = WARM_UP + calls;
    let ledger = Arc::new(Ledger::new(all));
    let mut servers = Vec::new();
    for is_http2 in [false, true] {
        servers.push((upstream::serve(ledger.clone(), is_http2).await?, is_http2));
    }
    let callers = Arc::new(Callers::new(&servers, all)?);

    callers.make(0..WARM_UP).await;
    let before = Levels::at_rest().await;
    let (start, attempts) = (Instant::now(), ledger.attempts.load(Relaxed));
    callers.make(WARM_UP..all).await;
    let took = start.elapsed();
    let after = Levels::at_rest().await;
    println!("{calls} calls and {} attempts in {took:.0?}", ledger.attempts.load(Relaxed) - attempts);
    println!("before: {before:?}\nafter:  {after:?}");

    let mut tally = BTreeMap::<_, usize>::new();
    for call in WARM_UP..all {
        let (is_write, told) = *callers.results[call].lock();
        *tally.entry((is_write.then(|| ledger.effects(call)), told)).or_default() += 1;
    }
    for ((effects, told), count) in &tally {
        let kind = effects.map_or_else(|| "reads".into(), |effects| format!("writes with {effects} effects"));
        println!("{count:>7} {kind}, told {told:?}");
    }

    let seen = |effects, told| tally.contains_key(&(Some(effects), told));
    let successes: usize = tally.iter().filter(|((_, told), _)| *told == Told::Success).map(|(_, count)| count).sum();
    let was_tried = successes * 10 >= calls * 9 && seen(1, Told::Failure(Outcome::Uncertain)) && seen(1, Told::Nothing);
    targets.check(was_tried, "most calls succeed, and some writes lose their reply or their caller");
    targets.check(tally.keys().all(|(effects, _)| *effects <= Some(1)), "no second effect");
    let is_misreported = seen(0, Told::Success) || seen(1, Told::Failure(Outcome::NotProcessed));
    targets.check(!is_misreported, "every success was applied, and nothing called not processed was");
    targets.check(after.heap_bytes <= before.heap_bytes + HEAP_TOLERANCE, "memory returns to its level");
    targets.check(after.descriptors == before.descriptors, "sockets return to their level");
    targets.check(after.tasks == before.tasks, "tasks return to their level");
    Ok(())
}

/// The heap that each of this many calls holds while it waits for its answer.
async fn bytes_in_flight(calls: usize) -> f64 {
    let silent = tower::service_fn(|_: Request<Body>| std::future::pending::<Result<Response<Body>, Infallible>>());
    let builder = Client::builder().attempts(3).fallback(FallbackLayer::new(silent));
    let client = builder.hedge(HedgeLayer::after(Duration::from_secs(1))).build(silent).expect("valid settings");

    let mut in_flight = Vec::with_capacity(calls);
    let before = heap_bytes();
    for _ in 0..calls {
        let mut call = tower::Service::call(
            &mut client.clone(),
            Request::get("http://upstream.test/").body(Body::empty()).expect("a valid request"),
        );
        assert!((&mut call).now_or_never().is_none());
        in_flight.push(call);
    }
    (heap_bytes() - before) as f64 / calls as f64
}
