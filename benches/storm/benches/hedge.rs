//! What hedging does for the tail, and what it costs. Prints the table in docs/under-load.md.

use std::convert::Infallible;
use std::f64::consts::TAU;
use std::fmt::Debug;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use http::Response;
use http_body_util::Empty;
use storm_bench::{Targets, arrivals, offer, simulate};
use surefoot::{Body, HedgeLayer};
use tokio::time::{Instant, sleep};
use tower::hedge::{Hedge, Policy};
use tower::{Layer, Service, ServiceExt, service_fn};

type Request = http::Request<Empty<bytes::Bytes>>;

const MEDIAN: Duration = Duration::from_millis(20);
const RATE: f64 = 1_000.0;
/// Calls that let a tracked percentile settle, and are not counted. tower needs one period of them.
const WARM_UP: usize = 20_000;
const TOWER_PERIOD: Duration = Duration::from_secs(10);

/// How long a call's two attempts would take. It is drawn beforehand, so every client meets the same.
struct Work {
    latencies: [Duration; 2],
    attempts: AtomicUsize,
}

/// Log-normal latencies, of which 1% stall for 100 medians.
#[derive(Clone, Copy)]
struct Load {
    seconds: u64,
    sigma: f64,
    /// How many times slower everything is after the warm-up.
    slowdown: f64,
}

struct Measured {
    /// Sorted.
    latencies: Vec<Duration>,
    extra: f64,
}

async fn serve<B>(request: http::Request<B>) -> Result<Response<Body>, Infallible> {
    let work: &Arc<Work> = request.extensions().get().expect("every request carries its work");
    let latency = work.latencies[work.attempts.fetch_add(1, Relaxed)];
    sleep(latency).await;
    Ok(Response::new(Body::empty()))
}

impl Load {
    fn latency(self, random: &mut fastrand::Rng, call: usize) -> Duration {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
        let medians = if random.f64() < 0.01 { 100.0 } else { (self.sigma * normal).exp() };
        MEDIAN.mul_f64(medians * if call < WARM_UP { 1.0 } else { self.slowdown })
    }

    fn measure<S>(self, client: impl FnOnce() -> S) -> Measured
    where
        S: Service<Request, Error: Debug, Future: Send + 'static>,
    {
        let mut random = fastrand::Rng::with_seed(4);
        let calls = simulate(async {
            let mut client = client();
            offer(&arrivals(&[(self.seconds, RATE)]), |index| {
                let latencies = [(); 2].map(|()| self.latency(&mut random, index));
                let work = Arc::new(Work { latencies, attempts: 0.into() });
                let mut request = Request::default();
                request.extensions_mut().insert(work.clone());
                let ready = client.ready().now_or_never().and_then(Result::ok).expect("always ready");
                let (start, call) = (Instant::now(), ready.call(request));
                async move {
                    call.await.expect("every attempt succeeds");
                    (start.elapsed(), work.attempts.load(Relaxed))
                }
            })
            .await
        });
        let (mut latencies, attempts): (Vec<_>, Vec<_>) = calls.into_iter().skip(WARM_UP).unzip();
        latencies.sort_unstable();
        Measured { extra: attempts.iter().sum::<usize>() as f64 / attempts.len() as f64 - 1.0, latencies }
    }

    /// Prints a row for each client, and returns (fall of p99.9, extra requests) of Surefoot's
    /// default, its tuned percentile and its fixed delay.
    fn compare(self, title: &str, fixed: Duration) -> [(f64, f64); 3] {
        println!("\n{title}\n\n| | p50 | p99 | p99.9 | p99.9 falls | extra requests |\n|---|--:|--:|--:|--:|--:|");
        let plain = self.measure(|| service_fn(serve));
        let row = |name: &str, measured: &Measured| {
            let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| measured.millis(quantile));
            let fall = plain.millis(0.999) / p999;
            println!("| {name} | {p50} ms | {p99} ms | {p999} ms | {fall:.1}x | {:.2}% |", 100.0 * measured.extra);
            (fall, measured.extra)
        };
        let tower = |quantile| self.measure(|| Hedge::new(service_fn(serve), Always, 128, quantile, TOWER_PERIOD));
        let ours = |layer: HedgeLayer| self.measure(|| layer.layer(service_fn(serve)));

        row("no hedging", &plain);
        row("tower, p95", &tower(0.95));
        row("tower, p98.5", &tower(0.985));
        row("tower, p99", &tower(0.99));
        [
            row("Surefoot, default (p95)", &ours(HedgeLayer::default())),
            row("Surefoot, p98.5", &ours(HedgeLayer::at_percentile(98.5).expect("in range"))),
            row(&format!("Surefoot, after {fixed:?}"), &ours(HedgeLayer::after(fixed))),
        ]
    }
}

impl Measured {
    fn millis(&self, quantile: f64) -> f64 {
        self.latencies[(self.latencies.len() as f64 * quantile) as usize].as_millis() as f64
    }
}

#[derive(Clone)]
struct Always;

impl Policy<Request> for Always {
    fn clone_request(&self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }

    fn can_retry(&self, _: &Request) -> bool {
        true
    }
}

fn main() -> ExitCode {
    let steady = Load { seconds: 220, sigma: 0.25, slowdown: 1.0 };
    let [_, tracked, fixed] = steady.compare("1% of attempts stall", 2 * MEDIAN);
    Load { sigma: 0.5, ..steady }.compare("The same, with the other latencies spread twice as wide", 4 * MEDIAN);
    let slow = Load { seconds: 30, slowdown: 10.0, ..steady };
    let [default_slow, tracked_slow, fixed_slow] = slow.compare("Everything is ten times slower for 10 s", 2 * MEDIAN);

    println!();
    let mut targets = Targets::default();
    for ((fall, extra), delay) in [(tracked, "a tracked"), (fixed, "a fixed")] {
        targets
            .check(fall >= 25.0 && extra <= 0.02, &format!("with {delay} delay, p99.9 falls 25x for at most 2% extra"));
    }
    targets.check(fixed_slow.1 <= 0.005, "a fixed delay stops hedging when everything is slow");
    targets.check(default_slow.1 <= 0.06 && tracked_slow.1 <= 0.025, "a tracked delay then adds no more than usual");
    targets.exit_code()
}
