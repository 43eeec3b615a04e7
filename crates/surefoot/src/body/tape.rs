//! Replays a request's body: lazily, up to a cap, and never with a false end.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;

use super::{Body, Kind, Reopen};
use crate::{Error, ErrorKind, Phase, Reason};

const DEFAULT_REPLAY_CAP: usize = 64 * 1024;
/// Frames shorter than this are gathered, since each costs a lock here and a header on the wire.
const SMALL_FRAME: usize = 1024;
const MOST_GATHERED: usize = 128;

type Next = Poll<Option<Result<Frame<Bytes>, Error>>>;

/// What is kept of a body in order to send it again.
pub(crate) struct Recording(Source);

enum Source {
    Memory(Bytes),
    Reopen(Reopen),
    Tape(Arc<Mutex<Tape>>),
}

impl Recording {
    /// Starts recording `body`, which must not have been read from, and is read as before.
    /// It `is_nested` if a layer above has a recording too, which reading ahead could overflow.
    #[inline]
    pub(crate) fn start(body: &mut Body, is_nested: bool) -> Self {
        Self::of_repeatable(body).unwrap_or_else(|| match &body.0 {
            Kind::Recorded(reader) if reader.is_unread() => Self(Source::Tape(reader.tape.clone())),
            _ => {
                let tape = Arc::new(Mutex::new(Tape::new(std::mem::take(body), !is_nested)));
                *body = Reader::body(&tape, 0);
                Self(Source::Tape(tape))
            }
        })
    }

    /// The recording of a body that can be read again without being consumed.
    #[inline]
    pub(crate) fn of_repeatable(body: &Body) -> Option<Self> {
        Some(Self(match &body.0 {
            Kind::Empty => Source::Memory(Bytes::new()),
            Kind::Full(bytes) => Source::Memory(bytes.clone()),
            Kind::Reopenable(_, open) => Source::Reopen(open.clone()),
            _ => return None,
        }))
    }

    pub(crate) fn set_cap(&self, cap: usize) {
        if let Source::Tape(tape) = &self.0 {
            tape.lock().cap = cap;
        }
    }

    /// Whether the body can be sent again from its start.
    pub(crate) fn check(&self) -> Result<(), Reason> {
        match &self.0 {
            Source::Tape(tape) => tape.lock().check(),
            _ => Ok(()),
        }
    }

    /// Whether a second reader can start without cutting off the first.
    pub(crate) fn is_complete(&self) -> bool {
        match &self.0 {
            Source::Tape(tape) => tape.lock().is_complete(),
            _ => true,
        }
    }

    /// Whether all of it is at hand, so that reading it takes no I/O.
    pub(crate) fn is_in_memory(&self) -> bool {
        !matches!(self.0, Source::Reopen(_)) && self.is_complete()
    }

    /// The error that the body's own source gave. HTTP/2 hides it behind a reset.
    pub(crate) fn failure(&self) -> Option<Error> {
        let Source::Tape(tape) = &self.0 else { return None };
        tape.lock().failure.as_ref().map(source_failed)
    }

    /// The body from its start. A transport may still be uploading the previous attempt's, so
    /// unless the recording is complete that reader is cut off with an error.
    pub(crate) fn rewind(&self) -> Result<Body, Reason> {
        Ok(match &self.0 {
            Source::Memory(bytes) => bytes.clone().into(),
            Source::Reopen(open) => Body(Kind::Reopenable(Box::new(open()), open.clone())),
            Source::Tape(shared) => {
                let mut tape = shared.lock();
                tape.check()?;
                tape.current += 1;
                let (current, waiting) = (tape.current, tape.waiting.take());
                drop(tape);
                if let Some(reader) = waiting {
                    reader.wake();
                }
                Reader::body(shared, current)
            }
        })
    }
}

struct Tape {
    /// `None` once it has ended.
    source: Option<Body>,
    /// The source's hint before any read. Every attempt reports it, and so is framed alike.
    size: SizeHint,
    /// The first frame is kept as it is. Later ones are copied, because a small slice can keep a
    /// large read buffer alive.
    first: Bytes,
    rest: Vec<u8>,
    gathers: bool,
    /// What followed the gathered frames. Nothing may act on it until a reader asks: a transport
    /// that is told of the end too soon takes the whole body for sent.
    ahead: Next,
    trailers: Option<HeaderMap>,
    cap: usize,
    overflowed: bool,
    failure: Option<Arc<Error>>,
    /// The one reader that may pull from the source.
    current: u32,
    waiting: Option<Waker>,
}

impl Tape {
    fn new(source: Body, gathers: bool) -> Self {
        Self {
            size: source.size_hint(),
            source: Some(source),
            first: Bytes::new(),
            rest: Vec::new(),
            gathers,
            ahead: Poll::Pending,
            trailers: None,
            cap: DEFAULT_REPLAY_CAP,
            overflowed: false,
            failure: None,
            current: 0,
            waiting: None,
        }
    }

    fn check(&self) -> Result<(), Reason> {
        match self {
            Self { failure: Some(_), .. } => Err(Reason::RequestBodyFailed),
            Self { overflowed: true, .. } => Err(Reason::BodyNotReplayable),
            _ => Ok(()),
        }
    }

    fn is_complete(&self) -> bool {
        self.source.is_none() && self.check().is_ok()
    }

