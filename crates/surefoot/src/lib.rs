//! Tower layers that send a request again only when that is safe and useful.
//!
//! They hide brief failures without charging a card twice, outliving the caller, retrying early or
//! feeding an outage, and they say so when an outcome is uncertain.
//!
//! ```
//! use std::time::Duration;
//! use surefoot::{AttemptBudgetLayer, DeadlineLayer, FallbackLayer, RetryAfterLayer, RetryPolicyLayer};
//!
//! # let (transport, cache) = (axum::Router::new(), axum::Router::new());
//! let catalogue = tower::ServiceBuilder::new()
//!     .layer(DeadlineLayer::new(Duration::from_secs(2)))
//!     .layer(AttemptBudgetLayer::new(3)?)
//!     .layer(FallbackLayer::new(cache).reads_only().reserve(Duration::from_millis(100))?)
//!     .layer(RetryPolicyLayer::default())
//!     .layer(RetryAfterLayer::default())
//!     .service(transport);
//! # Ok::<(), surefoot::ConfigError>(())
//! ```
//!
//! [`Client`] is the same stack behind one nameable type, and [`InboundLayer`] fits it to a server.
//! [`IdempotencyKeyLayer`], [`Operation`] and [`ReconcileLayer`] recover writes whose reply was lost,
//! and [`HedgeLayer`] cuts tail latency. Every response has a [`Report`], and so has the one [`Error`].
//!
//! # Promises
//!
//! They hold for each layer alone, in any order, stacked twice, and with other layers in between.
//!
//! 1. **No second effect.** A write is repeated only on proof that it was not processed, if you
//!    declared it safe or accepted the risk, or under a key that the upstream still retains.
//! 2. **No late work.** No attempt or wait begins that cannot finish within the deadline.
//! 3. **No early retry.** A server's wait is taken in full, or the call ends at once.
//! 4. **Attempts add, never multiply.** All layers draw on one cap and one budget.
//! 5. **Doubt is reported, and sticks.** A timeout followed by a refusal is still uncertain.
//! 6. **Each attempt is the same request.** A body that is cut off ends in an error.
//! 7. **Every decision has a [`Reason`].**
//!
//! # Features
//!
//! None is on by default.
//!
//! - `axum`: [`Error`] as a response, and [`Deadline`] as an extractor.
//! - `metrics`: counters and histograms through the `metrics` facade.
//! - `serde`: `Settings` from a file, and storing an [`Operation`].

mod attempt_budget;
mod body;
mod call;
mod cast;
mod client;
mod config_error;
mod deadline;
mod error;
mod events;
mod fallback;
mod grpc;
mod hedge;
mod http_service;
mod inbound;
mod jitter;
mod keys;
mod nanos;
mod origin;
mod reconcile;
mod report;
mod resend;
mod retry_after;
mod retry_policy;
mod run;
mod safety;
mod spares;
pub mod transport;

pub use self::attempt_budget::{AttemptBudgetLayer, RetryBudget};
pub use self::body::Body;
#[cfg(feature = "serde")]
pub use self::client::Settings;
pub use self::client::{Client, ClientBuilder};
pub use self::config_error::ConfigError;
pub use self::deadline::{Deadline, DeadlineLayer, detach, inherit};
pub use self::error::{Error, ErrorKind};
pub use self::fallback::{DEGRADED, FallbackLayer};
pub use self::hedge::HedgeLayer;
pub use self::http_service::{HttpBody, HttpService};
pub use self::inbound::InboundLayer;
pub use self::keys::{
    Fingerprint, IdempotencyKeyLayer, Operation, OperationError, Provider, Recovery, Retention, Sign,
};
pub use self::origin::OriginLayer;
pub use self::reconcile::{Finding, ReconcileLayer};
pub use self::report::{Attempt, Decision, Ending, Outcome, Phase, Reason, Report};
pub use self::retry_after::RetryAfterLayer;
pub use self::retry_policy::{Facts, Requests, RetryPolicyLayer};
pub use self::safety::Safety;

/// The services that the layers make, and their futures. They rarely need naming.
pub mod service {
    pub use crate::inbound::{Inbound, InboundFuture};
    pub use crate::origin::Origin;
    pub use crate::run::{Limit, Resend, ResponseFuture};
}
