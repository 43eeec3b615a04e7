use std::hint::black_box;
use std::time::Instant;

use futures_util::future::{BoxFuture, join_all};
use tokio::runtime::{Builder, Runtime};
use tower::{Service, ServiceExt};

const TASKS: usize = 64;
const ROUNDS: usize = 61;

/// Something to time: it gives one task's share of calls.
pub struct Subject(Box<dyn Fn(usize) -> BoxFuture<'static, ()>>);

impl Subject {
    /// Each task calls its own clone of `service`, with requests from its own `make_requests()`.
    pub fn new<S, R, M>(service: S, make_requests: impl Fn() -> M + 'static) -> Self
    where
        S: Service<R, Future: Send> + Clone + Send + 'static,
        M: FnMut() -> R + Send + 'static,
        R: Send,
    {
        Self(Box::new(move |calls| {
            let (mut service, mut request) = (service.clone(), make_requests());
            Box::pin(async move {
                for _ in 0..calls {
                    assert!(service.ready().await.is_ok(), "a benchmarked service was not ready");
                    assert!(black_box(service.call(request()).await).is_ok(), "a benchmarked call failed");
                }
            })
        }))
    }

    /// Makes this many calls on each of 64 tasks, and returns the nanoseconds that one took.
    pub fn run(&self, runtime: &Runtime, calls: usize) -> f64 {
        let tasks: Vec<_> = (0..TASKS).map(|_| (self.0)(calls)).collect();
        let start = Instant::now();
        for task in runtime.block_on(async { join_all(tasks.into_iter().map(tokio::spawn)).await }) {
            task.expect("a benchmark task failed");
        }
        start.elapsed().as_nanos() as f64 / (TASKS * calls) as f64
    }
}

impl std::fmt::Debug for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Subject")
    }
}

/// A runtime on this many threads.
pub fn runtime(threads: usize) -> Runtime {
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).enable_all().build().expect("cannot start a runtime")
}

/// Nanoseconds for each call, by round and then by subject. Subject 0 is the bare service.
#[derive(Debug)]
pub struct Timings(Vec<Vec<f64>>);

/// Runs the subjects in turn, 61 times over, after a round to warm up.
pub fn race(runtime: &Runtime, calls: usize, subjects: &[Subject]) -> Timings {
    let rounds = (0..=ROUNDS).map(|round| {
        let mut times = vec![0.0; subjects.len()];
        for turn in 0..subjects.len() {
            let index = (round + turn) % subjects.len();
            times[index] = subjects[index].run(runtime, calls);
        }
        times
    });
    let mut rounds: Vec<_> = rounds.collect();
    rounds.remove(0);
    Timings(rounds)
}

impl Timings {
    /// The median over the rounds of a figure made from one round's times.
    pub fn median(&self, figure: impl Fn(&[f64]) -> f64) -> f64 {
        let mut figures: Vec<f64> = self.0.iter().map(|round| figure(round)).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    }

    /// The nanoseconds that a subject adds to the bare service.
    pub fn overhead(&self, subject: usize) -> f64 {
        self.median(|times| times[subject] - times[0])
    }

    /// One subject's overhead as a multiple of another's.
    pub fn ratio(&self, subject: usize, baseline: usize) -> f64 {
        self.median(|times| (times[subject] - times[0]) / (times[baseline] - times[0]))
    }
}
