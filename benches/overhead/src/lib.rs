//! Measures what middleware costs above the bare service that it wraps.
//!
//! Subjects take turns within each round, so that a noisy moment hits all of them alike, and each
//! figure is the median over the rounds.

mod harness;
mod stacks;

pub use self::harness::{Subject, Timings, race, runtime};
pub use self::stacks::{
    ATTEMPT_TIMEOUT, DEADLINE, PendingOnce, Upstream, five_layers, request, roomy_request, tower_retry, tower_stack,
    transport,
};
