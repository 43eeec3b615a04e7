use std::convert::Infallible;
use std::hint::black_box;
use std::pin::pin;

use bytes::{Buf, Bytes};
use futures_util::stream;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use tower::BoxError;

/// A body of unknown length that repeats one frame.
pub fn frames(frame: &'static [u8], count: usize) -> impl Body<Data = Bytes, Error = Infallible> + Send + Sync + Unpin {
    StreamBody::new(stream::iter((0..count).map(move |_| Ok(Frame::data(Bytes::from_static(frame))))))
}

/// Reads a body to its end, keeping none of it, and returns its length.
pub async fn drain(body: impl Body<Error: Into<BoxError>>) -> Result<usize, BoxError> {
    let (mut body, mut length) = (pin!(body), 0);
    while let Some(frame) = body.frame().await {
        length += black_box(frame.map_err(Into::into)?).data_ref().map_or(0, Buf::remaining);
    }
    Ok(length)
}
