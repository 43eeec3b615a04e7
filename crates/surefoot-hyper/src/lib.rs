//! A Surefoot transport over a pool of hyper's HTTP/1 and HTTP/2 connections.
//!
//! The layers may send a write again only on proof that it was not processed, and only the
//! transport can supply that proof. This one gives it for a failed dial (DNS, refusal, timeout,
//! TLS), a request that hyper handed back unstarted and an HTTP/2 refusal. Every other failure
//! counts as possibly processed, however harmless it looks.
//!
//! ```no_run
//! use http::Request;
//! use surefoot::{Body, RetryPolicyLayer};
//! use tower::{Layer, ServiceExt};
//!
//! # async fn run() -> Result<(), tower::BoxError> {
//! let client = RetryPolicyLayer::default().layer(surefoot_hyper::transport());
//! let request = Request::get("http://localhost:3000/items").body(Body::empty())?;
//! let response = client.oneshot(request).await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! - `rustls`: HTTPS, with the ring provider and Mozilla's root certificates.
//! - `serde`: `Deserialize` for [`Timeouts`].

mod builder;
mod classify;
mod connection;
mod connector;
mod dialer;
mod download;
mod executor;
mod future;
mod origin;
mod pool;
mod prefetch;
mod prepare;
mod service;
mod timeouts;
#[cfg(feature = "rustls")]
mod tls;
mod upload;
mod watchdog;

/// The parts of this transport that serve any client library built on hyper.
///
/// [`prepare`](adapter::prepare) the request, send its body as an [`Upload`](adapter::Upload), and
/// on failure ask its [`Progress`](adapter::Progress) for the body's own error before classifying.
pub mod adapter {
    pub use crate::classify::{classify, classify_connection};
    pub use crate::prefetch::{Prefetched, prefetch};
    pub use crate::prepare::{Invalid, prepare};
    pub use crate::upload::{BodyFailed, Progress, Upload};
}

pub use builder::Builder;
pub use connection::SendError;
pub use executor::Executor;
pub use future::ResponseFuture;
/// The version of rustls that [`Builder::tls`] takes its configuration from.
#[cfg(feature = "rustls")]
pub use rustls;
pub use service::{Transport, transport};
pub use timeouts::Timeouts;
