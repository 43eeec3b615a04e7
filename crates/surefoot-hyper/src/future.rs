use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::{Request, Response};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper_util::client::legacy::{
    self,
    connect::{CaptureConnection, capture_connection},
};
use surefoot::{Body, Error, ErrorKind, Phase, transport::Dispatch};

use crate::{
    classify::classify,
    download::Download,
    host::copy_host,
    prepare::prepare,
    service::Shared,
    timeouts::Expired,
    upload::{Progress, Upload},
    watchdog::Watchdog,
};

/// The response to one attempt. Nothing is sent until it is polled.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture(Option<Result<Exchange, Error>>);

struct Exchange {
    response: legacy::ResponseFuture,
    /// Watches for the checkout, until it has happened. Before it, the future owns the request.
    checkout: Option<CaptureConnection>,
    dispatch: Dispatch,
    transport: Arc<Shared>,
    upload: Progress,
    watchdog: Watchdog,
}

impl ResponseFuture {
    pub(crate) fn new(transport: Arc<Shared>, dispatch: Dispatch, request: Request<Body>) -> Self {
        Self(Some(Exchange::new(transport, dispatch, request)))
    }
}

impl Future for ResponseFuture {
    type Output = Result<Response<Body>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let head = match &mut self.0 {
            Some(Ok(exchange)) => Some(ready!(exchange.poll_head(cx))),
            _ => None,
        };
        // Taken at once, so that a failed exchange lets go of its connection.
        let exchange = self.0.take().expect("polled after completion")?;
        Poll::Ready(head.expect("a live exchange was polled").map(|head| exchange.finish(head)))
    }
}

impl Exchange {
    fn new(transport: Arc<Shared>, dispatch: Dispatch, mut request: Request<Body>) -> Result<Self, Error> {
        prepare(&mut request).map_err(|invalid| dispatch.fail(ErrorKind::InvalidRequest, Phase::Queue, invalid))?;
        if transport.is_http1(&request) {
            copy_host(&mut request);
        }
        transport.signals.write(&dispatch, &mut request);

        let timeouts = transport.timeouts;
        let mut request = request.map(|body| Upload::new(body, timeouts.bounds_gaps()));
        Ok(Self {
            checkout: Some(capture_connection(&mut request)),
            upload: request.body().progress(),
            response: transport.client.request(request),
            watchdog: Watchdog::new(timeouts.send, timeouts.read),
            dispatch,
            transport,
        })
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<Incoming>, Error>> {
        if self.checkout.is_some() {
            // This poll may hand the request to a connection, so say so first.
            self.dispatch.enter(Phase::Send)?;
        }
        if let Poll::Ready(head) = Pin::new(&mut self.response).poll(cx) {
            return Poll::Ready(head.map_err(|error| self.fail(error)));
        }
        self.checkout.take_if(|checkout| checkout.connection_metadata().is_some());
        if self.checkout.is_some() {
            self.dispatch.enter(Phase::Connect)?;
            return Poll::Pending;
        }
        self.dispatch.enter(self.upload.phase())?;

        let expired = ready!(self.watchdog.poll(&self.upload, cx));
        let phase = if matches!(expired, Expired::Send(_)) { Phase::Send } else { Phase::Read };
        Poll::Ready(Err(self.dispatch.fail(ErrorKind::Timeout, phase, expired)))
    }

    fn fail(&self, error: legacy::Error) -> Error {
        if let Some(cause) = self.upload.take_error() {
            return self.dispatch.fail(ErrorKind::RequestBody, Phase::Send, cause);
        }
        let (kind, phase) = classify(&error, &self.upload);
        self.dispatch.fail(kind, phase, error)
    }

    fn finish(self, head: Response<Incoming>) -> Response<Body> {
        let Self { dispatch, transport, upload, watchdog, .. } = self;
        transport.signals.read(&dispatch, head.headers());
        head.map(|body| {
            if body.is_end_stream() {
                return Body::empty();
            }
            Body::new(Download { body, dispatch, upload, watchdog: watchdog.into_body_watchdog() })
        })
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
