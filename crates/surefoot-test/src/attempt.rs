use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Uri, Version, request::Parts};
use tokio::time::Instant;

/// What the upstream saw of one attempt. See [`Script::history`](crate::Script::history).
///
/// A dial that failed on a socket carried no request, so only its times are meaningful.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// When the attempt arrived, on tokio's clock.
    pub at: Instant,
    /// How long after the first attempt this one arrived.
    pub offset: Duration,
    /// The request's method.
    pub method: Method,
    /// The request's URI. Over HTTP/1 it has only a path and a query.
    pub uri: Uri,
    /// The request's HTTP version.
    pub version: Version,
    /// The request's headers.
    pub headers: HeaderMap,
    /// The request's extensions. The client's own do not cross a socket.
    pub extensions: Extensions,
    /// As much of the body as the upstream has read.
    pub body: Bytes,
    /// The request's trailers, if any arrived.
    pub trailers: Option<HeaderMap>,
    /// Whether the upstream read the body to a clean end.
    pub complete: bool,
    /// Whether the attempt had its effect.
    pub applied: bool,
}

impl Attempt {
    pub(crate) fn new(head: &Parts, first: Option<&Self>) -> Self {
        let at = Instant::now();
        Self {
            at,
            offset: first.map_or(Duration::ZERO, |first| at - first.at),
            method: head.method.clone(),
            uri: head.uri.clone(),
            version: head.version,
            headers: head.headers.clone(),
            extensions: head.extensions.clone(),
            body: Bytes::new(),
            trailers: None,
            complete: false,
            applied: false,
        }
    }

    pub(crate) fn append(&mut self, data: &[u8]) {
        // Takes the buffer over without a copy unless a snapshot of the history shares it.
        let mut body = Vec::from(std::mem::take(&mut self.body));
        body.extend_from_slice(data);
        self.body = body.into();
    }
}
