//! The stack for one upstream.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream;
use http::{Request, Response};
use surefoot::{AttemptBudgetLayer, Body, ConfigError, Ending, ErrorKind, InboundLayer, RetryPolicyLayer};
use surefoot_hyper::rustls::ClientConfig;
use surefoot_pool::{HopByHopLayer, Node, Pool};
use tower::ServiceBuilder;
use tower::discover::Change;
use tower::util::BoxCloneSyncService;

use super::forward::{Host, forward};
use super::wire::{self, Via, Wire};
use crate::Error;
use crate::config::Placed;
use crate::error::child;
use crate::schema::{PassHost, Protocol, Timeout, Upstream};

pub(super) type RouteService = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

pub(super) struct Backend<'a> {
    upstream: &'a Upstream,
    tls: Option<&'a ClientConfig>,
    host: Host,
    pub(super) pool: Pool,
    /// Its clones share a retry budget.
    retry: RetryPolicyLayer,
    /// Routes with the same timeouts share connections.
    services: HashMap<[Duration; 3], RouteService>,
}

impl<'a> Backend<'a> {
    pub(super) fn new(placed: &Placed<&'a Upstream>, tls: Option<&'a ClientConfig>) -> Result<Self, Error> {
        let upstream = placed.object;
        let host = check(upstream).map_err(|(key, problem)| Error::new(child(&placed.path, key), problem))?;
        let pool = pool(upstream, tls).map_err(|error| Error::new(&placed.path, error))?;
        // NGINX's conditions are `error timeout`. No rule can repeat a write that may have been applied.
        let retry = RetryPolicyLayer::gateway()
            .also_retry(|facts| matches!(facts.ending, Ending::Failed { kind: ErrorKind::Timeout, .. }));
        let retry = upstream.retry_time().into_iter().fold(retry, RetryPolicyLayer::max_retry_time);
        Ok(Self { upstream, tls, host, pool, retry, services: HashMap::new() })
    }

    /// The service for a route with this `timeout`.
    pub(super) fn route(&mut self, timeout: Timeout) -> Result<RouteService, ConfigError> {
        let vacant = match self.services.entry(self.upstream.timeout.with(timeout)) {
            Entry::Occupied(shared) => return Ok(shared.get().clone()),
            Entry::Vacant(vacant) => vacant,
        };
        let via = Via(wire::transport(self.upstream, self.upstream.scheme.is_grpc(), *vacant.key(), self.tls)?);
        let host = self.host.clone();
        let stack = ServiceBuilder::new()
            .layer(HopByHopLayer::new())
            .map_request(move |mut request: Request<Body>| {
                forward(&mut request, &host);
                request.extensions_mut().insert(via.clone());
                request
            })
            .layer(InboundLayer::new())
            .layer(AttemptBudgetLayer::new(self.upstream.attempts())?)
            .layer(self.retry.clone())
            .service(self.pool.clone());
        Ok(vacant.insert(BoxCloneSyncService::new(stack)).clone())
    }
}

/// Gives the `Host` header to send, or the key that contradicts the others and how.
fn check(upstream: &Upstream) -> Result<Host, (&'static str, &'static str)> {
    let (active, passive) = (upstream.checks.active.as_ref(), upstream.checks.passive.as_ref());
    if active.is_some_and(|active| active.protocol == Protocol::Https && active.https_verify_certificate == Some(false))
    {
        return Err(("checks.active.https_verify_certificate", "certificates are always verified; trust the issuer"));
    }
    if passive.is_some_and(|passive| passive.has_interval()) {
        return Err(("checks.passive", "only active checks have an `interval`"));
    }
    match (upstream.pass_host, &upstream.upstream_host, upstream.scheme.is_grpc()) {
        (PassHost::Rewrite, _, true) => Err(("pass_host", "a gRPC request's authority is always its node's")),
        (PassHost::Rewrite, None, _) => Err(("upstream_host", "`pass_host: rewrite` needs the host to send")),
        (PassHost::Rewrite, Some(host), _) => Ok(Host::Fixed(host.0.to_string())),
        (PassHost::Node, ..) | (PassHost::Pass, _, true) => Ok(Host::Nodes),
        (PassHost::Pass, ..) => Ok(Host::Clients),
    }
}

fn pool(upstream: &Upstream, tls: Option<&ClientConfig>) -> Result<Pool, ConfigError> {
    let mut pool = Pool::builder().balance(upstream.balance());
    if let Some(active) = &upstream.checks.active {
        let host = upstream.upstream_host.as_ref().filter(|_| upstream.pass_host == PassHost::Rewrite);
        pool = pool.active(active.settings(host));
    }
    if let Some(passive) = &upstream.checks.passive {
        pool = pool.passive(passive.settings());
    }
    // APISIX accepts an upstream with no nodes, and answers 503 for it.
    if upstream.nodes.0.is_empty() {
        return pool.discover(stream::empty::<Result<Change<(), Node>, Infallible>>());
    }
    let wire = Wire::new(upstream, tls)?;
    // It also uses a lone node whatever its weight.
    let least_weight = u32::from(upstream.nodes.0.len() == 1);
    let nodes = upstream.nodes.0.iter().map(|node| {
        let at_origin = Node::uri(&node.origin(upstream.scheme), wire.clone())?;
        Ok(at_origin.weight(node.weight.max(least_weight)).priority(node.priority))
    });
    pool.build(nodes.collect::<Result<Vec<_>, ConfigError>>()?)
}
