//! The five layers beside tower's Timeout + Retry + Timeout, for a pending GET with 8 headers.
//!
//! To profile one subject, set `ONLY` to its name and `CALLS` to the calls for each of the 64 tasks.

use std::process::Command;

use surefoot_bench::{Subject, Upstream, five_layers, race, request, runtime, tower_stack};

const NAMES: [&str; 3] = ["bare", "tower", "five-layers"];

fn main() {
    let get = || request(8, 0);
    let subjects = [
        Subject::new(Upstream, get),
        Subject::new(tower_stack(Upstream), get),
        Subject::new(five_layers(Upstream), get),
    ];
    let calls = std::env::var("CALLS").map_or(200, |calls| calls.parse().expect("CALLS must be a number"));
    if let Ok(only) = std::env::var("ONLY") {
        let index = NAMES.iter().position(|name| *name == only).expect("ONLY must be bare, tower or five-layers");
        return println!("{only}: {:.0} ns", subjects[index].run(&runtime(1), calls));
    }

    for (threads, label) in [(1, "five-layers/tower"), (2, "on two threads, five layers to tower")] {
        let timings = race(&runtime(threads), calls, &subjects);
        let (bare, tower, ours) = (timings.median(|times| times[0]), timings.overhead(1), timings.overhead(2));
        println!("{label}: {:.2}", timings.ratio(2, 1));
        println!("  the bare service takes {bare:.0} ns; tower adds {tower:.0} ns, the five layers {ours:.0} ns");
    }
    assert!(Command::new(env!("CARGO_BIN_EXE_footprint")).status().expect("cannot run footprint").success());
}
