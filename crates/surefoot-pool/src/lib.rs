//! One Tower service over several nodes, with failover, health checks and circuit breaking.
//!
//! A [`Pool`] goes at the bottom of a Surefoot stack and picks one node for each attempt. The layers
//! above decide whether there is another attempt, and the pool then sends it to another node.
//!
//! ```
//! use surefoot::Client;
//! use surefoot_pool::{ActiveChecks, Node, PassiveChecks, Pool, Probe};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let transport = axum::Router::new();
//! let pool = Pool::builder()
//!     .active(ActiveChecks::new(Probe::http("/health")))
//!     .passive(PassiveChecks::default())
//!     .build([
//!         Node::uri("http://orders-1.internal:8080", transport.clone())?.weight(2),
//!         Node::uri("http://orders-2.internal:8080", transport)?,
//!     ])?;
//! let orders = Client::builder().build(pool)?;
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! None is on by default.
//!
//! - `metrics`: the gauge `surefoot_node_healthy`, with a `node` label: 1, 0, or NaN once it has left.
//! - `serde`: [`ActiveChecks`], [`PassiveChecks`] and [`Balance`] from a file.

mod acquire;
mod attempt;
mod builder;
mod discover;
mod health;
mod hop_by_hop;
mod member;
mod node;
mod pool;
mod roster;
mod task;

pub use self::builder::PoolBuilder;
pub use self::health::{ActiveChecks, Health, PassiveChecks, Probe, Verdict};
pub use self::hop_by_hop::{HopByHop, HopByHopFuture, HopByHopLayer};
pub use self::node::Node;
pub use self::pool::{Pool, PoolFuture};
pub use self::roster::Balance;

/// Returns a `ConfigError` with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(surefoot::ConfigError::new(format!($($message)+)));
        }
    };
}
use require;
