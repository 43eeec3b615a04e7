//! The retry budget, hedging, metrics and spans, as a user of the crates sees them.

mod budget;
mod hedge;
mod metrics;
mod sockets;
mod spans;
mod support;
