//! A hold on a request's body, which shows how far a call has got where a channel does not.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http_body::{Body, Frame, SizeHint};
use surefoot::Phase;
use surefoot_hyper::adapter::{Progress, Upload};
use tokio::sync::Notify;
use tower::BoxError;

pub(crate) struct Watch {
    pub(crate) upload: Progress,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    touched: AtomicBool,
    broken_off: AtomicBool,
    reader: AtomicWaker,
    dropped: Notify,
}

impl Watch {
    pub(crate) fn start(body: surefoot::Body) -> (Self, tonic::body::Body) {
        let body = Upload::new(body, false);
        let watch = Self { upload: body.progress(), shared: Arc::default() };
        let body = tonic::body::Body::new(Watched { body, shared: watch.shared.clone() });
        // Wrapping looks at the body, which does not count, and discards an empty one, which then
        // can show nothing.
        watch.shared.touched.store(watch.is_dropped(), Ordering::SeqCst);
        (watch, body)
    }

    /// Never an unprocessed phase: a queued call can still go out after its future is dropped.
    pub(crate) fn phase(&self) -> Phase {
        if self.upload.was_polled() { self.upload.phase() } else { Phase::Unknown }
    }

    /// hyper looks at a body before it sends the head, so one that is gone unseen was never sent.
    /// That is how a failed handshake, or a connection that closed while the call was queued, shows.
    pub(crate) fn was_dropped_untouched(&self) -> bool {
        self.is_dropped() && !self.shared.touched.load(Ordering::SeqCst)
    }

    /// Whether the server may have some of the request's messages, and more are to come.
    pub(crate) fn is_midway(&self) -> bool {
        !self.is_dropped() && self.phase() == Phase::Send
    }

    /// Ends the body with an error, for which hyper resets the stream with `INTERNAL_ERROR`. The
    /// future, which need not be awaited, resolves once hyper has done so.
    pub(crate) fn break_off(&self) -> impl Future<Output = ()> + use<> {
        self.shared.broken_off.store(true, Ordering::SeqCst);
        self.shared.reader.wake();
        let shared = self.shared.clone();
        async move { shared.dropped.notified().await }
    }

    fn is_dropped(&self) -> bool {
        Arc::strong_count(&self.shared) == 1
    }
}

struct Watched {
    body: Upload,
    shared: Arc<Shared>,
}

impl Watched {
    fn touch(&self) -> &Upload {
        self.shared.touched.store(true, Ordering::SeqCst);
        &self.body
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.shared.dropped.notify_one();
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.touch();
        self.shared.reader.register(cx.waker());
        if self.shared.broken_off.load(Ordering::SeqCst) {
            return Poll::Ready(Some(Err("the attempt was given up".into())));
        }
        Pin::new(&mut self.body).poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.touch().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.touch().size_hint()
    }
}
