//! The one body type, and what records it and bounds it in time.

mod read_ahead;
mod tape;
mod timed;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tower::BoxError;

pub(crate) use self::tape::Recording;
pub(crate) use self::timed::Timed;
use crate::cast::cast;
use crate::{Error, ErrorKind, HttpBody, Phase};

/// The body of the responses that the layers return, and of the requests that they can replay.
///
/// The layers accept any body. One that is already in memory (`Body::from`, a `String`, a
/// `Full<Bytes>`) can always be replayed. A stream is recorded as the transport reads it, up to
/// the [replay cap](crate::RetryPolicyLayer::replay_cap); past that it is sent once, unless it is
/// [reopenable](Self::reopenable). Within the cap, small frames that are ready are read together.
#[derive(Default)]
pub struct Body(Kind);

type Reopen = Arc<dyn Fn() -> Body + Send + Sync>;

#[derive(Default)]
enum Kind {
    #[default]
    Empty,
    Full(Bytes),
    /// The lock makes a body `Sync` that is only `Send`. Polling does not take it.
    Stream(Mutex<UnsyncBoxBody<Bytes, Error>>),
    Recorded(tape::Reader),
    Reopenable(Box<Body>, Reopen),
    ReadAhead(Box<read_ahead::ReadAhead>),
    Failed(Error),
}

impl Body {
    /// Wraps any HTTP body.
    #[inline(always)]
    pub fn new(body: impl HttpBody) -> Self {
        cast::<Self, _>(body)
            .or_else(|body| cast::<String, _>(body).map(Self::from))
            .or_else(|body| cast::<Full<Bytes>, _>(body).map(|full| full.into_inner().unwrap_or_default().into()))
            .unwrap_or_else(Self::stream)
    }

    /// A body with no content.
    #[must_use]
    pub fn empty() -> Self {
        Self(Kind::Empty)
    }

    /// A body that is opened anew for each attempt and never recorded, so that an upload of any
    /// size is retried in flat memory. `open` must give the same content every time; if it fails,
    /// the call fails with [`ErrorKind::RequestBody`].
    pub fn reopenable<B: HttpBody, E: Into<BoxError>>(open: impl Fn() -> Result<B, E> + Send + Sync + 'static) -> Self {
        let open: Reopen = Arc::new(move || match open() {
            Ok(body) => Self::new(body),
            Err(error) => Self::failed(Error::new(ErrorKind::RequestBody, Phase::Body, error)),
        });
        Self(Kind::Reopenable(Box::new(open()), open))
    }

    /// Reads the whole body into memory.
    ///
    /// # Errors
    ///
    /// If the body fails, passes its deadline, or is longer than `limit` bytes.
    pub async fn bytes(self, limit: usize) -> Result<Bytes, Error> {
        let collected = http_body_util::Limited::new(self, limit).collect().await;
        collected.map(|all| all.to_bytes()).map_err(|error| match error.is::<http_body_util::LengthLimitError>() {
            true => Error::new(ErrorKind::BodyTooLarge, Phase::Body, format!("the limit is {limit} bytes")),
            false => body_error(error),
        })
    }

    /// Its content, if all of that is in memory.
    ///
    /// # Errors
    ///
    /// Gives back any other body, unread.
    #[inline]
    pub fn try_into_bytes(self) -> Result<Bytes, Self> {
        match self.0 {
            Kind::Empty => Ok(Bytes::new()),
            Kind::Full(bytes) => Ok(bytes),
            other => Err(Self(other)),
        }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self(Kind::Failed(error))
    }

    /// `is_end_stream`, without the lock that a shared reference needs.
    #[inline]
    fn has_ended(&mut self) -> bool {
        match &mut self.0 {
            Kind::Stream(body) => http_body::Body::is_end_stream(body.get_mut()),
            _ => http_body::Body::is_end_stream(self),
        }
    }

    /// Whether reading it can take time.
    #[inline]
    pub(crate) fn can_stall(body: &impl HttpBody) -> bool {
        let any: &dyn std::any::Any = body;
        let in_memory = any.is::<String>()
            || any.is::<Full<Bytes>>()
            || any.downcast_ref().is_some_and(|body: &Self| matches!(body.0, Kind::Full(_)));
        !(in_memory || body.is_end_stream())
    }

    #[inline]
    fn stream(body: impl HttpBody) -> Self {
        if body.is_end_stream() {
            return Self::empty();
        }
        Self(Kind::Stream(Mutex::new(UnsyncBoxBody::new(Normalized { body }))))
    }
}

fn body_error(error: impl Into<BoxError>) -> Error {
    match error.into().downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::new(ErrorKind::Other, Phase::Body, error),
    }
}

pin_project_lite::pin_project! {
    /// Converts data and errors. Unlike `map_frame`, it keeps the size hint, which decides framing.
    struct Normalized<B> {
        #[pin]
        body: B,
    }
}

impl<B: HttpBody> http_body::Body for Normalized<B> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = self.project().body.poll_frame(cx).map_err(body_error);
        frame.map_ok(|frame| {
            frame.map_data(|data| cast(data).unwrap_or_else(|mut data: B::Data| data.copy_to_bytes(data.remaining())))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match &mut self.0 {
            Kind::Stream(body) => Pin::new(body.get_mut()).poll_frame(cx),
            Kind::Recorded(reader) => reader.poll_frame(cx),
            Kind::Reopenable(body, _) => Pin::new(&mut **body).poll_frame(cx),
            Kind::ReadAhead(body) => body.poll_frame(cx),
            whole => Poll::Ready(match std::mem::take(whole) {
                Kind::Full(bytes) => Some(Ok(Frame::data(bytes))),
                Kind::Failed(error) => {
                    // A second poll must not look like a clean end either.
                    *whole = Kind::Failed(Error::bare(error.kind(), error.phase()));
                    Some(Err(error))
                }
                _ => None,
            }),
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Empty => true,
            Kind::Full(_) | Kind::Failed(_) => false,
            Kind::Stream(body) => body.lock().is_end_stream(),
            Kind::Recorded(reader) => reader.is_end_stream(),
            Kind::Reopenable(body, _) => body.is_end_stream(),
            Kind::ReadAhead(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Empty => SizeHint::with_exact(0),
            Kind::Full(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Kind::Stream(body) => body.lock().size_hint(),
            Kind::Recorded(reader) => reader.size_hint(),
            Kind::Reopenable(body, _) => body.size_hint(),
            Kind::ReadAhead(body) => body.size_hint(),
            Kind::Failed(_) => SizeHint::new(),
        }
    }
}

impl From<Bytes> for Body {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        Self(if bytes.is_empty() { Kind::Empty } else { Kind::Full(bytes) })
    }
}

macro_rules! from_bytes {
    ($($source:ty),+) => {$(
        impl From<$source> for Body {
            #[inline]
            fn from(content: $source) -> Self {
                Bytes::from(content).into()
            }
        }
    )+};
}
from_bytes!(String, Vec<u8>, &'static str, &'static [u8]);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
