//! The bottom of a stack: one attempt through reqwest.

use std::error::Error as _;
use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper_util::client::legacy;
use surefoot::transport::{Dispatch, Signals};
use surefoot::{Body, ConfigError, Error, ErrorKind, HttpBody, Phase};
use surefoot_hyper::adapter::{self, Progress, Upload};
use tower::Service;

use crate::configured::{Configured, has_read_timeout};
use crate::last_url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Answer = Result<Response<Body>, Error>;

/// Sends each request once through reqwest, and reports how far a failed one got.
///
/// It is always ready, follows no redirects, and its clones share one connection pool. Its errors
/// hold no URL, since a query can hold a secret.
#[derive(Clone)]
pub struct Transport {
    pub(crate) http: reqwest::Client,
    pub(crate) configured: Configured,
    has_read_timeout: bool,
    signals: Signals,
}

/// The version that the caller asked for, unlike the one with which a forwarded request arrived.
#[derive(Clone, Copy)]
pub(crate) struct ChosenVersion(pub(crate) Version);

impl Transport {
    /// Builds the reqwest client, with its retries and redirects off.
    ///
    /// A builder with no `connect_timeout` gets one of 10 s. A dial that fails proves that nothing
    /// was sent, but one that is still running when time is up cannot be told from a slow server.
    ///
    /// # Errors
    ///
    /// If reqwest cannot build the client.
    pub fn new(builder: reqwest::ClientBuilder) -> Result<Self, ConfigError> {
        let configured = Configured::of(&builder);
        let builder = if configured.connect_timeout { builder } else { builder.connect_timeout(CONNECT_TIMEOUT) };
        let built = builder.retry(reqwest::retry::never()).redirect(reqwest::redirect::Policy::none()).build();
        let http = built.map_err(|error| {
            ConfigError::new(format!("reqwest cannot build its client: {}", error.source().unwrap_or(&error)))
        })?;
        Ok(Self { has_read_timeout: has_read_timeout(&http), http, configured, signals: Signals::default() })
    }

    /// Renames the cross-hop headers, or turns them off.
    #[must_use]
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }

    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold the request twice")]
    fn send(self, dispatch: Dispatch, mut request: Request<Body>) -> impl Future<Output = Answer> {
        async move {
            adapter::prepare(&mut request)
                .map_err(|why| dispatch.fail(ErrorKind::InvalidRequest, Phase::Queue, why))?;
            if let Some(&ChosenVersion(version)) = request.extensions().get() {
                *request.version_mut() = version;
            }
            // reqwest does not say when it has a connection.
            dispatch.enter(Phase::Unknown)?;
            self.signals.write(&dispatch, &mut request);

            let request = request.map(|body| Upload::new(body, false));
            let upload = request.body().progress();
            let fail = |error| fail(&dispatch, &upload, error);
            let request = request.map(|body| if body.is_end_stream() { "".into() } else { reqwest::Body::wrap(body) });
            let mut response = self.http.execute(into_reqwest(request).map_err(fail)?);
            let response = poll_fn(|cx| {
                dispatch.enter(phase(&upload))?;
                response.poll_unpin(cx).map_err(fail)
            });
            let response = Response::from(response.await?);

            self.signals.read(&dispatch, response.headers());
            let broke = move |error| blame(&dispatch, &upload, ErrorKind::Network, Phase::Body, error);
            Ok(response.map(|body| match self.has_read_timeout {
                // Looking at the body would start that timer before anyone is reading.
                true => Body::new(body.map_err(broke)),
                false => adapter::prefetch(body).map_or_else(|body| Body::new(body.map_err(broke)), Body::from),
            }))
        }
    }
}

impl<B: HttpBody> Service<Request<B>> for Transport {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        Box::pin(self.clone().send(Dispatch::take(&mut request), request.map(Body::new)))
    }
}

/// reqwest's own would show its default headers.
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("signals", &self.signals).finish_non_exhaustive()
    }
}

fn into_reqwest(request: Request<reqwest::Body>) -> reqwest::Result<reqwest::Request> {
    let Some(url) = last_url::take(request.uri()) else { return request.try_into() };
    let (head, body) = request.into_parts();
    let mut request = reqwest::Request::new(head.method, url);
    (*request.headers_mut(), *request.version_mut(), *request.body_mut()) = (head.headers, head.version, Some(body));
    Ok(request)
}

fn phase(upload: &Progress) -> Phase {
    if upload.was_polled() { upload.phase() } else { Phase::Unknown }
}

/// reqwest's `is_connect` searches the whole chain, so only the direct source is trusted here.
fn fail(dispatch: &Dispatch, upload: &Progress, error: reqwest::Error) -> Error {
    let (kind, phase) = match error.source().and_then(|cause| cause.downcast_ref::<legacy::Error>()) {
        Some(cause) => adapter::classify(cause, upload),
        None if error.is_builder() => (ErrorKind::InvalidRequest, Phase::Queue),
        None => (ErrorKind::Other, phase(upload)),
    };
    blame(dispatch, upload, kind, phase, error)
}

fn blame(dispatch: &Dispatch, upload: &Progress, kind: ErrorKind, phase: Phase, error: reqwest::Error) -> Error {
    match upload.take_error() {
        Some(own) => dispatch.fail(ErrorKind::RequestBody, Phase::Send, own),
        None => dispatch.fail(if error.is_timeout() { ErrorKind::Timeout } else { kind }, phase, error.without_url()),
    }
}
