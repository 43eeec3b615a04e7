//! The request body as hyper sees it, and what its polling tells us.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use surefoot::{Body, Error, Phase};
use tokio::time::Instant;

/// hyper takes a frame of any size at once, so only small ones show how fast the upstream reads.
const TIMED_FRAME: usize = 16 * 1024;

/// Who the upload is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    /// hyper has asked for more, and the producer has none.
    Producing,
    /// hyper is not ready for the next frame.
    #[default]
    Sending,
    /// hyper has taken all that it will. The end may still be in a buffer.
    Done,
}

#[derive(Debug, Default)]
struct State {
    stage: Stage,
    /// When hyper last took a frame, if the upload is timed.
    moved: Option<Instant>,
    polled: bool,
    taken_whole: bool,
    error: Option<Error>,
}

/// The response side's view of an [`Upload`]. An empty body has nothing to share.
#[derive(Clone, Debug, Default)]
pub struct Progress(Option<Arc<Mutex<State>>>);

impl Progress {
    pub(crate) fn stage(&self) -> (Stage, Option<Instant>) {
        self.update(|state| (state.stage, state.moved)).unwrap_or((Stage::Done, None))
    }

    /// The phase of an attempt that has a connection and no response yet.
    #[must_use]
    pub fn phase(&self) -> Phase {
        let sent = self.update(|state| state.taken_whole).unwrap_or(true);
        if sent { Phase::Read } else { Phase::Send }
    }

    /// Whether hyper has asked for any of the body. Never true of an empty one.
    #[must_use]
    pub fn was_polled(&self) -> bool {
        self.update(|state| state.polled).unwrap_or(false)
    }

    /// The body's own error, which HTTP/2 would reduce to a reset.
    #[must_use]
    pub fn take_error(&self) -> Option<Error> {
        self.update(|state| state.error.take())?
    }

    fn update<T>(&self, update: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.0.as_ref().map(|state| update(&mut state.lock()))
    }
}

/// A request body that tracks its [`Progress`].
#[derive(Debug)]
pub struct Upload {
    body: Body,
    /// What is left of a frame that was too large to time.
    rest: Bytes,
    progress: Progress,
    timed: bool,
}

/// Stands in for the body's error, so that nothing in that error can pass for the connection's.
#[derive(Debug, thiserror::Error)]
#[error("the request body failed")]
#[non_exhaustive]
pub struct BodyFailed;

impl Upload {
    /// Wraps `body`. A `timed` one is handed out in small frames, for the send and read timeouts.
    #[must_use]
    pub fn new(body: Body, timed: bool) -> Self {
        let progress = Progress((!body.is_end_stream()).then(Arc::default));
        Self { body, rest: Bytes::new(), progress, timed }
    }

    /// A view of this upload that outlives it.
    #[must_use]
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) if self.timed && data.len() > TIMED_FRAME => self.rest = data,
                Some(Ok(data)) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(self.rest.len().min(TIMED_FRAME))))))
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BodyFailed;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyFailed>>> {
        let piece = self.poll_piece(cx);
        let mut failure = None;
        let piece = piece.map_err(|error| {
            failure = Some(error);
            BodyFailed
        });
        let ended = match &piece {
            Poll::Ready(Some(Ok(frame))) => frame.is_trailers() || self.is_end_stream(),
            Poll::Ready(None) => true,
            _ => false,
        };
        self.progress.update(|state| {
            state.taken_whole = ended;
            state.stage = if piece.is_pending() { Stage::Producing } else { Stage::Sending };
            state.moved = self.timed.then(Instant::now);
            state.polled = true;
            state.error = failure;
        });
        piece
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.rest.len() as u64)
    }
}

impl Drop for Upload {
    // hyper drops a body as soon as it is done with it, often without polling it to its end.
    fn drop(&mut self) {
        self.progress.update(|state| {
            state.stage = Stage::Done;
            state.moved = self.timed.then(Instant::now);
        });
    }
}
