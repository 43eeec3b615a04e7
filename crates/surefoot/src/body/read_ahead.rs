use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame, SizeHint};

use super::{Body, Kind};
use crate::Error;

/// Far more than an error page takes.
const MOST_READ_AHEAD: usize = 64 * 1024;

/// A body whose start has been read into memory.
pub(super) struct ReadAhead {
    data: BytesMut,
    /// Whatever followed the data: a frame too large to copy, or trailers.
    next: Option<Result<Frame<Bytes>, Error>>,
    /// `None` once it has ended.
    rest: Option<Body>,
}

impl Body {
    /// Reads a small body into memory, which frees its connection for reuse, and returns its data
    /// if that was all of it. The body reads as before, even if this is cancelled.
    pub(crate) async fn read_ahead(&mut self) -> Option<&[u8]> {
        if !matches!(self.0, Kind::ReadAhead(_)) {
            let rest = Some(std::mem::take(self));
            self.0 = Kind::ReadAhead(Box::new(ReadAhead { data: BytesMut::new(), next: None, rest }));
        }
        let Kind::ReadAhead(body) = &mut self.0 else { return None };
        poll_fn(|cx| body.poll_fill(cx)).await;
        body.rest.is_none().then_some(&body.data)
    }
}

impl ReadAhead {
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let (Some(rest), None) = (&mut self.rest, &self.next) {
            let next = ready!(Pin::new(rest).poll_frame(cx));
            match next.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(data) if self.data.len() + data.len() <= MOST_READ_AHEAD => self.data.extend_from_slice(data),
                Some(_) => self.next = next,
                None if matches!(next, Some(Err(_))) => {
                    self.rest = next.and_then(Result::err).map(Body::failed);
                    break;
                }
                None => (self.next, self.rest) = (next, None),
            }
        }
        Poll::Ready(())
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(self.data.split().freeze()))));
        }
        match (self.next.take(), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx),
            (next, _) => Poll::Ready(next),
        }
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.next.is_none() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        match (&self.next, &self.rest) {
            (None, None) => SizeHint::with_exact(self.data.len() as u64),
            _ => SizeHint::new(),
        }
    }
}
