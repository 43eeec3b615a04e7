//! Scripts do what they say, as mocks and on sockets.

mod mock;
#[cfg(feature = "socket")]
mod socket;
