//! Which of a tonic channel's errors prove that a call was not processed.
//!
//! Only the error's direct source counts: anything deeper may have come from the request's body.

use std::error::Error as _;
use std::io;
use std::iter::successors;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use surefoot::{ErrorKind, Phase};
use surefoot_hyper::adapter::{Progress, Upload, classify_connection};
use tonic::{ConnectError, TimeoutExpired};

pub(crate) fn classify(error: &tonic::transport::Error, watch: &Watch) -> (ErrorKind, Phase) {
    let Some(cause) = error.source() else { return (ErrorKind::Other, Phase::Unknown) };
    // The connect timeout around a custom connector is the only source of a bare I/O error.
    if cause.is::<ConnectError>() || cause.is::<io::Error>() {
        let mut causes = successors(Some(cause), |&cause| cause.source()).filter_map(|cause| cause.downcast_ref());
        let timed_out = causes.any(|cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut);
        return (if timed_out { ErrorKind::Timeout } else { ErrorKind::Network }, Phase::Connect);
    }
    match cause.downcast_ref::<hyper::Error>() {
        Some(_) if watch.was_dropped_untouched() => (ErrorKind::Network, Phase::Connect),
        Some(error) => classify_connection(error, &watch.upload),
        None if cause.is::<TimeoutExpired>() => (ErrorKind::Timeout, watch.phase()),
        None => (ErrorKind::Other, Phase::Unknown),
    }
}

/// What a request's body shows of the call's progress, which a channel does not tell.
#[derive(Debug)]
pub(crate) struct Watch {
    pub(crate) upload: Progress,
    touched: Arc<AtomicBool>,
}

impl Watch {
    pub(crate) fn start(body: surefoot::Body) -> (Self, tonic::body::Body) {
        let body = Upload::new(body, false);
        let watch = Self { upload: body.progress(), touched: Arc::default() };
        let body = tonic::body::Body::new(Watched { body, touched: watch.touched.clone() });
        // Wrapping looks at the body, which does not count, and discards an empty one, which then
        // can show nothing.
        let discarded = Arc::strong_count(&watch.touched) == 1;
        watch.touched.store(discarded, Ordering::SeqCst);
        (watch, body)
    }

    /// Never an unprocessed phase: a queued call can still go out after its future is dropped.
    pub(crate) fn phase(&self) -> Phase {
        if self.upload.was_polled() { self.upload.phase() } else { Phase::Unknown }
    }

    /// hyper looks at a body before it sends the head, so one that is gone unseen was never sent.
    /// That is how a failed handshake, or a connection that closed while the call was queued, shows.
    fn was_dropped_untouched(&self) -> bool {
        Arc::strong_count(&self.touched) == 1 && !self.touched.load(Ordering::SeqCst)
    }
}

struct Watched {
    body: Upload,
    touched: Arc<AtomicBool>,
}

impl Watched {
    fn touch(&self) -> &Upload {
        self.touched.store(true, Ordering::SeqCst);
        &self.body
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = <Upload as Body>::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.touch();
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.touch().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.touch().size_hint()
    }
}
