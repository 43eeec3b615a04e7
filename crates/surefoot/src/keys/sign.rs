use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

/// How a [`Provider`](crate::Provider) signals something: a status, narrowed by a header or by text
/// in the body. Both are matched without regard to ASCII case.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sign {
    status: StatusCode,
    header: Option<(HeaderName, HeaderValue)>,
    /// In lower case.
    pub(super) text: Option<String>,
}

impl Sign {
    /// A response with this status.
    pub fn status(status: StatusCode) -> Self {
        Self { status, header: None, text: None }
    }

    /// Only if this header's value starts with `value`.
    pub fn with_header(self, name: HeaderName, value: HeaderValue) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    /// Only if the body contains `text`. Bodies are read, up to 64 KiB, for
    /// [`parameters_differ`](crate::Provider::parameters_differ) alone; `still_running` goes by the
    /// status and header.
    pub fn with_text(self, text: &str) -> Self {
        Self { text: Some(text.to_ascii_lowercase()), ..self }
    }

    pub(super) fn fits_head(&self, status: StatusCode, headers: &HeaderMap) -> bool {
        let has = |(name, wanted): &(HeaderName, HeaderValue)| {
            let start = headers.get(name).and_then(|value| value.as_bytes().get(..wanted.len()));
            start.is_some_and(|start| start.eq_ignore_ascii_case(wanted.as_bytes()))
        };
        status == self.status && self.header.as_ref().is_none_or(has)
    }
}
