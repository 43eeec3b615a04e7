//! What the `breadth` and `loopback` benchmarks share.
//!
//! Both print Markdown tables, and run only the cases whose names contain their argument:
//! `cargo bench -p breadth-bench --bench breadth -- headers`. To profile one subject of those cases,
//! set `ONLY` to its name and `CALLS` to the calls for each of the 64 tasks.

mod body;
mod case;
mod server;

use surefoot::{Client, ClientBuilder, DeadlineLayer};
use surefoot_bench::{ATTEMPT_TIMEOUT, DEADLINE};

pub use self::body::{drain, frames};
pub use self::case::{Case, Cases, is_selected};
pub use self::server::{GIBIBYTE, Protocol, gibibyte, hyper_client, serve, serve_http};

/// A [`Client`] with the limits of every other stack here.
pub fn policy() -> ClientBuilder {
    let deadline = DeadlineLayer::new(DEADLINE).attempt_timeout(ATTEMPT_TIMEOUT).expect("the timeout is valid");
    Client::builder().deadline(deadline).attempts(3)
}
