//! Runs [Apache APISIX](https://apisix.apache.org) Upstream and Route objects in-process.
//!
//! A [`Config`] reads them, and a [`Gateway`] is the Tower service that they describe: routing,
//! balancing, timeouts, retries and health checks, with APISIX's defaults. Whatever would change
//! behaviour and is not supported, such as a plugin or a misspelt key, is an [`Error`] that names its path.
//!
//! ```
//! use surefoot_apisix::{Config, Gateway};
//!
//! let objects = "
//! routes:
//!   - uri: /orders/*
//!     upstream:
//!       nodes: { 'orders-1.internal:8080': 1, 'orders-2.internal:8080': 1 }
//!       retries: 1
//! ";
//! let gateway = Gateway::new(&Config::from_reader(objects.as_bytes())?)?;
//! let app: axum::Router = axum::Router::new().fallback_service(gateway);
//! # Ok::<(), surefoot_apisix::Error>(())
//! ```
//!
//! Unlike APISIX, it does not send a PUT or a DELETE again once that may have been applied.

mod config;
mod error;
mod gateway;
mod schema;

pub use self::config::Config;
pub use self::error::Error;
pub use self::gateway::Gateway;
