//! The key as a header value.

use http::{HeaderMap, HeaderName, HeaderValue};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::Provider;

const FULL: &str = "the request has no room for another header";

/// Returns the request's key and whether it was generated here. The caller's own is kept, and
/// quoted if the provider wants that.
pub(super) fn ensure(
    provider: &Provider,
    header: &HeaderName,
    headers: &mut HeaderMap,
) -> Result<(HeaderValue, bool), &'static str> {
    let mut own = headers.get_all(header).iter();
    let (key, is_generated) = match own.next() {
        Some(first) if own.any(|other| other != first) => return Err("the request has several different keys"),
        Some(first) => (adopt(provider, first)?, false),
        None => (generate(provider.0.quoted), true),
    };
    headers.try_insert(header, key.clone()).map_err(|_| FULL)?;
    Ok((key, is_generated))
}

/// Puts a known key on a request that has none, or the same one.
pub(super) fn restore(header: &HeaderName, key: &HeaderValue, headers: &mut HeaderMap) -> Result<(), &'static str> {
    let quoted = |own: &HeaderValue| own.to_str().ok().map(quote);
    if headers.get_all(header).iter().any(|own| own != key && quoted(own).is_none_or(|quoted| quoted != *key)) {
        return Err("it is not the key that this write was first sent with");
    }
    headers.try_insert(header, key.clone()).map(drop).map_err(|_| FULL)
}

fn generate(quoted: bool) -> HeaderValue {
    let mut text = [b'"'; Hyphenated::LENGTH + 2];
    Uuid::new_v4().hyphenated().encode_lower(&mut text[1..]);
    let text = if quoted { &text[..] } else { &text[1..=Hyphenated::LENGTH] };
    HeaderValue::from_bytes(text).expect("a UUID is a valid header value")
}

fn adopt(provider: &Provider, own: &HeaderValue) -> Result<HeaderValue, &'static str> {
    let text = own.to_str().map_err(|_| "it has characters outside ASCII")?.trim();
    let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|_| provider.0.quoted);
    match unquoted.unwrap_or(text).len() {
        0 => Err("it is empty"),
        length if length > provider.0.max_length => Err("it is longer than the provider allows"),
        _ if provider.0.quoted && unquoted.is_none() => {
            HeaderValue::try_from(quote(text)).map_err(|_| "it cannot be quoted")
        }
        _ => Ok(own.clone()),
    }
}

/// A structured-field string (RFC 9651).
fn quote(text: &str) -> String {
    format!("\"{}\"", text.trim().replace('\\', "\\\\").replace('"', "\\\""))
}
