//! For those who write a transport or a pool: the service at the bottom of a stack.
//!
//! A plain Tower service works without any of this. Its errors count as possibly sent, unless it
//! marks them with [`Error::not_processed`](crate::Error::not_processed).

mod dispatch;
mod signals;

pub use self::dispatch::Dispatch;
pub use self::signals::Signals;

/// The time that a request's `grpc-timeout` header states, if it is well formed.
#[must_use]
pub fn grpc_timeout(headers: &http::HeaderMap) -> Option<std::time::Duration> {
    headers.get(&crate::grpc::TIMEOUT).and_then(crate::grpc::parse_timeout)
}
