//! From Route and Upstream objects to a service.

mod backend;
mod forward;
mod patterns;
mod router;
mod target;
mod wire;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{self, BoxFuture};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use surefoot::{Body, HttpBody};
use surefoot_pool::{Health, Pool};
use tokio::sync::watch;
use tower::{Service, ServiceExt};

use self::backend::{Backend, RouteService};
use self::router::Router;
use self::target::Target;
use crate::config::Upstreams;
use crate::{Config, Error};

/// The service that a [`Config`] describes. Mount it with axum's `fallback_service`.
///
/// It cannot fail: a request that no route matches gets 404, a broken upstream 502, one with no
/// nodes 503 and a timeout 504. Serve it with `into_make_service_with_connect_info::<SocketAddr>()`
/// so that it can set `X-Real-IP` and `X-Forwarded-For`, which it otherwise removes.
///
/// Clones share their connections and health. Probing stops when the last is dropped.
#[derive(Clone)]
pub struct Gateway {
    router: Arc<Router<RouteService>>,
    pools: Arc<HashMap<String, Pool>>,
}

impl Gateway {
    /// Builds the routes, and starts the active checks of the upstreams that they use.
    ///
    /// # Errors
    ///
    /// If there is no route, a route's upstream is missing, or settings contradict each other.
    /// Active checks, and an upstream with no nodes, need a tokio runtime.
    pub fn new(config: &Config) -> Result<Self, Error> {
        if config.routes.is_empty() {
            return Err(Error::new("", "there is no enabled route, so every request would get 404"));
        }
        let (mut backends, mut pools, mut routes) = (HashMap::new(), HashMap::new(), Vec::new());
        let upstreams = Upstreams::of(config);
        for route in &config.routes {
            route.object.check().map_err(|problem| Error::new(&route.path, problem))?;
            let upstream = upstreams.serving(route)?;
            // Routes share an upstream's nodes and health, whatever their timeouts.
            let backend = match backends.entry(std::ptr::from_ref(upstream.object)) {
                Entry::Occupied(shared) => shared.into_mut(),
                Entry::Vacant(first) => first.insert(Backend::new(&upstream, config.tls.as_ref())?),
            };
            let name = route.object.upstream_id.as_ref().map_or(&upstream.path, |id| &id.0);
            pools.insert(name.clone(), backend.pool.clone());
            let service = backend.route(route.object.timeout).map_err(|error| Error::new(&route.path, error))?;
            routes.push((&route.object, service));
        }
        Ok(Self { router: Arc::new(Router::new(routes)), pools: Arc::new(pools) })
    }

    /// The health of an upstream's nodes, by its id or, for an inline one, by its path, such as
    /// `routes[0].upstream`. `None` if no route uses it.
    #[must_use]
    pub fn health(&self, upstream: &str) -> Option<watch::Receiver<Health>> {
        self.pools.get(upstream).map(Pool::health)
    }
}

impl<B: HttpBody> Service<Request<B>> for Gateway {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let route = Target::of(&request).map(|target| self.router.find(request.method(), &target));
        let (status, message) = match route {
            Some(Some(route)) => return Box::pin(route.clone().oneshot(request.map(Body::new))),
            Some(None) => (StatusCode::NOT_FOUND, r#"{"error_msg":"404 Route Not Found"}"#),
            None => (StatusCode::BAD_REQUEST, r#"{"error_msg":"400 Bad Path or Host"}"#),
        };
        let mut response = Response::new(Body::from(message));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Box::pin(future::ok(response))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("upstreams", &self.pools).finish_non_exhaustive()
    }
}
