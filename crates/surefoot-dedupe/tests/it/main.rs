//! Tests that need a server are ignored by `cargo test`; `.ci/stores` starts the servers and runs
//! them.

mod clients;
mod contract;
mod format;
mod interruptions;
mod limits;
#[cfg(feature = "postgres")]
mod postgres;
mod protocol;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod remote;
mod support;
#[cfg(feature = "postgres")]
mod transactions;
