//! Turns an error into the response that a server gives for it.

use futures_util::StreamExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tokio::time::Instant;

use crate::{Body, Error, ErrorKind, grpc};

/// An error's own message names no host and holds nothing of its source, so it can be the `text`.
pub(super) fn respond(error: &Error, is_grpc: bool, text: &dyn std::fmt::Display) -> Response<Body> {
    let wait = error.report().retry_at().map(|moment| moment.saturating_duration_since(Instant::now()));
    let mut response = Response::new(Body::empty());
    if is_grpc {
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.extend(grpc_status(error));
        let millis = wait.map(|wait| i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX));
        headers.extend(millis.map(|millis| (grpc::PUSHBACK.clone(), millis.into())));
    } else {
        *response.status_mut() = error.kind().status();
        *response.body_mut() = format!("{text}\n").into();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        headers.extend(wait.map(|wait| (RETRY_AFTER, (wait.as_nanos().div_ceil(1_000_000_000) as u64).into())));
    }
    response.extensions_mut().insert(error.report().clone());
    response
}

fn grpc_status(error: &Error) -> HeaderMap {
    let code = (grpc::STATUS, u16::from(error.kind().grpc_code()).into());
    let message = HeaderValue::try_from(error.to_string()).ok().map(|message| (grpc::MESSAGE, message));
    std::iter::once(code).chain(message).collect()
}

/// Ends a gRPC stream that the deadline cuts off with its status, in place of a bare reset.
pub(super) fn with_grpc_trailers(body: Body) -> Body {
    if !Body::can_stall(&body) {
        return body;
    }
    let frames = futures_util::stream::unfold(Some(BodyStream::new(body)), async |frames| {
        let mut frames = frames?;
        Some(match frames.next().await? {
            Err(error) if error.kind() == ErrorKind::Deadline => (Ok(Frame::trailers(grpc_status(&error))), None),
            frame => (frame, Some(frames)),
        })
    });
    Body::new(StreamBody::new(frames.fuse()))
}

/// Lets a handler pass on a failed call with `?`: 504 for time, 503 for overload, otherwise 502.
#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Error {
    fn into_response(self) -> axum_core::response::Response {
        respond(&self, false, &format_args!("an upstream call failed: {self:#}")).map(axum_core::body::Body::new)
    }
}
