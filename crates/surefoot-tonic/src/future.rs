//! One attempt on a channel, from its start to the end of its response.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{HeaderName, Request, Response};
use http_body_util::BodyExt;
use surefoot::transport::{Dispatch, Signals};
use surefoot::{Body, Ending, Error, ErrorKind, Phase};
use tokio::runtime::Handle;
use tonic::transport::channel::{Channel, ResponseFuture};
use tonic::{Code, Status};
use tower::{BoxError, Service};

use crate::classify::classify;
use crate::watch::Watch;

const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// How long hyper is given to notice that a body was broken off. It does so at once, unless the
/// server has stopped reading.
const BREAK_OFF_GRACE: Duration = Duration::from_secs(5);

/// The future of [`Transport`](crate::Transport).
#[must_use = "dropping it cancels the call"]
pub struct TransportFuture(Option<Result<Exchange, Error>>);

pub(crate) struct Exchange {
    /// `None` once it has resolved.
    head: Option<ResponseFuture>,
    dispatch: Dispatch,
    watch: Watch,
    signals: Signals,
    states_timeout: bool,
}

impl TransportFuture {
    pub(crate) fn new(exchange: Result<Exchange, Error>) -> Self {
        Self(Some(exchange))
    }
}

impl Future for TransportFuture {
    type Output = Result<Response<Body>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let head = match &mut self.0 {
            Some(Ok(exchange)) => Some(ready!(exchange.poll_head(cx))),
            _ => None,
        };
        let exchange = self.0.take().expect("polled after completion")?;
        Poll::Ready(head.expect("a live exchange was polled").and_then(|head| exchange.finish(head)))
    }
}

impl Exchange {
    pub(crate) fn start(channel: &mut Channel, signals: Signals, mut request: Request<Body>) -> Result<Self, Error> {
        let dispatch = Dispatch::take(&mut request);
        // The channel queues the call at once, and its worker sends it.
        dispatch.enter(Phase::Unknown)?;
        signals.write(&dispatch, &mut request);
        let states_timeout = request.headers().contains_key(GRPC_TIMEOUT);
        let (parts, body) = request.into_parts();
        let (watch, body) = Watch::start(body);
        let head = Some(channel.call(Request::from_parts(parts, body)));
        Ok(Self { head, dispatch, watch, signals, states_timeout })
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<tonic::body::Body>, Error>> {
        self.dispatch.enter(self.watch.phase())?;
        // Polled now, the channel's timer would cancel the stream before it could be broken off.
        if self.watch.is_midway()
            && let Some(kind) = self.expired()
        {
            return Poll::Ready(Err(self.fail(kind, Phase::Send, "the request's stream had not ended")));
        }
        let head = ready!(Pin::new(self.head.as_mut().expect("polled after completion")).poll(cx));
        self.head = None;
        Poll::Ready(head.map_err(|error| {
            let (kind, phase) = classify(&error, &self.watch);
            self.fail(kind, phase, error)
        }))
    }

    fn finish(self, response: Response<tonic::body::Body>) -> Result<Response<Body>, Error> {
        self.signals.read(&self.dispatch, response.headers());
        let response = Ok(response);
        if let Ending::Grpc(code) = Ending::of(&response)
            && let code @ (Code::Cancelled | Code::DeadlineExceeded) = i32::from(code).into()
            && let Some(kind) = self.expired()
        {
            return Err(self.fail(kind, Phase::Read, Status::new(code, "the server's timer ended the call")));
        }
        let fail = move |status: Status| self.fail(ErrorKind::Network, Phase::Body, status);
        response.map(|response| response.map(|body| Body::new(body.map_err(fail))))
    }

    fn fail(&self, kind: ErrorKind, phase: Phase, cause: impl Into<BoxError>) -> Error {
        match self.watch.upload.take_error() {
            Some(own) => self.dispatch.fail(ErrorKind::RequestBody, Phase::Send, own),
            None => self.dispatch.fail(self.expired().unwrap_or(kind), phase, cause),
        }
    }

    /// The channel and the server each run a timer from `grpc-timeout`, and give `CANCELLED` or a
    /// reset when it fires. If one is heard before ours, the call still ends as ours would end it.
    fn expired(&self) -> Option<ErrorKind> {
        self.dispatch.expired().filter(|_| self.states_timeout)
    }
}

/// Dropping `head` resets the stream with `CANCEL`, which a tonic server shows its handler as the
/// clean end of the messages, so half an upload would be applied as if it were whole. The body is
/// failed first. That also stops a bidirectional call from sending on after its deadline.
impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.watch.is_midway() || (self.head.is_none() && self.expired().is_none()) {
            return;
        }
        let reset = self.watch.break_off();
        if let (Some(head), Ok(runtime)) = (self.head.take(), Handle::try_current()) {
            runtime.spawn(async move {
                _ = tokio::time::timeout(BREAK_OFF_GRACE, reset).await;
                drop(head);
            });
        }
    }
}

impl fmt::Debug for TransportFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportFuture").finish_non_exhaustive()
    }
}
