//! A request's method, target and headers, copied into one buffer.
//!
//! Cloning them counts a reference for every value, which each call would pay for twice. Copying
//! the bytes is cheaper, and moves the expense to the rare retry.

use bytes::{Buf, Bytes};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, HeaderValue, Method, Request, Uri};

/// Fields that each end in a line break, which none can hold: the method, scheme, authority and
/// path, and then each header's name and value.
pub(super) struct FlatHead(Vec<u8>);

const END: u8 = b'\n';
const END_OF_SENSITIVE: u8 = b'\r';

impl FlatHead {
    pub(super) fn copy(Parts { method, uri, headers, .. }: &Parts) -> Self {
        const TYPICAL_HEADER: usize = 40;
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
        let headers = memchr::memchr2_iter(END, END_OF_SENSITIVE, &self.0).count() / 2;
        let mut rest = Bytes::copy_from_slice(&self.0);
        let mut field = || {
            let field = rest.split_to(memchr::memchr2(END, END_OF_SENSITIVE, &rest)?);
            Some((field, rest.get_u8() == END_OF_SENSITIVE))
        };

        *request.method_mut() = Method::from_bytes(&field()?.0).ok()?;
        let mut part = || field().map(|(part, _)| part).filter(|part| !part.is_empty());
        let mut uri = http::uri::Parts::default();
        uri.scheme = part().map(|scheme| Scheme::try_from(&scheme[..])).transpose().ok()?;
        uri.authority = part().map(Authority::from_maybe_shared).transpose().ok()?;
        uri.path_and_query = part().map(PathAndQuery::from_maybe_shared).transpose().ok()?;
        *request.uri_mut() = Uri::from_parts(uri).ok()?;

        request.headers_mut().try_reserve(headers).ok()?;
        while let Some(((name, _), (value, is_sensitive))) = field().zip(field()) {
            let mut value = HeaderValue::from_maybe_shared(value).ok()?;
            value.set_sensitive(is_sensitive);
            request.headers_mut().try_append(HeaderName::from_lowercase(&name).ok()?, value).ok()?;
        }
        Some(())
    }
}
