//! The top of a stack: what the application calls.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, Method, Response};
use reqwest::IntoUrl;
use surefoot::{ClientBuilder, ConfigError, Error, Report};

use crate::{RequestBuilder, Transport};

/// Stands in for `reqwest::Client`, with the layers between the request builder and the network.
///
/// Clones are cheap, and share one connection pool and one retry budget.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) stack: surefoot::Client,
    /// For a redirect to another origin, where no key, declaration, signer or pool of `stack` holds.
    pub(crate) elsewhere: surefoot::Client,
    pub(crate) transport: Transport,
    pub(crate) headers: HeaderMap,
    pub(crate) max_redirects: usize,
}

macro_rules! methods {
    ($($name:ident $method:ident),+) => {$(
        #[doc = concat!("Starts a `", stringify!($method), "` request.")]
        pub fn $name(&self, url: impl IntoUrl) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )+};
}

impl Client {
    /// Puts the layers of `policy` over the client that `http` builds. See [`Transport::new`].
    ///
    /// # Errors
    ///
    /// If the settings of either cannot work.
    pub fn new(policy: ClientBuilder, http: reqwest::ClientBuilder) -> Result<Self, ConfigError> {
        let transport = Transport::new(http)?;
        Ok(Self::over(policy.build(transport.clone())?, transport))
    }

    /// Takes a stack of your own, such as one with a signer or a pool. A redirect to another origin
    /// goes around it, to `transport`.
    #[must_use]
    pub fn over(stack: surefoot::Client, transport: Transport) -> Self {
        let max_redirects = transport.configured.max_redirects;
        let elsewhere = surefoot::Client::builder().build(transport.clone()).expect("the default policy is valid");
        Self(Arc::new(Shared { stack, elsewhere, transport, headers: HeaderMap::new(), max_redirects }))
    }

    /// How many redirects a request may follow; one more is an error. With 0, a redirect is returned
    /// as it is. The default is the reqwest builder's limit, or 0 if that has a custom policy.
    #[must_use]
    pub fn max_redirects(mut self, most: usize) -> Self {
        Arc::make_mut(&mut self.0).max_redirects = most;
        self
    }

    /// Headers for each request that does not set them itself.
    ///
    /// Put credentials here and not in reqwest's `default_headers`, which nothing can remove from a
    /// redirect to another origin: a client with credentials there refuses such a redirect.
    #[must_use]
    pub fn default_headers(mut self, headers: HeaderMap) -> Self {
        Arc::make_mut(&mut self.0).headers.extend(headers);
        self
    }

    methods!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);

    /// Starts a request with any method.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        RequestBuilder::new(self.clone(), self.0.transport.http.request(method, url))
    }

    /// Sends a request that was built elsewhere, as [`RequestBuilder::send`] does.
    ///
    /// # Errors
    ///
    /// If no response arrived.
    pub async fn execute(&self, request: reqwest::Request) -> Result<reqwest::Response, Error> {
        let request = reqwest::RequestBuilder::from_parts(self.0.transport.http.clone(), request);
        RequestBuilder::new(self.clone(), request).send().await
    }
}

/// Shows no default header, since one may be a credential.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("max_redirects", &self.0.max_redirects).finish_non_exhaustive()
    }
}

/// The report of the call that gave this response. After redirects it covers every leg.
#[must_use]
pub fn report(response: &reqwest::Response) -> Report {
    response.extensions().get().cloned().unwrap_or_else(|| {
        let mut head = Response::new(());
        *head.status_mut() = response.status();
        Report::of(&head)
    })
}
