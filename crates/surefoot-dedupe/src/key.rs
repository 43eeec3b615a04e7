use std::sync::Arc;

use http::{HeaderMap, HeaderName};

use crate::problem::Problem;

pub(crate) const HEADER: HeaderName = HeaderName::from_static("idempotency-key");
pub(crate) const MAX_LENGTH: usize = 255;

/// The key of the request being handled, without its quotes.
///
/// The layer puts it in the request's extensions. A handler that saves it next to its effect lets
/// [`resolve_with`](crate::DedupeBuilder::resolve_with) find that effect after a crash. It is the
/// caller's text, and unique only within the caller's scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdempotencyKey(Arc<str>);

impl IdempotencyKey {
    /// The key as text, of 1 to 255 bytes.
    #[must_use]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn new(key: &str) -> Result<Self, Problem> {
        match key.len() {
            0 => Err(Problem::KeyMalformed("it is empty")),
            1..=MAX_LENGTH => Ok(Self(key.into())),
            _ => Err(Problem::KeyTooLong),
        }
    }

    pub(crate) fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let mut found = None;
        for value in headers.get_all(HEADER) {
            let key = Self::parse(value.as_bytes().trim_ascii())?;
            if found.is_some_and(|earlier| earlier != key) {
                return Err(Problem::KeyMalformed("the request has several keys"));
            }
            found = Some(key);
        }
        Ok(found)
    }

    fn parse(value: &[u8]) -> Result<Self, Problem> {
        if value.starts_with(b"\"") {
            let item = sfv::Parser::new(value).parse::<sfv::Item>().ok();
            return match item.as_ref().and_then(|item| item.bare_item.as_string()) {
                Some(key) => Self::new(key.as_str()),
                None => Err(Problem::KeyMalformed(
                    "it starts with a quote, but is not one quoted string of printable ASCII",
                )),
            };
        }
        match str::from_utf8(value) {
            // A proxy may join repeated headers with commas, which would make a new key of them.
            Ok(key) if key.contains(',') => {
                Err(Problem::KeyMalformed("a comma reads as a list of keys unless the key is quoted"))
            }
            Ok(key) if key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Self::new(key),
            _ => Err(Problem::KeyMalformed("it is not printable ASCII")),
        }
    }
}
