//! Runs the `orders` program as real processes. Tests that need a store are ignored by
//! `cargo test`; `.ci/stores` starts the stores and runs them.

mod api;
mod kills;
mod replicas;
mod server;
