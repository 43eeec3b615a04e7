//! The response body, under the read timeout.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use surefoot::{Error, ErrorKind, Phase, transport::Dispatch};

use crate::{upload::Progress, watchdog::Watchdog};

/// A short body has usually come with its head, and then needs no box, timer or deadline.
pub(crate) fn download(mut body: Incoming, dispatch: Dispatch, upload: Progress, watchdog: Watchdog) -> surefoot::Body {
    let mut first = None;
    if body.size_hint().exact().is_some()
        && let Poll::Ready(frame) = Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()))
    {
        first = frame;
    }
    let is_whole = body.size_hint().exact() == Some(0) && body.is_end_stream();
    match first {
        None if body.is_end_stream() => surefoot::Body::empty(),
        Some(Ok(frame)) if frame.is_data() && is_whole => frame.into_data().unwrap_or_default().into(),
        first => surefoot::Body::new(Download { first, body, dispatch, upload, watchdog }),
    }
}

struct Download {
    /// Taken from `body` in the hope that it was all.
    first: Option<hyper::Result<Frame<Bytes>>>,
    body: Incoming,
    dispatch: Dispatch,
    upload: Progress,
    watchdog: Watchdog,
}

impl Body for Download {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Self { first, body, dispatch, upload, watchdog } = self.get_mut();
        let frame = if first.is_some() { Poll::Ready(first.take()) } else { Pin::new(body).poll_frame(cx) };
        if frame.is_pending() {
            let expired = ready!(watchdog.poll(upload, cx));
            return Poll::Ready(Some(Err(dispatch.fail(ErrorKind::Timeout, Phase::Body, expired))));
        }
        watchdog.feed();
        frame.map_err(|error| match upload.take_error() {
            Some(cause) => dispatch.fail(ErrorKind::RequestBody, Phase::Body, cause),
            None => dispatch.fail(ErrorKind::Network, Phase::Body, error),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let first = self.first.iter().flatten().find_map(Frame::data_ref).map_or(0, Bytes::len);
        self.body.size_hint() + SizeHint::with_exact(first as u64)
    }
}
