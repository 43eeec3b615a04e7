//! Scripted upstreams for testing what a client does when things go wrong.
//!
//! A [`Script`] lists what happens to each attempt. It is a Tower service that stands in for a
//! transport, works on tokio's paused clock, records every [`Attempt`] and counts the effects
//! that a real upstream would have had.
//!
//! ```
//! use http::Request;
//! use surefoot::{Body, Outcome, RetryPolicyLayer};
//! use surefoot_test::Script;
//! use tower::{Layer, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let upstream = Script::new().refuse().apply_then_reset().ok();
//! let client = RetryPolicyLayer::default().layer(upstream.clone());
//!
//! let charge = Request::post("/charges").body(Body::from("amount=5")).unwrap();
//! let error = client.oneshot(charge).await.unwrap_err();
//!
//! assert_eq!((upstream.attempts(), upstream.effects()), (2, 1));
//! assert_eq!(error.report().outcome(), Outcome::Uncertain);
//! # }
//! ```
//!
//! With the default `socket` feature, `Script::serve` and `Script::serve_http2` play the same
//! script on a loopback port, and the `drills` module puts a whole stack through six faults.

mod attempt;
#[cfg(feature = "socket")]
pub mod drills;
mod mock;
mod script;
#[cfg(feature = "socket")]
mod socket;
mod stage;
mod step;
mod turn;

pub use attempt::Attempt;
pub use script::Script;
#[cfg(feature = "socket")]
pub use socket::{Dial, DialLayer, Server};
