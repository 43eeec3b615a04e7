use std::{
    fmt,
    future::poll_fn,
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Frame, SizeHint};

use crate::BoxError;

/// The body of requests and responses that passed through [`Dedupe`](crate::Dedupe): the part
/// that the layer has read, followed by the part that it has not.
pub struct Body<B> {
    data: Bytes,
    /// What ended the reading: trailers, an error, or the frame that went over the limit.
    next: Option<Result<Frame<Bytes>, BoxError>>,
    rest: Option<Pin<Box<B>>>,
}

/// Why a body could not be held whole.
pub(crate) enum Incomplete {
    TooLarge,
    Failed,
}

impl<B> Body<B> {
    pub(crate) fn streaming(body: B) -> Self {
        Self { data: Bytes::new(), next: None, rest: Some(Box::pin(body)) }
    }

    pub(crate) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self { data, next: trailers.map(|trailers| Ok(Frame::trailers(trailers))), rest: None }
    }

    pub(crate) fn data(&self) -> &Bytes {
        &self.data
    }

    pub(crate) fn trailers(&self) -> Option<&HeaderMap> {
        self.next.as_ref()?.as_ref().ok()?.trailers_ref()
    }
}

impl<B> Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    /// Reads a [`streaming`](Self::streaming) body into memory, up to `limit` bytes. Whatever the
    /// result, the body still yields everything that it would have yielded, its error included.
    pub(crate) async fn fill(&mut self, limit: usize) -> Result<(), Incomplete> {
        if http_body::Body::size_hint(self).lower() > limit as u64 {
            return Err(Incomplete::TooLarge);
        }
        let mut read = BytesMut::new();
        self.next = loop {
            let next = poll_fn(|cx| self.poll_rest(cx)).await;
            match next.as_ref().and_then(|next| next.as_ref().ok()?.data_ref()) {
                Some(data) if data.len() <= limit - read.len() => read.extend_from_slice(data),
                _ => break next,
            }
        };
        self.data = read.freeze();
        match &self.next {
            Some(Ok(frame)) if frame.is_data() => Err(Incomplete::TooLarge),
            next => {
                self.rest = None;
                match next {
                    Some(Err(_)) => Err(Incomplete::Failed),
                    _ => Ok(()),
                }
            }
        }
    }

    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.rest {
            Some(rest) => rest.as_mut().poll_frame(cx).map_err(Into::into),
            None => Poll::Ready(None),
        }
    }
}

impl<B> http_body::Body for Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.data)))));
        }
        match self.next.take() {
            Some(next) => Poll::Ready(Some(next)),
            None => self.poll_rest(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.next.is_none() && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.next, &self.rest) {
            // Given an exact size, HTTP/1 would drop trailers and hide an error after the data.
            (Some(_), _) => SizeHint::new(),
            (None, Some(rest)) => rest.size_hint(),
            (None, None) => SizeHint::with_exact(self.data.len() as u64),
        }
    }
}

impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
