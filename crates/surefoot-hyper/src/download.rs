//! The response body, under the read timeout.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use surefoot::{Error, ErrorKind, Phase, transport::Dispatch};

use crate::{
    prefetch::{Prefetched, prefetch},
    upload::Progress,
    watchdog::Watchdog,
};

pub(crate) fn download(body: Incoming, dispatch: Dispatch, upload: Progress, watchdog: Watchdog) -> surefoot::Body {
    prefetch(body).map_or_else(|body| surefoot::Body::new(Download { body, dispatch, upload, watchdog }), Into::into)
}

struct Download {
    body: Prefetched<Incoming>,
    dispatch: Dispatch,
    upload: Progress,
    watchdog: Watchdog,
}

impl Body for Download {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Self { body, dispatch, upload, watchdog } = self.get_mut();
        let frame = Pin::new(body).poll_frame(cx);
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
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
