use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Request;
use tower_service::Service;

use crate::transport::Dispatch;
use crate::{Body, Error, HttpService, Phase};

/// Always ready. It waits for the inner service inside each attempt, where the deadline bounds the
/// wait and a failure to get ready is that attempt's, not the end of the service.
#[derive(Clone)]
pub(super) struct WhenReady<S>(pub(super) S);

impl<S: HttpService + Clone> WhenReady<S> {
    pub(super) fn send(&self, request: Request<Body>) -> WhenReadyFuture<S, S::Future> {
        WhenReadyFuture::Readying { service: self.0.clone(), request: Some(request), queued: None }
    }
}

impl<S: HttpService + Clone> Service<Request<Body>> for WhenReady<S> {
    type Response = S::Response;
    type Error = Error;
    type Future = WhenReadyFuture<S, S::Future>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.send(request)
    }
}

pin_project_lite::pin_project! {
    #[project = Projection]
    pub(super) enum WhenReadyFuture<S, F> {
        Readying { service: S, request: Option<Request<Body>>, queued: Option<Dispatch> },
        Called { #[pin] future: F },
    }
}

impl<S: HttpService> Future for WhenReadyFuture<S, S::Future> {
    type Output = Result<S::Response, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let future = match self.as_mut().project() {
                Projection::Called { future } => return future.poll(cx).map_err(Error::adopt),
                Projection::Readying { service, request, queued } => {
                    let readiness = service.poll_ready(cx);
                    if let (Poll::Pending, None, Some(request)) = (&readiness, &queued, &request) {
                        queued.insert(Dispatch::of(request)).enter(Phase::Queue)?;
                    }
                    ready!(readiness).map_err(Error::unready)?;
                    queued.as_ref().map_or(Ok(()), |queued| queued.enter(Phase::Unknown))?;
                    service.call(request.take().expect("polled after completion"))
                }
            };
            self.set(Self::Called { future });
        }
    }
}
