use std::fmt;

use http::{Response, StatusCode};

use crate::{Error, ErrorKind, grpc};

/// How far an attempt got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// Waiting in this process: for readiness, a node or a cool-down.
    Queue,
    /// DNS, the dial or the TLS handshake.
    Connect,
    /// Offered to the peer, which declined it unread (HTTP/2 `REFUSED_STREAM` or `GOAWAY`).
    Admission,
    /// Sending the request.
    Send,
    /// Waiting for the response.
    Read,
    /// Reading a body.
    Body,
    /// Handed to a service that does not say how far it got.
    Unknown,
}

impl Phase {
    /// Whether a failure in this phase proves that the upstream did not process the request.
    #[must_use]
    pub fn is_unprocessed(self) -> bool {
        matches!(self, Self::Queue | Self::Connect | Self::Admission)
    }
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// A response arrived.
    Status(StatusCode),
    /// A gRPC failure arrived in the response's headers, with this code.
    Grpc(u8),
    /// No response arrived.
    Failed {
        /// What went wrong.
        kind: ErrorKind,
        /// How far the attempt had got.
        phase: Phase,
    },
}

impl Ending {
    /// How the attempt that gave this result ended.
    pub fn of<B>(result: &Result<Response<B>, Error>) -> Self {
        result.as_ref().map_or_else(Error::ending, Self::of_response)
    }

    pub(crate) fn of_response<B>(response: &Response<B>) -> Self {
        match response.status() {
            StatusCode::OK => grpc::failure(response.headers()).map_or(Self::Status(StatusCode::OK), Self::Grpc),
            status => Self::Status(status),
        }
    }

    /// The response's status. A gRPC code gives the HTTP status that means the same, so that one
    /// decision table serves both protocols.
    #[must_use]
    pub fn status(self) -> Option<StatusCode> {
        match self {
            Self::Status(status) => Some(status),
            Self::Grpc(code) => Some(grpc::equivalent_status(code)),
            Self::Failed { .. } => None,
        }
    }

    /// Whether a response arrived with a status below 400.
    #[must_use]
    #[inline]
    pub fn is_success(self) -> bool {
        matches!(self, Self::Status(status) if status.as_u16() < 400)
    }

    /// Whether the upstream failed to serve the request: an error or a 5xx.
    pub(crate) fn is_outage(self) -> bool {
        self.status().is_none_or(|status| status.is_server_error())
    }

    /// An error, a 5xx or a 429. Any other 4xx is an upstream at work.
    #[inline]
    pub(crate) fn is_failure(self) -> bool {
        self.is_outage() || self.is_throttling()
    }

    /// Whether this is a status whose wait hint `RetryAfterLayer` acts on.
    pub(crate) fn is_throttling(self) -> bool {
        matches!(self.status(), Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE))
    }

    pub(crate) fn kind(self) -> Option<ErrorKind> {
        match self {
            Self::Failed { kind, .. } => Some(kind),
            _ => None,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "{status}"),
            Self::Grpc(code) => write!(f, "gRPC status {code}"),
            Self::Failed { kind, phase } => {
                f.write_str(kind.describe())?;
                f.write_str(match phase {
                    _ if *kind == ErrorKind::InvalidRequest => "",
                    Phase::Queue => " before sending",
                    Phase::Connect => " while connecting",
                    Phase::Admission => " when the peer declined the request",
                    Phase::Send => " while sending",
                    Phase::Read => " while waiting for the response",
                    Phase::Body => " while reading the body",
                    Phase::Unknown => "",
                })
            }
        }
    }
}
