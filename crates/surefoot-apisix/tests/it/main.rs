//! Configurations, and what the gateway that they describe does on real sockets.

mod checks;
mod errors;
mod formats;
mod forwarding;
mod retries;
mod routing;
mod support;
mod tls;
