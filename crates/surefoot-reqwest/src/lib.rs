//! reqwest's request builder over Surefoot's layers.
//!
//! ```no_run
//! # use std::time::Duration;
//! # async fn run() -> Result<(), tower::BoxError> {
//! let policy = surefoot::Client::builder().deadline(Duration::from_secs(2)).attempts(3);
//! let client = surefoot_reqwest::Client::new(policy, reqwest::Client::builder())?;
//!
//! let items = client.get("http://localhost:3000/items").send().await?.error_for_status()?.text().await?;
//! # Ok(()) }
//! ```
//!
//! A [`Client`] is the top of a stack and a [`Transport`] its bottom. reqwest's own retries and
//! redirects are turned off, because neither can say what was sent. Redirects are followed above
//! the layers instead, so a write that was redirected is never sent to its first target again.
//!
//! # Features
//!
//! `form`, `json`, `multipart` and `query` add the [`RequestBuilder`] methods of those names. TLS,
//! HTTP/2, streams and the rest are features of your own dependency on reqwest.

mod builder;
mod client;
mod configured;
mod last_url;
mod redirect;
mod request;
mod transport;

pub use self::builder::RequestBuilder;
pub use self::client::{Client, report};
pub use self::request::Request;
pub use self::transport::Transport;
