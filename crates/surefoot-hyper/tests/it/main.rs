//! The transport against real servers on loopback.

mod bodies;
mod doubt;
mod forwarding;
mod pool;
mod proof;
mod raw_http2;
mod release;
mod stress;
mod support;
mod table;
mod timeouts;
mod tls;
mod wire;
