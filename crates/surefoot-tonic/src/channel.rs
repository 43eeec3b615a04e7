//! The top of a stack: what a generated client calls.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response, Uri, uri};
use http_body_util::BodyExt;
use surefoot::transport::grpc_timeout;
use surefoot::{Body, Client, ClientBuilder, ConfigError, Deadline, Error, HttpBody};
use tonic::Status;
use tower::Service;

use crate::Transport;
use crate::status::{into_result, status};

/// Stands in for tonic's `Channel` in a generated client, with the layers in between.
///
/// It gives each failure a `Status` with the right code and a [report](crate::report), and turns
/// `Request::set_timeout` into the call's deadline. That timeout replaces the stack's own duration,
/// but never outlasts the deadline of the request being served.
#[derive(Clone, Debug)]
pub struct Channel<S = Client> {
    stack: S,
}

impl Channel {
    /// Puts the layers of `policy` over a tonic channel.
    ///
    /// # Errors
    ///
    /// If the policy's settings cannot work together.
    pub fn new(policy: ClientBuilder, channel: tonic::transport::Channel) -> Result<Self, ConfigError> {
        policy.build(Transport::new(channel)).map(Self::over)
    }
}

impl<S> Channel<S> {
    /// Takes a stack of your own: a [`Client`] over a pool, or layers over a [`Transport`].
    pub fn over(stack: S) -> Self {
        Self { stack }
    }
}

impl<S, B> Service<Request<B>> for Channel<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Error>,
    B: HttpBody,
{
    type Response = Response<tonic::body::Body>;
    type Error = Status;
    type Future = ChannelFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.stack.poll_ready(cx).map_err(status)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        if let Some(timeout) = grpc_timeout(request.headers()) {
            request.extensions_mut().get_or_insert_with(|| Deadline::after(timeout).or_inherited());
        }
        if let Some(uri) = with_destination(request.uri()) {
            *request.uri_mut() = uri;
        }
        ChannelFuture { future: self.stack.call(request.map(Body::new)) }
    }
}

/// Retry budgets and cool-downs are kept for each authority, and a generated client's URI has none.
/// The service's name stands in, so that one service's outage spends no other's budget. tonic
/// replaces it with the endpoint's, and the scheme keeps any other transport from dialling it.
fn with_destination(uri: &Uri) -> Option<Uri> {
    let path = uri.path_and_query().filter(|_| uri.authority().is_none())?;
    let service = path.path().as_bytes().rsplit(|&byte| byte == b'/').nth(1)?;
    let mut parts = uri::Parts::default();
    parts.scheme = Some("grpc".try_into().ok()?);
    parts.authority = Some(service.try_into().ok()?);
    parts.path_and_query = Some(path.clone());
    Uri::from_parts(parts).ok()
}

pin_project_lite::pin_project! {
    /// The future of [`Channel`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ChannelFuture<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future<Output = Result<Response<Body>, Error>>> Future for ChannelFuture<F> {
    type Output = Result<Response<tonic::body::Body>, Status>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let response = ready!(self.project().future.poll(cx)).map_err(status).and_then(into_result);
        Poll::Ready(response.map(|response| response.map(|body| tonic::body::Body::new(body.map_err(status)))))
    }
}

impl<F> fmt::Debug for ChannelFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelFuture").finish_non_exhaustive()
    }
}
