//! What a script does with one attempt.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use surefoot::{Body, Error, ErrorKind, Phase};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) applies: bool,
    pub(crate) delay: Duration,
    /// How many bytes of the request to read before acting, if not all.
    pub(crate) read_limit: Option<usize>,
    pub(crate) times: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Answer(Box<Answer>),
    Fail(Fault),
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Refuse,
    DialTimeout,
    Reset,
    Close,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) chunks: Vec<Bytes>,
    /// The pause before each chunk, for a body that is streamed.
    pub(crate) gap: Option<Duration>,
    pub(crate) trailers: HeaderMap,
    pub(crate) cut: bool,
}

impl Step {
    pub(crate) fn new(action: Action, applies: bool) -> Self {
        Self { action, applies, delay: Duration::ZERO, read_limit: None, times: 1 }
    }

    /// Whether the request never reaches the application.
    pub(crate) fn turns_away(&self) -> bool {
        matches!(self.action, Action::Fail(Fault::Refuse | Fault::DialTimeout))
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::from(match fault {
            Fault::Refuse => io::ErrorKind::ConnectionRefused,
            Fault::DialTimeout => io::ErrorKind::TimedOut,
            Fault::Reset => io::ErrorKind::ConnectionReset,
            Fault::Close => io::ErrorKind::UnexpectedEof,
        })
    }
}

impl Answer {
    pub(crate) fn into_response(mut self) -> Response<Body> {
        let (status, headers) = (self.status, std::mem::take(&mut self.headers));
        let mut response = Response::new(self.into_body());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response
    }

    fn into_body(self) -> Body {
        if self.gap.is_none() && self.trailers.is_empty() && !self.cut {
            return self.chunks.into_iter().next().map_or_else(Body::empty, Body::from);
        }
        let gap = self.gap.unwrap_or_default();
        let data = stream::iter(self.chunks).then(move |chunk| async move {
            pause(gap).await;
            Ok(Frame::data(chunk))
        });
        let end = stream::once(async move {
            if self.cut {
                // Lets a server flush what came before; hyper discards it on a body error.
                tokio::task::yield_now().await;
                let reset = io::Error::from(Fault::Reset);
                return Some(Err(Error::new(ErrorKind::Network, Phase::Body, reset)));
            }
            (!self.trailers.is_empty()).then(|| Ok(Frame::trailers(self.trailers)))
        });
        Body::new(StreamBody::new(data.chain(end.filter_map(std::future::ready))))
    }
}

/// Sleeps, except that no time at all does not wait for the timer's next tick.
pub(crate) async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}
