//! The bottom of a stack: one attempt on a tonic channel.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use http_body_util::BodyExt;
use surefoot::transport::{Dispatch, Signals};
use surefoot::{Body, Ending, Error, ErrorKind, HttpBody, Phase};
use tonic::transport::channel::{Channel, ResponseFuture};
use tonic::{Code, Status};
use tower::{BoxError, Service};

use crate::classify::{Watch, classify};

/// Sends each call once on a tonic channel, and reports how far a failed one got.
///
/// Give the channel's `Endpoint` a `connect_timeout`. A dial that fails proves that nothing was
/// sent, but one that is still running when time is up cannot be told from a slow server.
#[derive(Clone, Debug)]
pub struct Transport {
    channel: Channel,
    signals: Signals,
}

impl Transport {
    /// With every cross-hop signal on.
    #[must_use]
    pub fn new(channel: Channel) -> Self {
        Self { channel, signals: Signals::default() }
    }

    /// Renames the cross-hop headers, or turns them off.
    #[must_use]
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }

    fn send(&mut self, mut request: Request<Body>) -> Result<Exchange, Error> {
        let dispatch = Dispatch::of(&request);
        // The channel queues the call at once, and its worker sends it.
        dispatch.enter(Phase::Unknown)?;
        self.signals.write(&dispatch, &mut request);
        let states_timeout = request.headers().contains_key("grpc-timeout");
        let (head, body) = request.into_parts();
        let (watch, body) = Watch::start(body);
        let response = self.channel.call(Request::from_parts(head, body));
        Ok(Exchange { response, dispatch, watch, signals: self.signals.clone(), states_timeout })
    }
}

impl<B: HttpBody> Service<Request<B>> for Transport {
    type Response = Response<Body>;
    type Error = Error;
    type Future = TransportFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.channel.poll_ready(cx).map_err(|error| Error::new(ErrorKind::Network, Phase::Queue, error))
    }

    fn call(&mut self, request: Request<B>) -> TransportFuture {
        TransportFuture(Some(self.send(request.map(Body::new))))
    }
}

/// The future of [`Transport`].
#[must_use = "dropping it cancels the call"]
pub struct TransportFuture(Option<Result<Exchange, Error>>);

struct Exchange {
    response: ResponseFuture,
    dispatch: Dispatch,
    watch: Watch,
    signals: Signals,
    states_timeout: bool,
}

impl Future for TransportFuture {
    type Output = Result<Response<Body>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let head = match &mut self.0 {
            Some(Ok(exchange)) => {
                exchange.dispatch.enter(exchange.watch.phase())?;
                Some(ready!(Pin::new(&mut exchange.response).poll(cx)))
            }
            _ => None,
        };
        let exchange = self.0.take().expect("polled after completion")?;
        Poll::Ready(match head.expect("a live exchange was polled") {
            Ok(response) => exchange.finish(response),
            Err(error) => {
                let (kind, phase) = classify(&error, &exchange.watch);
                Err(exchange.fail(kind, phase, error))
            }
        })
    }
}

impl Exchange {
    fn finish(self, response: Response<tonic::body::Body>) -> Result<Response<Body>, Error> {
        self.signals.read(&self.dispatch, response.headers());
        let response = Ok(response);
        if let Ending::Grpc(code) = Ending::of(&response)
            && matches!(i32::from(code).into(), Code::Cancelled | Code::DeadlineExceeded)
            && let Some(kind) = self.expired()
        {
            let cause = Status::new(i32::from(code).into(), "the server's timer ended the call");
            return Err(self.dispatch.fail(kind, Phase::Read, cause));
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

impl fmt::Debug for TransportFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportFuture").finish_non_exhaustive()
    }
}