    fn len(&self) -> usize {
        self.first.len() + self.rest.len()
    }

    fn recorded_from(&self, position: u64) -> Option<Bytes> {
        let position = usize::try_from(position).ok().filter(|&position| position < self.len())?;
        Some(match position.checked_sub(self.first.len()) {
            Some(position) => Bytes::copy_from_slice(&self.rest[position..]),
            None => self.first.slice(position..),
        })
    }

    #[inline(always)]
    fn record(&mut self, data: &Bytes) {
        if self.overflowed || self.len() + data.len() > self.cap {
            (self.overflowed, self.first, self.rest) = (true, Bytes::new(), Vec::new());
        } else if self.first.is_empty() {
            self.first = data.clone();
        } else {
            self.rest.extend_from_slice(data);
        }
        self.source.take_if(Body::has_ended);
    }

    /// The source's next frame.
    fn pull(&mut self, cx: &mut Context<'_>) -> Next {
        let mut next = match (std::mem::replace(&mut self.ahead, Poll::Pending), &mut self.source) {
            (Poll::Pending, Some(source)) => Pin::new(source).poll_frame(cx),
            (Poll::Pending, None) => return Poll::Ready(None),
            (ahead, _) => ahead,
        };
        if let Some(data) = data_of(&next) {
            self.record(data);
            if self.gathers && data.len() < SMALL_FRAME && !self.overflowed {
                self.gather(cx);
            }
        } else {
            self.note_no_data(&mut next, cx);
        }
        next
    }

    /// Records the small frames that are ready, which the reader then gets as one. It never passes
    /// the cap, so it cannot cost a retry.
    fn gather(&mut self, cx: &mut Context<'_>) {
        for _ in 0..MOST_GATHERED {
            let Some(source) = &mut self.source else { return };
            // Looked at where it lies, since moving a frame costs more than recording a small one.
            let next = Pin::new(source).poll_frame(cx);
            match data_of(&next) {
                Some(data) if data.len() < SMALL_FRAME && self.len() + data.len() <= self.cap => self.record(data),
                _ => return self.ahead = next,
            }
        }
    }

    #[inline(never)]
    fn note_no_data(&mut self, next: &mut Next, cx: &Context<'_>) {
        let Poll::Ready(last) = next else { return self.waiting = Some(cx.waker().clone()) };
        self.source = None;
        *last = last.take().map(|frame| {
            let frame = frame.map_err(|error| source_failed(self.failure.insert(Arc::new(error))))?;
            self.trailers = frame.trailers_ref().cloned();
            Ok(frame)
        });
    }
}

#[inline]
fn data_of(next: &Next) -> Option<&Bytes> {
    let Poll::Ready(Some(Ok(frame))) = next else { return None };
    frame.data_ref()
}

fn source_failed(failure: &Arc<Error>) -> Error {
    Error::new(ErrorKind::RequestBody, Phase::Send, Shared(failure.clone()))
}

/// One failure, told to both the transport and the caller.
#[derive(Debug)]
struct Shared(Arc<Error>);

impl std::fmt::Display for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the body's source gave an error")
    }
}

impl std::error::Error for Shared {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

pub(super) struct Reader {
    tape: Arc<Mutex<Tape>>,
    number: u32,
    position: u64,
    sent_trailers: bool,
}

impl Reader {
    fn body(tape: &Arc<Mutex<Tape>>, number: u32) -> Body {
        Body(Kind::Recorded(Self { tape: tape.clone(), number, position: 0, sent_trailers: false }))
    }

    fn is_unread(&self) -> bool {
        self.position == 0 && !self.sent_trailers
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Next {
        let mut tape = self.tape.lock();
        let is_at_source = self.number == tape.current && tape.source.is_some() && self.position >= tape.len() as u64;
        let next = if is_at_source { tape.pull(cx) } else { Poll::Ready(self.replay(&tape)) };
        if let Poll::Ready(Some(Ok(frame))) = &next {
            self.position += frame.data_ref().map_or(0, Bytes::len) as u64;
            self.sent_trailers |= frame.is_trailers();
        }
        next
    }

    #[inline(never)]
    fn replay(&self, tape: &Tape) -> Option<Result<Frame<Bytes>, Error>> {
        if self.number != tape.current && !tape.is_complete() {
            Some(Err(Error::new(ErrorKind::Cancelled, Phase::Send, "a later attempt has taken over this body")))
        } else if let Some(data) = tape.recorded_from(self.position) {
            Some(Ok(Frame::data(data)))
        } else if let Some(failure) = &tape.failure {
            Some(Err(source_failed(failure)))
        } else {
            tape.trailers.as_ref().filter(|_| !self.sent_trailers).map(|trailers| Ok(Frame::trailers(trailers.clone())))
        }
    }

    pub(super) fn is_end_stream(&self) -> bool {
        let tape = self.tape.lock();
        tape.source.is_none()
            && tape.failure.is_none()
            && (self.number == tape.current || !tape.overflowed)
            && self.position >= tape.len() as u64
            && (self.sent_trailers || tape.trailers.is_none())
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        let whole = &self.tape.lock().size;
        let mut left = SizeHint::new();
        left.set_lower(whole.lower().saturating_sub(self.position));
        if let Some(upper) = whole.upper() {
            left.set_upper(upper.saturating_sub(self.position));
        }
        left
    }
}
