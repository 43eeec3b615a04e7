//! reqwest's request builder, with a `send` that goes through the layers.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Version};
use surefoot::{Body, Error};
use tower::BoxError;

use crate::redirect::Repeat;
use crate::{Client, Request};

/// Builds a request, with the methods of `reqwest::RequestBuilder`.
#[must_use = "a request does nothing until it is sent"]
pub struct RequestBuilder {
    client: Client,
    inner: reqwest::RequestBuilder,
    extensions: Extensions,
    reopen: Option<Repeat>,
}

impl RequestBuilder {
    pub(crate) fn new(client: Client, inner: reqwest::RequestBuilder) -> Self {
        Self { client, inner, extensions: Extensions::new(), reopen: None }
    }

    fn map(self, change: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder) -> Self {
        Self { inner: change(self.inner), ..self }
    }

    /// Adds a header.
    pub fn header<K, V>(self, name: K, value: V) -> Self
    where
        HeaderName: TryFrom<K, Error: Into<http::Error>>,
        HeaderValue: TryFrom<V, Error: Into<http::Error>>,
    {
        self.map(|request| request.header(name, value))
    }

    /// Sets several headers.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.map(|request| request.headers(headers))
    }

    /// Sets `Authorization: Basic`.
    pub fn basic_auth(self, username: impl Display, password: Option<impl Display>) -> Self {
        self.map(|request| request.basic_auth(username, password))
    }

    /// Sets `Authorization: Bearer`.
    pub fn bearer_auth(self, token: impl Display) -> Self {
        self.map(|request| request.bearer_auth(token))
    }

    /// Sets the HTTP version.
    pub fn version(self, version: Version) -> Self {
        self.map(|request| request.version(version))
    }

    /// Sets the deadline of the whole call: attempts, waits, redirects and the response's body. It
    /// replaces the client's own, but never outlasts the deadline of the request being served.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.map(|request| request.timeout(timeout))
    }

    /// Adds to the URL's query.
    #[cfg(feature = "query")]
    pub fn query(self, query: &(impl serde::Serialize + ?Sized)) -> Self {
        self.map(|request| request.query(query))
    }

    /// Sets the body. One in memory can always be replayed, and a stream up to the replay cap.
    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        self.map(|request| request.body(body))
    }

    /// Sets a JSON body.
    #[cfg(feature = "json")]
    pub fn json(self, json: &(impl serde::Serialize + ?Sized)) -> Self {
        self.map(|request| request.json(json))
    }

    /// Sets a URL-encoded form as the body.
    #[cfg(feature = "form")]
    pub fn form(self, form: &(impl serde::Serialize + ?Sized)) -> Self {
        self.map(|request| request.form(form))
    }

    /// Sets a multipart form as the body, which is a stream.
    #[cfg(feature = "multipart")]
    pub fn multipart(self, form: reqwest::multipart::Form) -> Self {
        self.map(|request| request.multipart(form))
    }

    /// Sets a body that is opened anew for each attempt and redirect, so that an upload of any size
    /// is retried in flat memory. It takes the place of any other, and one spare is opened in case of
    /// a redirect. See [`Body::reopenable`].
    pub fn reopenable<B, E>(self, open: impl Fn() -> Result<B, E> + Send + Sync + 'static) -> Self
    where
        B: Into<reqwest::Body> + 'static,
        E: Into<BoxError> + 'static,
    {
        let open = Arc::new(open);
        let reopen = move || {
            let open = open.clone();
            Body::reopenable(move || open().map(Into::<reqwest::Body>::into))
        };
        Self { reopen: Some(Arc::new(reopen)), ..self }
    }

    /// Adds an extension for the layers to read, such as a [`Safety`](surefoot::Safety).
    pub fn extension(mut self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.extensions.insert(value);
        self
    }

    /// Finishes the request without sending it, so that it can be made an
    /// [`Operation`](surefoot::Operation).
    ///
    /// # Errors
    ///
    /// If a part of the request is invalid.
    pub fn build(self) -> Result<Request, Error> {
        Request::new(self.client, self.inner.build(), self.extensions, self.reopen)
    }

    /// Makes the call. See [`Request::send`].
    ///
    /// # Errors
    ///
    /// If the request is invalid, no response arrived, or a redirect could not be followed.
    pub fn send(self) -> impl Future<Output = Result<reqwest::Response, Error>> + Send {
        let request = self.build();
        async { request?.send().await }
    }
}

/// Shows nothing of the request, whose URL and headers can hold secrets.
impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBuilder").finish_non_exhaustive()
    }
}
