//! A finished request, and its way from reqwest's types to the layers' and back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::response::Builder;
use http::{Extensions, Response, Version};
use reqwest::{ResponseBuilderExt, Url};
use surefoot::{Body, Deadline, Error, ErrorKind, Operation, OperationError, Phase, Provider};
use surefoot_hyper::adapter::prefetch;

use crate::redirect::{self, Repeat};
use crate::transport::ChosenVersion;
use crate::{Client, last_url};

/// A request that is ready to send. See [`RequestBuilder::build`](crate::RequestBuilder::build).
#[must_use = "a request does nothing until it is sent"]
pub struct Request(Box<Parts>);

/// Boxed, because every future on the way would otherwise hold a copy.
struct Parts {
    client: Client,
    inner: http::Request<Body>,
    url: Url,
    timeout: Option<Duration>,
    repeat: Option<Repeat>,
}

impl Request {
    pub(crate) fn new(
        client: Client,
        built: reqwest::Result<reqwest::Request>,
        extensions: Extensions,
        reopen: Option<Repeat>,
    ) -> Result<Self, Error> {
        let mut request = built.map_err(invalid)?;
        // Left in place, the timeout would start again with each attempt.
        let (url, timeout) = (request.url().clone(), request.timeout_mut().take());
        let (mut head, body) = http::Request::try_from(request).map_err(invalid)?.into_parts();
        head.extensions = extensions;
        if head.version != Version::default() {
            head.extensions.insert(ChosenVersion(head.version));
        }
        if !client.0.headers.is_empty() {
            let own = std::mem::replace(&mut head.headers, client.0.headers.clone());
            head.headers.extend(own);
        }
        let (body, repeat) = convert(body, reopen);
        Ok(Self(Box::new(Parts { client, inner: http::Request::from_parts(head, body), url, timeout, repeat })))
    }

    /// Makes this write an operation that can be stored before it is sent.
    ///
    /// # Errors
    ///
    /// As [`Operation::begin`].
    pub async fn begin(&mut self, provider: &Provider) -> Result<Operation, OperationError> {
        Operation::begin(provider, &mut self.0.inner).await
    }

    /// Makes this write the next try of a stored operation.
    ///
    /// # Errors
    ///
    /// As [`Operation::resume`].
    pub async fn resume(&mut self, operation: &Operation, provider: &Provider) -> Result<(), OperationError> {
        operation.resume(provider, &mut self.0.inner).await
    }

    /// Makes the call, and follows its redirects. [`report`](crate::report) says how it went.
    ///
    /// # Errors
    ///
    /// If no response arrived, or a redirect could not be followed. As with reqwest, a response
    /// with any status is not an error.
    pub async fn send(self) -> Result<reqwest::Response, Error> {
        let (call, url) = {
            let Parts { client, mut inner, url, timeout, repeat } = *self.0;
            if let Some(timeout) = timeout {
                inner.extensions_mut().get_or_insert_with(|| Deadline::after(timeout).or_inherited());
            }
            last_url::keep(url.clone());
            (redirect::follow(client, inner, repeat), url)
        };
        call.await.map(|(response, moved_to)| located(response, moved_to.unwrap_or(url)))
    }
}

/// The body, and the means to make it again for a redirect that keeps it.
fn convert(mut body: reqwest::Body, reopen: Option<Repeat>) -> (Body, Option<Repeat>) {
    if reopen.is_none() && body.as_bytes().is_some_and(<[u8]>::is_empty) {
        // A redirect needs no help to repeat nothing.
        return (Body::empty(), None);
    }
    let repeat = reopen.or_else(|| {
        body.as_bytes()?;
        // A body in memory gives up its buffer as one frame, at once and without a copy.
        let bytes = prefetch(&mut body).ok()?;
        Some(Arc::new(move || bytes.clone().into()))
    });
    (repeat.as_ref().map_or_else(|| Body::new(body), |repeat| repeat()), repeat)
}

fn located(mut response: Response<Body>, url: Url) -> reqwest::Response {
    // reqwest's extension for the URL can be made only on a builder.
    let mut carrier = Response::builder();
    let mut swap =
        |carrier: &mut Builder| carrier.extensions_mut().map(|held| std::mem::swap(held, response.extensions_mut()));
    swap(&mut carrier);
    swap(&mut carrier.url(url));
    response.map(|body| body.try_into_bytes().map_or_else(reqwest::Body::wrap, Into::into)).into()
}

fn invalid(error: reqwest::Error) -> Error {
    Error::new(ErrorKind::InvalidRequest, Phase::Queue, error.without_url())
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", self.0.inner.method()).finish_non_exhaustive()
    }
}
