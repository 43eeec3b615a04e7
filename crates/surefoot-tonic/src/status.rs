//! From Surefoot's errors and reports to gRPC statuses, and back.

use std::error::Error as StdError;
use std::iter;
use std::sync::Arc;

use http::{HeaderName, Response, StatusCode};
use surefoot::{Body, Ending, Error, ErrorKind, Report};
use tokio::time::Instant;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// The status for a failed call, as in `.map_err(surefoot_tonic::status)?` in a gRPC handler.
///
/// A deadline or timeout is `DEADLINE_EXCEEDED`, and a network failure or overload `UNAVAILABLE`.
/// The message names no host. A wait that the upstream asked for is passed on as pushback.
#[must_use]
pub fn status(error: Error) -> Status {
    // Cancelling a call, or a message too large to send, fails the request's body with a status.
    let own = causes(&error).find_map(|cause| cause.downcast_ref::<Status>());
    let mut status = match own.filter(|_| error.kind() == ErrorKind::RequestBody) {
        Some(own) => own.clone(),
        None => Status::new(i32::from(error.kind().grpc_code()).into(), format!("{error:#}")),
    };
    if let Some(moment) = error.report().retry_at() {
        let millis = moment.saturating_duration_since(Instant::now()).as_nanos().div_ceil(1_000_000);
        status.metadata_mut().insert("grpc-retry-pushback-ms", i32::try_from(millis).unwrap_or(i32::MAX).into());
    }
    status.set_source(Arc::new(error));
    status
}

/// The report of the call that failed with `status`.
///
/// There is none if the status was made after the layers were done: by the server once its
/// response had begun, or by tonic when it could not decode a message. Such a call reached the
/// server, and may have been applied.
#[must_use]
pub fn report(status: &Status) -> Option<&Report> {
    causes(status).find_map(|cause| match cause.downcast_ref() {
        Some(Answered(report)) => Some(report),
        None => cause.downcast_ref().map(Error::report),
    })
}

/// The HTTP status that means the same, for an HTTP handler whose gRPC call has failed.
#[must_use]
pub fn http_status(status: &Status) -> StatusCode {
    Ending::Grpc(status.code() as u8).status().unwrap_or(StatusCode::BAD_GATEWAY)
}

fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(error.source(), |&cause| cause.source())
}

/// Carries a report in a status's source, the one part of it that is never sent on.
#[derive(thiserror::Error)]
#[error("the server answered with a failure, and {}", .0.reason())]
struct Answered(Report);

/// A status displays its source with `Debug`, and a whole report would bury the server's message.
impl std::fmt::Debug for Answered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (outcome, reason, attempts) = (self.0.outcome(), self.0.reason(), self.0.attempts().len());
        f.debug_struct("Answered")
            .field("outcome", &outcome)
            .field("reason", &reason)
            .field("attempts", &attempts)
            .finish()
    }
}

/// Makes a status of a response whose headers say that the call has failed. tonic would do it too,
/// but would drop the report with the response's extensions.
pub(crate) fn into_result(response: Response<Body>) -> Result<Response<Body>, Status> {
    let http = response.status();
    if response.headers().get(GRPC_STATUS).map_or(http == StatusCode::OK, |code| code == "0") {
        return Ok(response);
    }
    let report = Report::of(&response);
    let mut metadata = MetadataMap::from_headers(response.into_parts().0.headers);
    // tonic panics on details that are not base64.
    const DETAILS: &str = "grpc-status-details-bin";
    if metadata.get_bin(DETAILS).is_some_and(|details| details.to_bytes().is_err()) {
        metadata.remove_bin(DETAILS);
    }
    // An error page's headers are not metadata: passed on, its length would break the next response.
    let mut status = Status::from_header_map(metadata.as_ref())
        .unwrap_or_else(|| Status::new(code_for(http), format!("the server answered HTTP {http} and no gRPC status")));
    status.set_source(Arc::new(Answered(report)));
    Err(status)
}

/// gRPC's table for an answer that came from a proxy (`doc/http-grpc-status-mapping.md`).
fn code_for(http: StatusCode) -> Code {
    match http.as_u16() {
        400 => Code::Internal,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        429 | 502..=504 => Code::Unavailable,
        _ => Code::Unknown,
    }
}
