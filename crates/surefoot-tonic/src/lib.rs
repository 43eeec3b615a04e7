//! Runs any generated tonic client over Surefoot's layers.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use surefoot_hosts::{InventoryClient, Item};
//! use surefoot::{Client, Requests, RetryPolicyLayer, Safety};
//! use surefoot_tonic::Channel;
//! use tonic::transport::Endpoint;
//!
//! # async fn run() -> Result<(), tower::BoxError> {
//! let reads = RetryPolicyLayer::default().declare(Safety::Read, Requests::path("/shop.Inventory/Check"));
//! let policy = Client::builder().deadline(Duration::from_secs(2)).retry(reads);
//! let channel = Endpoint::from_static("http://localhost:50051").connect_lazy();
//!
//! let mut inventory = InventoryClient::new(Channel::new(policy, channel)?);
//! let stock = inventory.check(Item::new("tea", 0)).await?;
//! # Ok(()) }
//! ```
//!
//! Every gRPC call is a write until it is declared otherwise. A [`Channel`] is the top of a stack
//! and a [`Transport`] its bottom; [`report`] reads what happened from a failed call's `Status`.
//!
//! A tonic *server* needs nothing from this crate but [`status`]: give `Server::layer` an
//! [`InboundLayer`](surefoot::InboundLayer) and a [`DeadlineLayer`](surefoot::DeadlineLayer).
//!
//! # Features
//!
//! - `pool`: `health_probe`, for the active checks of a `surefoot_pool::Pool` over channels.

mod channel;
mod classify;
mod future;
#[cfg(feature = "pool")]
mod health;
mod status;
mod transport;
mod watch;

pub use self::channel::{Channel, ChannelFuture};
pub use self::future::TransportFuture;
#[cfg(feature = "pool")]
pub use self::health::health_probe;
pub use self::status::{http_status, report, status};
pub use self::transport::Transport;
