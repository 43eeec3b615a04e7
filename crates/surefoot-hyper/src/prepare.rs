//! What hyper needs of a request, and would otherwise get wrong in silence.

use http::{
    HeaderMap, HeaderValue, Method, Request, Version,
    header::{CONTENT_LENGTH, COOKIE, TRANSFER_ENCODING},
};
use http_body::Body as _;
use surefoot::Body;

/// Why a request cannot be sent as it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// The URI does not say where to send it.
    #[error("the URI needs a scheme and a host, as in http://localhost:3000/path")]
    RelativeUri,
    /// `Content-Length` contradicts the body.
    #[error("Content-Length is {declared} but the body has {actual} bytes")]
    Length {
        /// What the header says.
        declared: u64,
        /// The body's size.
        actual: u64,
    },
    /// A header that the body needs does not fit.
    #[error("the request has as many headers as it can hold, and needs another")]
    TooManyHeaders,
}

/// Makes a request, perhaps a forwarded one, fit both HTTP/1.1 and HTTP/2.
///
/// # Errors
///
/// If it cannot be sent as it is.
pub fn prepare(request: &mut Request<Body>) -> Result<(), Invalid> {
    let uri = request.uri();
    if uri.authority().is_none() || (uri.scheme().is_none() && request.method() != Method::CONNECT) {
        return Err(Invalid::RelativeUri);
    }
    // hyper sends HTTP/1.1 requests over either protocol, which is not so of any other version.
    if std::mem::replace(request.version_mut(), Version::HTTP_11) > Version::HTTP_11 {
        join_cookies(request.headers_mut());
    }

    let body = request.body();
    let actual = if body.is_end_stream() { Some(0) } else { body.size_hint().exact() };
    let declared = request.headers().get(CONTENT_LENGTH);
    match (declared.and_then(|value| value.to_str().ok()?.parse().ok()), actual) {
        // hyper believes the header: it would cut the body short, or leave the upstream waiting.
        (Some(declared), Some(actual)) if declared != actual => {
            return Err(Invalid::Length { declared, actual });
        }
        // Without this, HTTP/1 silently drops the body of such a request. HTTP/2 strips the header.
        (None, None) if matches!(*request.method(), Method::GET | Method::HEAD) => {
            let encoding = request.headers_mut().try_entry(TRANSFER_ENCODING).map_err(|_| Invalid::TooManyHeaders)?;
            encoding.or_insert(HeaderValue::from_static("chunked"));
        }
        _ => {}
    }
    Ok(())
}

/// HTTP/2 may split the cookies over many fields, but HTTP/1.1 allows one (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(COOKIE);
    if cookies.iter().nth(1).is_none() {
        return;
    }
    let crumbs: Vec<_> = cookies.iter().map(HeaderValue::as_bytes).collect();
    if let Ok(mut joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
        joined.set_sensitive(cookies.iter().any(HeaderValue::is_sensitive));
        // `insert` alone would panic on a full map.
        headers.remove(COOKIE);
        headers.insert(COOKIE, joined);
    }
}
