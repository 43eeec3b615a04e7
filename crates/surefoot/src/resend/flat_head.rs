//! A request's method, target and headers, copied into one buffer.
//!
//! Cloning them counts a reference for every value, which each call would pay for twice. Copying
//! the bytes is cheaper, and moves the expense to the rare retry.

use bytes::Bytes;
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, HeaderValue, Method, Request, Uri};

/// Fields that each end in a line break, which none can hold: the method, scheme, authority and
/// path, and then each header's name and value.
pub(super) struct FlatHead(Vec<u8>);

const TYPICAL_HEADER: usize = 40;
const END: u8 = b'\n';
const END_OF_SENSITIVE: u8 = b'\r';

impl FlatHead {
    pub(super) fn copy(Parts { method, uri, headers, .. }: &Parts) -> Self {
        let target = [
            method.as_str(),
            uri.scheme_str().unwrap_or_default(),
            uri.authority().map_or("", Authority::as_str),
            uri.path_and_query().map_or("", PathAndQuery::as_str),
        ];
        let length: usize = target.iter().map(|field| field.len() + 1).sum();
        let mut bytes = Vec::with_capacity(length + headers.len() * TYPICAL_HEADER);
        let mut push = |field: &[u8], end: u8| {
            bytes.extend_from_slice(field);
            bytes.push(end);
        };
        target.iter().for_each(|field| push(field.as_bytes(), END));
        for (name, value) in headers {
            push(name.as_str().as_bytes(), END);
            push(value.as_bytes(), if value.is_sensitive() { END_OF_SENSITIVE } else { END });
        }
        Self(bytes)
    }

    pub(super) fn restore<B>(&self, request: &mut Request<B>) -> Option<()> {
        // One copy, which all the values share.
        let shared = Bytes::copy_from_slice(&self.0);
        let ended = shared.split_inclusive(|&byte| byte == END || byte == END_OF_SENSITIVE);
        let mut fields = ended.filter_map(<[u8]>::split_last).map(|(&end, field)| (field, end == END_OF_SENSITIVE));

        *request.method_mut() = Method::from_bytes(fields.next()?.0).ok()?;
        let mut part = || fields.next().map(|(part, _)| part).filter(|part| !part.is_empty());
        let mut uri = http::uri::Parts::default();
        uri.scheme = part().map(Scheme::try_from).transpose().ok()?;
        uri.authority = part().map(|part| Authority::from_maybe_shared(shared.slice_ref(part))).transpose().ok()?;
        uri.path_and_query =
            part().map(|part| PathAndQuery::from_maybe_shared(shared.slice_ref(part))).transpose().ok()?;
        *request.uri_mut() = Uri::from_parts(uri).ok()?;

        // Only a guess, so a failure is no loss.
        let _ = request.headers_mut().try_reserve((shared.len() / TYPICAL_HEADER).min(64));
        while let Some(((name, _), (value, is_sensitive))) = fields.next().zip(fields.next()) {
            let mut value = HeaderValue::from_maybe_shared(shared.slice_ref(value)).ok()?;
            value.set_sensitive(is_sensitive);
            request.headers_mut().try_append(HeaderName::from_lowercase(name).ok()?, value).ok()?;
        }
        Some(())
    }
}
