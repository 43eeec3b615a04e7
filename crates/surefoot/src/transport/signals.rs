use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Request};

use super::Dispatch;
use crate::nanos::Nanos;
use crate::{Deadline, grpc};

const TIMEOUT: &str = "x-request-timeout-ms";
static TIMEOUT_NAME: HeaderName = HeaderName::from_static(TIMEOUT);
const ENVOY_TIMEOUT: &str = "x-envoy-expected-rq-timeout-ms";
const IS_RETRY: HeaderName = HeaderName::from_static("x-request-is-retry");
const ALREADY_RETRIED: HeaderName = HeaderName::from_static("x-already-retried");
const TRUE: HeaderValue = HeaderValue::from_static("true");

/// The headers that keep a chain of services from outliving its caller or multiplying attempts.
///
/// Transports write them and [`InboundLayer`](crate::InboundLayer) reads them, all by default:
///
/// | Header | On | Says |
/// |---|---|---|
/// | `x-request-timeout-ms`, or `grpc-timeout` | request | the time left for this attempt |
/// | `x-request-is-retry: true` | request | this is a retry, so do not retry further down |
/// | `x-already-retried: true` | response | this failure was retried below, so do not retry it |
///
/// They can only reduce work, so they are safe to accept from any peer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Signals {
    deadline: bool,
    marks: Marks,
}

#[derive(Clone, Debug)]
enum Marks {
    Off,
    Standard,
    Named(std::sync::Arc<(HeaderName, HeaderName)>),
}

impl Default for Signals {
    fn default() -> Self {
        Self { deadline: true, marks: Marks::Standard }
    }
}

impl Signals {
    /// Neither reads nor writes the time left.
    pub fn without_deadline(self) -> Self {
        Self { deadline: false, ..self }
    }

    /// Neither reads nor writes the two retry marks: for a public edge. An `InboundLayer` then also
    /// removes a mark that a forwarded response carries.
    pub fn without_retry_marks(self) -> Self {
        Self { marks: Marks::Off, ..self }
    }

    /// Renames the two retry marks.
    pub fn retry_marks(self, is_retry: HeaderName, already_retried: HeaderName) -> Self {
        Self { marks: Marks::Named((is_retry, already_retried).into()), ..self }
    }

    fn marks(&self) -> Option<(&HeaderName, &HeaderName)> {
        static STANDARD: (HeaderName, HeaderName) = (IS_RETRY, ALREADY_RETRIED);
        let (is_retry, already_retried) = match &self.marks {
            Marks::Off => return None,
            Marks::Standard => &STANDARD,
            Marks::Named(names) => names,
        };
        Some((is_retry, already_retried))
    }

    /// Writes an attempt's headers. A transport calls it just before sending.
    pub fn write<B>(&self, dispatch: &Dispatch, request: &mut Request<B>) {
        let standing = dispatch.standing();
        let is_retry = standing.earlier_attempts > 0 || standing.serves_a_retry;
        let time_left = standing.time_left.filter(|_| self.deadline);
        if time_left.is_none() && !is_retry {
            return;
        }
        let headers = request.headers_mut();
        let is_grpc = grpc::is_grpc(headers);
        match time_left {
            Some(left) if !is_grpc => shorten(headers, &TIMEOUT_NAME, left, parse_millis, format_millis),
            // gRPC servers apply the timeout to the whole stream, which a headers-only deadline does not bound.
            Some(left) if standing.covers_body => {
                shorten(headers, &grpc::TIMEOUT, left, grpc::parse_timeout, grpc::format_timeout);
            }
            _ => {}
        }
        // A full header map takes no more. The request is worth more than its signals.
        if is_grpc && standing.earlier_attempts > 0 {
            _ = headers.try_insert(&grpc::PREVIOUS_ATTEMPTS, standing.earlier_attempts.into());
        }
        if let Some((mark, _)) = self.marks().filter(|_| is_retry) {
            _ = headers.try_insert(mark, TRUE);
        }
    }

    /// Takes note of a response's headers. A transport calls it before returning the response.
    pub fn read(&self, dispatch: &Dispatch, response: &HeaderMap) {
        if self.marks().is_some_and(|(_, already_retried)| is_set(response, already_retried)) {
            dispatch.note_retried_below();
        }
    }

    /// Gives `each` the deadlines that a caller has stated. A malformed one is ignored.
    ///
    /// Here and below, one pass over the names is quicker than hashing each of ours.
    pub(crate) fn deadlines(&self, request: &HeaderMap, mut each: impl FnMut(Deadline)) {
        if !self.deadline {
            return;
        }
        // An HTTP caller may be stating an attempt timeout, which ends when the response begins.
        let of_head = |timeout| Deadline::after(timeout).headers_only();
        for (name, value) in request {
            let stated = match name.as_str() {
                TIMEOUT => parse_millis(value).map(of_head),
                // Envoy states 0 for a route with no timeout.
                ENVOY_TIMEOUT => parse_millis(value).filter(|timeout| !timeout.is_zero()).map(of_head),
                _ if *name == grpc::TIMEOUT => grpc::parse_timeout(value).map(Deadline::after),
                _ => continue,
            };
            stated.into_iter().for_each(&mut each);
        }
    }

    pub(crate) fn is_retry(&self, request: &HeaderMap) -> bool {
        let Some((is_retry, _)) = self.marks() else { return false };
        let previous = || request.get(&grpc::PREVIOUS_ATTEMPTS)?.to_str().ok()?.parse::<u32>().ok();
        request.keys().any(|name| {
            (name == is_retry && is_set(request, name))
                || (*name == grpc::PREVIOUS_ATTEMPTS && previous().is_some_and(|count| count > 0))
        })
    }

    pub(crate) fn mark_failure(&self, response: &mut HeaderMap, retried: bool) {
        match self.marks() {
            Some((_, already_retried)) if retried => drop(response.try_insert(already_retried, TRUE)),
            Some(_) => {}
            None => drop(response.remove(ALREADY_RETRIED)),
        }
    }
}

/// States `left` in a header, unless that states less already.
#[inline]
fn shorten(
    headers: &mut HeaderMap,
    name: &HeaderName,
    left: Duration,
    parse: impl Fn(&HeaderValue) -> Option<Duration>,
    format: impl Fn(Duration) -> HeaderValue,
) {
    // Few requests have one, and to look first would hash the name twice.
    if let Ok(Some(stated)) = headers.try_insert(name, format(left))
        && let Some(less) = parse(&stated).filter(|&stated| stated < left)
    {
        _ = headers.try_insert(name, format(less));
    }
}

fn is_set(headers: &HeaderMap, mark: &HeaderName) -> bool {
    headers.get(mark).is_some_and(|value| value == "1" || value.as_bytes().eq_ignore_ascii_case(b"true"))
}

fn format_millis(time: Duration) -> HeaderValue {
    Nanos::from(time).0.div_ceil(1_000_000).into()
}

/// Whole or fractional milliseconds.
fn parse_millis(value: &HeaderValue) -> Option<Duration> {
    crate::retry_after::decimal(value.to_str().ok()?.trim(), 0.001)
}
