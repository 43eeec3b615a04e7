//! The parts of gRPC's wire format that show in HTTP headers.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::ErrorKind;
use crate::nanos::Nanos;

pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub(crate) static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub(crate) static PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
pub(crate) static PREVIOUS_ATTEMPTS: HeaderName = HeaderName::from_static("grpc-previous-rpc-attempts");

const UNKNOWN: u8 = 2;
const UNITS: [(char, u64); 6] =
    [('n', 1), ('u', 1_000), ('m', 1_000_000), ('S', 1_000_000_000), ('M', 60_000_000_000), ('H', 3_600_000_000_000)];
const LARGEST_TIMEOUT: u64 = 99_999_999;

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

/// The code of a trailers-only failure.
#[inline]
pub(crate) fn failure(headers: &HeaderMap) -> Option<u8> {
    // The content type is a standard header, and cheaper to rule out than `grpc-status`.
    let status = is_grpc(headers).then(|| headers.get(STATUS))??;
    let code = status.to_str().ok().and_then(|text| text.parse().ok()).unwrap_or(UNKNOWN);
    (code != 0).then_some(code)
}

pub(crate) fn equivalent_status(code: u8) -> StatusCode {
    match code {
        0 => StatusCode::OK,
        3 | 9 | 11 => StatusCode::BAD_REQUEST,
        4 => StatusCode::GATEWAY_TIMEOUT,
        5 => StatusCode::NOT_FOUND,
        6 | 10 => StatusCode::CONFLICT,
        7 => StatusCode::FORBIDDEN,
        8 => StatusCode::TOO_MANY_REQUESTS,
        12 => StatusCode::NOT_IMPLEMENTED,
        14 => StatusCode::SERVICE_UNAVAILABLE,
        16 => StatusCode::UNAUTHORIZED,
        // Includes CANCELLED, which tonic sends when its timer cuts off a running handler.
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl ErrorKind {
    /// The gRPC status code that means the same.
    #[must_use]
    pub fn grpc_code(self) -> u8 {
        match self {
            Self::Cancelled => 1,
            Self::Timeout | Self::Deadline => 4,
            Self::BodyTooLarge => 8,
            Self::RequestBody | Self::InvalidRequest => 13,
            Self::Network | Self::Overloaded => 14,
            Self::DuplicateRisk | Self::Other => UNKNOWN,
        }
    }
}

pub(crate) fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    UNITS.iter().find_map(|&(unit, nanos)| {
        let digits = text.strip_suffix(unit)?;
        let valid = digits.len() <= 8 && digits.bytes().all(|byte| byte.is_ascii_digit());
        Some(Duration::from_nanos(nanos) * digits.parse().ok().filter(|_| valid)?)
    })
}

/// Rounds up, so that the caller's timer fires before the server's.
pub(crate) fn format_timeout(timeout: Duration) -> HeaderValue {
    let timeout = Nanos::from(timeout).0;
    let (amount, unit) = UNITS[2..]
        .iter()
        .map(|&(unit, nanos)| (timeout.div_ceil(nanos), unit))
        .find(|&(amount, _)| amount <= LARGEST_TIMEOUT)
        .unwrap_or((LARGEST_TIMEOUT, 'H'));
    let text = [itoa::Buffer::new().format(amount).as_bytes(), &[unit as u8]].concat();
    HeaderValue::try_from(text).expect("digits and a letter are a valid header value")
}
