//! The pool, through its public API.

mod active;
mod balance;
mod capacity;
mod discovery;
mod failover;
mod hop_by_hop;
mod passive;
mod settings;
mod shares;
mod sockets;
mod support;
mod telemetry;
