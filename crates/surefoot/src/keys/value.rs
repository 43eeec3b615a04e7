//! The key as a header value.

use http::{HeaderMap, HeaderName, HeaderValue};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::Provider;

const FULL: &str = "the request has no room for another header";

#[derive(Clone)]
pub(super) enum Value {
    /// A UUID. It is written out again when needed, so that a write which succeeds shares nothing with its header.
    Generated((u64, u64)),
    Known(HeaderValue),
}

impl Value {
    pub(super) fn is_generated(&self) -> bool {
        matches!(self, Self::Generated(_))
    }

    #[inline]
    pub(super) fn header(&self, provider: &Provider) -> HeaderValue {
        let id = match self {
            Self::Known(value) => return value.clone(),
            &Self::Generated((high, low)) => Uuid::from_u64_pair(high, low),
        };
        let mut text = [b'"'; Hyphenated::LENGTH + 2];
        id.hyphenated().encode_lower(&mut text[1..]);
        let text = if provider.0.quoted { &text[..] } else { &text[1..=Hyphenated::LENGTH] };
        HeaderValue::from_bytes(text).expect("a UUID is a valid header value")
    }
}

/// Gives the request a key. The caller's own is kept, and quoted if the provider wants that.
#[inline]
pub(super) fn ensure(provider: &Provider, header: &HeaderName, headers: &mut HeaderMap) -> Result<Value, &'static str> {
    // Comparing the names is quicker than hashing this one, which inserting it does anyway.
    if headers.keys().any(|name| name == header) {
        let key = adopt(provider, &headers[header])?;
        if !all_mean(provider, headers.get_all(header).iter(), &key) {
            return Err("the request has several different keys");
        }
        headers.try_insert(header, key.clone()).map_err(|_| FULL)?;
        return Ok(Value::Known(key));
    }
    let key = Value::Generated(Uuid::new_v4().as_u64_pair());
    headers.try_insert(header.clone(), key.header(provider)).map_err(|_| FULL)?;
    Ok(key)
}

/// Puts a known key on a request that has none, or the same one.
pub(super) fn restore(
    provider: &Provider,
    header: &HeaderName,
    key: &HeaderValue,
    headers: &mut HeaderMap,
) -> Result<(), &'static str> {
    if !all_mean(provider, headers.get_all(header).iter(), key) {
        return Err("it is not the key that this write was first sent with");
    }
    headers.try_insert(header, key.clone()).map(drop).map_err(|_| FULL)
}

fn all_mean<'a>(provider: &Provider, mut values: impl Iterator<Item = &'a HeaderValue>, key: &HeaderValue) -> bool {
    values.all(|value| value == key || adopt(provider, value).is_ok_and(|value| value == key))
}

fn adopt(provider: &Provider, own: &HeaderValue) -> Result<HeaderValue, &'static str> {
    let text = own.to_str().map_err(|_| "it has characters outside ASCII")?.trim();
    if provider.0.quoted && text.contains('\t') {
        return Err("it has a tab, which a quoted key cannot hold");
    }
    let unquoted = (provider.0.quoted && text.starts_with('"')).then(|| unquote(text)).transpose()?;
    let text = match unquoted.as_deref().unwrap_or(text).len() {
        0 => return Err("it is empty"),
        length if length > provider.0.max_length => return Err("it is longer than the provider allows"),
        _ if provider.0.quoted && unquoted.is_none() => quote(text),
        length if length == own.len() => return Ok(own.clone()),
        _ => text.to_owned(),
    };
    let mut key = HeaderValue::try_from(text).expect("trimming and quoting keep a header value valid");
    key.set_sensitive(own.is_sensitive());
    Ok(key)
}

/// A structured-field string (RFC 9651).
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn unquote(text: &str) -> Result<String, &'static str> {
    let inside = text.get(1..text.len() - 1).unwrap_or_default();
    let plain = inside.split(r"\\").map(|part| part.replace("\\\"", "\"")).collect::<Vec<_>>().join("\\");
    if quote(&plain) == text { Ok(plain) } else { Err("it starts with a quote, but is not one quoted string") }
}
