use std::env;
use std::time::Duration;

use surefoot_bench::{Subject, Timings, race, runtime};
use tokio::runtime::Runtime;

/// Named subjects that do one job. The first is the bare service.
pub type Case = Vec<(&'static str, Subject)>;

/// Whether the command line asks for the case of this name.
pub fn is_selected(name: &str) -> bool {
    env::args().skip(1).find(|argument| !argument.starts_with("--")).is_none_or(|filter| name.contains(&filter))
}

/// Runs cases on one thread.
#[derive(Debug)]
pub struct Cases {
    runtime: Runtime,
    turn: Duration,
}

impl Cases {
    /// In each round, the slowest subject of a case gets about `turn`.
    pub fn new(turn: Duration) -> Self {
        Self { runtime: runtime(1), turn }
    }

    /// Builds a case and races it, unless it is filtered out or being profiled. Returns its
    /// subjects' names and their timings.
    pub fn run(&self, name: &str, case: impl Future<Output = Case>) -> Option<(Vec<&'static str>, Timings)> {
        if !is_selected(name) {
            return None;
        }
        let (names, subjects): (Vec<_>, Vec<_>) = self.runtime.block_on(case).into_iter().unzip();
        let calls = env::var("CALLS").ok().map(|calls| calls.parse().expect("CALLS must be a number"));
        if let Ok(only) = env::var("ONLY") {
            let index = names.iter().position(|name| *name == only);
            let subject = &subjects[index.unwrap_or_else(|| panic!("ONLY must be one of {names:?}"))];
            eprintln!("{name}, {only}: {:.0} ns", subject.run(&self.runtime, calls.unwrap_or(200)));
            return None;
        }
        let calls = calls.unwrap_or_else(|| self.calls_in_a_turn(&subjects));
        Some((names, race(&self.runtime, calls, &subjects)))
    }

    fn calls_in_a_turn(&self, subjects: &[Subject]) -> usize {
        // The best of a few, since the first opens connections and any may be interrupted.
        let nanos = |subject: &Subject| (0..5).map(|_| subject.run(&self.runtime, 4)).fold(f64::MAX, f64::min);
        let slowest = subjects.iter().map(nanos).fold(0.0, f64::max);
        (self.turn.as_nanos() as f64 / (64.0 * slowest)).ceil() as usize
    }
}
