use std::fmt;
use std::sync::Arc;

use http::{Request, Response, Uri};
use surefoot::{Body, ConfigError, Error, HttpService, OriginLayer};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

pub(crate) type NodeService = BoxCloneSyncService<Request<Body>, Response<Body>, Error>;

/// One member of a [`Pool`](crate::Pool).
///
/// Its service is cloned for each attempt, so clones must share their limits. Put a service that
/// cannot be cloned, such as tower's `RateLimit`, behind a `Buffer`.
#[derive(Clone)]
#[must_use]
pub struct Node {
    name: Arc<str>,
    origin: Option<OriginLayer>,
    pub(crate) service: NodeService,
    pub(crate) weight: u32,
    pub(crate) priority: i32,
    pub(crate) group: Group,
}

/// The nodes that have no group form one.
pub(crate) type Group = Option<Arc<str>>;

impl Node {
    /// The node at `scheme://host:port`, or at `host:port` for HTTP, reached through `transport`.
    /// That text is also its name. Each request keeps its path, query and `Host` header.
    ///
    /// # Errors
    ///
    /// If `origin` is not a URI, has no host or a bad port, or has credentials, a path or a query.
    pub fn uri(origin: &str, transport: impl HttpService + Clone + Send + Sync + 'static) -> Result<Self, ConfigError> {
        Ok(Self { origin: Some(OriginLayer::new(origin)?), ..Self::new(origin.trim(), transport) })
    }

    /// A node that is a service of its own, such as a gRPC channel. Requests reach it as they are.
    /// The name identifies it in the pool, in reports, in logs and in metrics.
    pub fn new(name: impl Into<Arc<str>>, service: impl HttpService + Clone + Send + Sync + 'static) -> Self {
        let service =
            BoxCloneSyncService::new(service.map_response(|response| response.map(Body::new)).map_err(Error::adopt));
        Self { name: name.into(), origin: None, service, weight: 1, priority: 0, group: None }
    }

    /// Its share of the traffic among nodes of its priority. The default is 1, and 0 drains it.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// It serves only when every node of a higher priority is unhealthy, not ready, or already
    /// tried by the call. The default is 0, so a backup has -1.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Puts it in a group, such as a region. All attempts of a call stay in the group of the first.
    pub fn group(self, group: impl Into<Arc<str>>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Its name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A service that reaches this node alone, whatever its health. A custom probe sends through it.
    #[must_use]
    pub fn service(&self) -> BoxCloneSyncService<Request<Body>, Response<Body>, Error> {
        match &self.origin {
            Some(origin) => BoxCloneSyncService::new(tower_layer::Layer::layer(origin, self.service.clone())),
            None => self.service.clone(),
        }
    }

    pub(crate) fn is_uri(&self) -> bool {
        self.origin.is_some()
    }

    /// Points `uri` at this node, if the node is a URI.
    pub(crate) fn aim(&self, uri: &mut Uri) {
        if let Some(origin) = &self.origin {
            origin.apply(uri);
        }
    }

    /// The host and port to dial, for a node that is a URI or is named after one.
    pub(crate) fn address(&self) -> Option<(String, u16)> {
        let uri: Uri = self.name.parse().ok()?;
        let port = match (uri.port_u16(), uri.scheme_str()) {
            (Some(port), _) => port,
            (None, Some("https")) => 443,
            (None, scheme) if scheme.is_some() || self.is_uri() => 80,
            (None, _) => return None,
        };
        Some((uri.host()?.to_owned(), port))
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("name", &self.name)
            .field("weight", &self.weight)
            .field("priority", &self.priority)
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}
