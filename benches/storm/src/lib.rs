//! What the benchmarks share: seeded arrivals on a paused clock, and targets that set the exit code.

use std::process::ExitCode;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Runs `simulation` on a clock that moves only when every task waits, so that its figures do not
/// depend on the machine.
pub fn simulate<T>(simulation: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O").block_on(simulation)
}

/// A draw from the exponential distribution with this many events a second.
pub fn exponential(random: &mut fastrand::Rng, rate: f64) -> Duration {
    Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate)
}

/// Poisson arrivals through `stages` of (seconds, calls a second). They are the same in every run.
#[must_use]
pub fn arrivals(stages: &[(u64, f64)]) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut moments, mut start) = (Vec::new(), Duration::ZERO);
    for &(seconds, rate) in stages {
        let end = start + Duration::from_secs(seconds);
        let times = std::iter::successors(Some(start), |&last| Some(last + exponential(&mut random, rate)));
        moments.extend(times.skip(1).take_while(|&moment| moment < end));
        start = end;
    }
    moments
}

/// Starts a call at each arrival, however many are still running, and returns their results in order.
pub async fn offer<F>(arrivals: &[Duration], mut call: impl FnMut(usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let start = Instant::now();
    let mut calls = Vec::with_capacity(arrivals.len());
    for (index, &arrival) in arrivals.iter().enumerate() {
        sleep_until(start + arrival).await;
        calls.push(tokio::spawn(call(index)));
    }
    let mut results = Vec::with_capacity(calls.len());
    for call in calls {
        results.push(call.await.expect("no call panics"));
    }
    results
}

/// The targets that a benchmark has checked.
#[derive(Debug, Default)]
pub struct Targets {
    missed: usize,
}

impl Targets {
    /// Prints whether `target` is met.
    pub fn check(&mut self, is_met: bool, target: &str) {
        println!("{}: {target}", if is_met { "met" } else { "MISSED" });
        self.missed += usize::from(!is_met);
    }

    /// A failure if any was missed.
    #[must_use]
    pub fn exit_code(self) -> ExitCode {
        if self.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
