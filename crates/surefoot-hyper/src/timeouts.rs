use std::time::Duration;

/// Limits on the phases of one attempt.
///
/// By default a dial may take 10 seconds, and sending and reading are bounded only by the call's
/// deadline. No limit extends that deadline or an attempt timeout: whichever comes first ends the
/// attempt, and the error names the phase. [`Duration::MAX`] turns a limit off.
///
/// With the `serde` feature this reads from `{ "connect": "500ms", "send": "2s", "read": "1m" }`,
/// where each key is optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(default, deny_unknown_fields))]
#[must_use]
pub struct Timeouts {
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub(crate) connect: Duration,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub(crate) send: Duration,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub(crate) read: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { connect: Duration::from_secs(10), send: Duration::MAX, read: Duration::MAX }
    }
}

impl Timeouts {
    /// The default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds a dial: DNS, TCP and TLS together. Expiry proves that nothing was sent.
    pub fn connect(self, connect: Duration) -> Self {
        Self { connect, ..self }
    }

    /// Bounds each wait for the upstream to take more of the request body.
    ///
    /// It does not run while the body's producer has nothing to send.
    pub fn send(self, send: Duration) -> Self {
        Self { send, ..self }
    }

    /// Bounds the wait from the end of the request to the response's head, and each wait for more
    /// of the response's body.
    ///
    /// It runs only while someone is waiting to read, and not while the request body's producer
    /// has nothing to send.
    pub fn read(self, read: Duration) -> Self {
        Self { read, ..self }
    }

    /// Whether anything needs a clock once there is a connection.
    pub(crate) fn bounds_gaps(&self) -> bool {
        self.send.min(self.read) < Duration::MAX
    }
}

/// The source of an error of kind `Timeout`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Expired {
    #[error("no connection within the connect timeout of {0:?}")]
    Connect(Duration),
    #[error("the upstream took no more of the request within the send timeout of {0:?}")]
    Send(Duration),
    #[error("the upstream sent nothing within the read timeout of {0:?}")]
    Read(Duration),
}
