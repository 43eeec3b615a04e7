//! A short body has usually come with its head, and then needs no box, timer or deadline.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

/// Returns a body as bytes if all of it has arrived. It never waits.
///
/// # Errors
///
/// Otherwise it gives the body back, to be read from its start.
#[inline]
pub fn prefetch<B: Body<Data = Bytes> + Unpin>(mut body: B) -> Result<Bytes, Prefetched<B>> {
    let mut first = None;
    if body.size_hint().exact().is_some()
        && let Poll::Ready(frame) = Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()))
    {
        first = frame;
    }
    let is_whole = body.size_hint().exact() == Some(0) && body.is_end_stream();
    match first {
        None if body.is_end_stream() => Ok(Bytes::new()),
        Some(Ok(frame)) if frame.is_data() && is_whole => Ok(frame.into_data().unwrap_or_default()),
        first => Err(Prefetched { first, body }),
    }
}

/// A body that [`prefetch`] found incomplete.
#[derive(Debug)]
pub struct Prefetched<B: Body> {
    /// Taken from `body` in the hope that it was all.
    first: Option<Result<Frame<Bytes>, B::Error>>,
    body: B,
}

impl<B: Body<Data = Bytes, Error: Unpin> + Unpin> Body for Prefetched<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Self { first, body } = self.get_mut();
        if first.is_some() { Poll::Ready(first.take()) } else { Pin::new(body).poll_frame(cx) }
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let first = self.first.iter().flatten().find_map(Frame::data_ref).map_or(0, Bytes::len);
        self.body.size_hint() + SizeHint::with_exact(first as u64)
    }
}
