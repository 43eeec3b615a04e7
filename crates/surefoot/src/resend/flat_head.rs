//! A request's method, target and headers, copied into one buffer.
//!
//! Cloning them counts a reference for every value, which each call would pay for twice. Copying
//! the bytes is cheaper, and moves the expense to the rare retry.

use bytes::Bytes;
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, HeaderValue, Method, Request, Uri};

use super::short_copy::short_copy;
use crate::spares::Spares;

/// Fields that each end in a line break, which none can hold: the method, scheme, authority and
/// path, and then each header's name and value.
pub(super) struct FlatHead {
    /// Past `length` it holds what an earlier request left.
    buffer: Box<[u8]>,
    length: usize,
}

thread_local! {
    static SPARES: Spares<Box<[u8]>> = const { Spares::new() };
}

/// A small request may be given any spare, so large ones are not kept.
const LARGEST_SPARE: usize = 4 * 1024;
const TYPICAL_HEADER: usize = 40;
const END: u8 = b'\n';
const END_OF_SENSITIVE: u8 = b'\r';

impl FlatHead {
    #[inline]
    pub(super) fn copy(head: &Parts) -> Self {
        let mut buffer = Spares::take(&SPARES).unwrap_or_default();
        loop {
            match write(&mut buffer, head) {
                Some(unused) => return Self { length: buffer.len() - unused, buffer },
                None => buffer = vec![0; length(head)].into(),
            }
        }
    }

    pub(super) fn restore<B>(&self, request: &mut Request<B>) -> Option<()> {
        // One copy, which all the values share.
        let shared = Bytes::copy_from_slice(&self.buffer[..self.length]);
        let mut start = 0;
        let mut fields = memchr::memchr2_iter(END, END_OF_SENSITIVE, &shared)
            .map(|end| (&shared[std::mem::replace(&mut start, end + 1)..end], shared[end] == END_OF_SENSITIVE));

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

impl Drop for FlatHead {
    #[inline]
    fn drop(&mut self) {
        if self.buffer.len() <= LARGEST_SPARE {
            Spares::keep(&SPARES, std::mem::take(&mut self.buffer));
        }
    }
}

#[inline(always)]
fn target(Parts { method, uri, .. }: &Parts) -> [&str; 4] {
    [
        method.as_str(),
        uri.scheme_str().unwrap_or_default(),
        uri.authority().map_or("", Authority::as_str),
        uri.path_and_query().map_or("", PathAndQuery::as_str),
    ]
}

#[inline(never)]
fn length(head: &Parts) -> usize {
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 2);
    headers.chain(target(head).map(|field| field.len() + 1)).sum()
}

/// Returns how much of `out` is left, or `None` if it is too short.
#[inline(never)]
fn write(mut out: &mut [u8], head: &Parts) -> Option<usize> {
    for field in target(head) {
        out = put(out, field.as_bytes(), END)?;
    }
    for (name, value) in &head.headers {
        out = put(out, name.as_str().as_bytes(), END)?;
        out = put(out, value.as_bytes(), if value.is_sensitive() { END_OF_SENSITIVE } else { END })?;
    }
    Some(out.len())
}

#[inline(always)]
fn put<'a>(out: &'a mut [u8], field: &[u8], end: u8) -> Option<&'a mut [u8]> {
    let length = field.len();
    *out.get_mut(length)? = end;
    short_copy(&mut out[..length], field);
    Some(&mut out[length + 1..])
}
