//! A response as stores hold it: a version byte, then [`Stored`] in postcard's stable wire format.
//!
//! Every release must read every earlier version, so [`Stored`] never changes. A new layout gets
//! a new version and a type of its own.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING},
};
use serde::{Deserialize, Serialize};

use crate::{Body, BoxError, problem::Problem};

const VERSION: u8 = 1;
pub(crate) const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// These describe the first connection, not the response.
const HOP_BY_HOP: [HeaderName; 3] = [CONNECTION, TRANSFER_ENCODING, HeaderName::from_static("keep-alive")];

type Fields<'a> = Vec<(&'a str, &'a [u8])>;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    status: u16,
    #[serde(borrow)]
    headers: Fields<'a>,
    /// `None` when the body could not be kept.
    body: Option<&'a [u8]>,
    trailers: Option<Fields<'a>>,
}

/// Reads a response and encodes it. One that cannot be kept whole is encoded as its status and
/// `Location`, which is enough to stop a second run. The response stays intact for delivery.
pub(crate) async fn capture<B>(response: &mut Response<Body<B>>, limit: usize) -> Bytes
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let whole = !is_open_ended(response) && response.body_mut().fill(limit).await.is_ok();
    encode(response, whole, limit)
}

pub(crate) fn encode<B>(response: &Response<Body<B>>, whole: bool, limit: usize) -> Bytes {
    let body = response.body();
    let mut stored = Stored {
        status: response.status().as_u16(),
        headers: fields(response.headers()),
        body: Some(body.data()),
        trailers: body.trailers().map(fields),
    };
    let all_fields = stored.headers.iter().chain(stored.trailers.iter().flatten());
    let field_bytes: usize = all_fields.map(|(name, value)| name.len() + value.len()).sum();
    if !whole || field_bytes + body.data().len() > limit {
        tracing::warn!(limit, "response not stored; repeats will get only its status");
        stored.headers.retain(|(name, _)| *name == LOCATION);
        stored.body = None;
        stored.trailers = None;
    }
    let encoded = postcard::to_extend(&stored, vec![VERSION]).expect("a Vec takes any length");
    // Spare capacity would be memory that `MemoryStore` holds without counting it.
    encoded.into_boxed_slice().into()
}

/// The response to a repeat. A record that cannot be read still proves that the key was used.
pub(crate) fn replay<B>(encoded: &Bytes) -> Response<Body<B>> {
    decode(encoded).unwrap_or_else(|error| {
        tracing::error!(%error, "a stored response cannot be read");
        Problem::StoreUnavailable.into_response()
    })
}

fn decode<B>(encoded: &Bytes) -> Result<Response<Body<B>>, BoxError> {
    let Some((&VERSION, payload)) = encoded.split_first() else {
        return Err("it is damaged, or was written by a newer release".into());
    };
    let stored: Stored = postcard::from_bytes(payload)?;
    let status = stored.status;
    let mut response = match stored.body {
        Some(data) => {
            let trailers = stored.trailers.map(header_map).transpose()?;
            let mut response = Response::new(Body::whole(encoded.slice_ref(data), trailers));
            *response.status_mut() = StatusCode::from_u16(status)?;
            response
        }
        None => Problem::ResponseNotStored { status }.into_response(),
    };
    append(response.headers_mut(), stored.headers)?;
    mark_replayed(&mut response);
    Ok(response)
}

pub(crate) fn mark_replayed<B>(response: &mut Response<B>) {
    // A full header map takes no more, and the response is worth more than its mark.
    _ = response.headers_mut().try_insert(REPLAYED, HeaderValue::from_static("true"));
}

/// Whether waiting for the end of the body would hold back what the client needs now.
fn is_open_ended<B>(response: &Response<B>) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    response.status() == StatusCode::SWITCHING_PROTOCOLS
        || content_type.is_some_and(|value| {
            let value = value.as_bytes().to_ascii_lowercase();
            value.starts_with(b"text/event-stream")
        })
}

fn fields(headers: &HeaderMap) -> Fields<'_> {
    let kept = headers.iter().filter(|(name, _)| !HOP_BY_HOP.contains(name));
    kept.map(|(name, value)| (name.as_str(), value.as_bytes())).collect()
}

fn header_map(fields: Fields<'_>) -> Result<HeaderMap, BoxError> {
    let mut headers = HeaderMap::new();
    append(&mut headers, fields).map(|()| headers)
}

fn append(headers: &mut HeaderMap, fields: Fields<'_>) -> Result<(), BoxError> {
    for (name, value) in fields {
        headers.try_append(HeaderName::try_from(name)?, value.try_into()?)?;
    }
    Ok(())
}
