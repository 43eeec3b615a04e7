use std::task::{Context, Poll};

use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Request, Uri};
use tower_layer::Layer;
use tower_service::Service;

use crate::ConfigError;

/// Points every request at one upstream: it replaces the URI's scheme and authority.
///
/// Use it for a fallback to another host, or to call with relative URIs. A `Host` header that the
/// request already has is left as it is.
///
/// ```
/// let standby = surefoot::OriginLayer::new("https://standby.internal:8443")?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct OriginLayer {
    scheme: Scheme,
    authority: Authority,
}

impl OriginLayer {
    /// Takes `scheme://host:port`, or `host:port` for HTTP.
    ///
    /// # Errors
    ///
    /// If it is not a URI, has no host, a bad scheme or port, or has credentials, a path or a query.
    pub fn new(origin: &str) -> Result<Self, ConfigError> {
        let invalid = |why: &dyn std::fmt::Display| {
            // What comes before an @ is a credential.
            let shown = origin.rsplit('@').next().unwrap_or_default();
            ConfigError::new(format!("{shown:?} is not an origin such as \"http://host:8080\": {why}"))
        };
        let uri: Uri = origin.trim().parse().map_err(|error| invalid(&error))?;
        let authority = uri
            .authority()
            .filter(|authority| !authority.host().is_empty())
            .ok_or_else(|| invalid(&"it has no host"))?;
        if uri.scheme().is_some_and(|scheme| *scheme != Scheme::HTTP && *scheme != Scheme::HTTPS) {
            return Err(invalid(&"its scheme is not http or https"));
        }
        if authority.as_str().contains('@') {
            return Err(invalid(&"credentials belong in a header"));
        }
        if authority.port().is_none() && authority.as_str() != authority.host() {
            return Err(invalid(&"its port is not a number up to 65535"));
        }
        if !matches!(uri.path(), "" | "/") || uri.query().is_some() {
            return Err(invalid(&"a path or query belongs in each request"));
        }
        Ok(Self { scheme: uri.scheme().cloned().unwrap_or(Scheme::HTTP), authority: authority.clone() })
    }

    /// Points one URI at the origin.
    pub fn apply(&self, uri: &mut Uri) {
        let mut parts = std::mem::take(uri).into_parts();
        parts.scheme = Some(self.scheme.clone());
        parts.authority = Some(self.authority.clone());
        parts.path_and_query.get_or_insert_with(|| PathAndQuery::from_static("/"));
        *uri = Uri::from_parts(parts).expect("a scheme, an authority and a path make a URI");
    }
}

impl<S> Layer<S> for OriginLayer {
    type Service = Origin<S>;

    fn layer(&self, inner: S) -> Origin<S> {
        Origin { origin: self.clone(), inner }
    }
}

/// The service of [`OriginLayer`].
#[derive(Clone, Debug)]
pub struct Origin<S> {
    origin: OriginLayer,
    inner: S,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for Origin<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        self.origin.apply(request.uri_mut());
        self.inner.call(request)
    }
}
