//! The server's half of an idempotency key.
//!
//! [`DedupeLayer`] runs a handler once for each `Idempotency-Key` and gives every repeat the first
//! response. That holds when duplicates race, when the client leaves in mid-handler and, with a
//! shared store, when a replica crashes.
//!
//! ```
//! use std::time::Duration;
//!
//! use axum::{Router, routing::post};
//! use surefoot_dedupe::DedupeLayer;
//!
//! /// Put in the request's extensions by the application's authentication.
//! #[derive(Clone)]
//! struct Tenant(String);
//!
//! let dedupe = DedupeLayer::builder(Duration::from_secs(24 * 3600), |request| {
//!     Some(request.extensions.get::<Tenant>()?.0.clone())
//! })
//! .build()?;
//! let app: Router = Router::new()
//!     .route("/orders", post(async || "created"))
//!     .layer(dedupe);
//! # Ok::<(), surefoot::ConfigError>(())
//! ```
//!
//! The default [`MemoryStore`] protects one process until it exits. Replicas, and keys that must
//! survive a restart, need a shared [`Store`](store::Store).
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | Requests are compared by their whole path, also below `Router::nest` |
//! | `postgres` | `PostgresStore`, and a `Transaction` that commits effect and record together |
//! | `redis` | `RedisStore` |

mod admit;
mod body;
mod builder;
mod digest;
mod exchange;
mod handler;
mod key;
mod layer;
mod lease;
mod outcome;
mod problem;
mod provider;
mod resolve;
mod service;
pub mod store;
#[cfg(feature = "postgres")]
mod transaction;

pub use body::Body;
pub use builder::DedupeBuilder;
pub use handler::ReleaseKey;
pub use key::IdempotencyKey;
pub use layer::DedupeLayer;
pub use provider::provider;
pub use resolve::Resolution;
pub use service::Dedupe;
pub use store::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use store::postgres::PostgresStore;
#[cfg(feature = "redis")]
pub use store::redis::RedisStore;
#[cfg(feature = "postgres")]
pub use transaction::Transaction;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
