use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, Version};

use crate::body::Recording;
use crate::{Body, Reason};

/// A request as a run of layers first saw it, from which every later attempt is built.
pub(crate) struct Replay {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    version: Version,
    headers: FlatHeaders,
    extensions: Extensions,
    pub(crate) body: Recording,
}

impl Replay {
    pub(crate) fn record(head: &Parts, body: &mut Body) -> Self {
        // The ticket is made anew for each attempt, and is often the only extension.
        let tickets = usize::from(head.extensions.get::<crate::call::Ticket>().is_some());
        Self {
            method: head.method.clone(),
            uri: head.uri.clone(),
            version: head.version,
            headers: FlatHeaders::copy(&head.headers),
            extensions: if head.extensions.len() > tickets { head.extensions.clone() } else { Extensions::new() },
            body: Recording::start(body),
        }
    }

    pub(crate) fn request(&self, body: Body) -> Result<Request<Body>, Reason> {
        let mut request = Request::new(body);
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri.clone();
        *request.version_mut() = self.version;
        *request.headers_mut() = self.headers.restore().ok_or(Reason::NotRetryable)?;
        *request.extensions_mut() = self.extensions.clone();
        Ok(request)
    }
}

/// Headers copied into one buffer. That is half the cost of cloning a `HeaderMap`, which every
/// call would pay, and moves the expense to the rare retry.
///
/// Each entry is a little-endian `u64` (the value's length, the name's length, the sensitive flag),
/// then the name, then the value.
struct FlatHeaders(Vec<u8>);

impl FlatHeaders {
    fn copy(headers: &HeaderMap) -> Self {
        const TYPICAL_ENTRY: usize = 48;
        let mut bytes = Vec::with_capacity(headers.len() * TYPICAL_ENTRY);
        for (name, value) in headers {
            let name = name.as_str().as_bytes();
            let lengths = (value.len() as u64) << 17 | (name.len() as u64) << 1 | u64::from(value.is_sensitive());
            bytes.extend_from_slice(&lengths.to_le_bytes());
            bytes.extend_from_slice(name);
            bytes.extend_from_slice(value.as_bytes());
        }
        Self(bytes)
    }

    fn restore(&self) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut rest = &self.0[..];
        while let Some((lengths, entry)) = rest.split_first_chunk() {
            let lengths = u64::from_le_bytes(*lengths);
            let (name, entry) = entry.split_at_checked(usize::from((lengths >> 1) as u16))?;
            let (value, entry) = entry.split_at_checked((lengths >> 17) as usize)?;
            let mut value = HeaderValue::from_bytes(value).ok()?;
            value.set_sensitive(lengths & 1 == 1);
            headers.try_append(HeaderName::from_lowercase(name).ok()?, value).ok()?;
            rest = entry;
        }
        Some(headers)
    }
}
