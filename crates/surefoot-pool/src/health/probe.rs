use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Request, Response, Uri};
use surefoot::{Body, ConfigError, Ending, OriginLayer};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, Service, ServiceExt};

use crate::{ActiveChecks, Node, Verdict, require};

/// How [`ActiveChecks`] ask a node whether it is healthy.
///
/// In a file it is `{ "tcp": {} }` or `{ "http": { "path": "/health" } }`. Both take a `port`, and
/// `http` takes a map of `headers`.
#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(from = "file::Probe"))]
#[must_use]
pub struct Probe {
    kind: Kind,
    port: Option<u16>,
    headers: BTreeMap<String, String>,
}

#[derive(Clone)]
enum Kind {
    Http(String),
    Tcp,
    Custom(Arc<dyn Fn(Node) -> BoxFuture<'static, Verdict> + Send + Sync>),
}

impl Probe {
    /// Sends a GET for this path and query, through the node's transport or service.
    pub fn http(path: impl Into<String>) -> Self {
        Self::of(Kind::Http(path.into()))
    }

    /// Opens a connection and closes it. A node that is a service must be named `host:port`.
    pub fn tcp() -> Self {
        Self::of(Kind::Tcp)
    }

    /// Asks `probe`, which is dropped and counted as [`Verdict::TimedOut`] if it outlasts the timeout.
    ///
    /// ```
    /// use surefoot::Body;
    /// use surefoot_pool::{Node, Probe, Verdict};
    /// use tower::ServiceExt;
    ///
    /// let probe = Probe::custom(|node: Node| async move {
    ///     match node.service().oneshot(http::Request::new(Body::empty())).await {
    ///         Ok(response) if response.headers().contains_key("x-draining") => Verdict::Unhealthy,
    ///         Ok(_) => Verdict::Healthy,
    ///         Err(_) => Verdict::Unreachable,
    ///     }
    /// });
    /// ```
    pub fn custom<F>(probe: impl Fn(Node) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        Self::of(Kind::Custom(Arc::new(move |node| Box::pin(probe(node)))))
    }

    /// Sends an HTTP or TCP probe to this port of each node's host.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Sets a header of an HTTP probe, such as `Host`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    fn of(kind: Kind) -> Self {
        Self { kind, port: None, headers: BTreeMap::new() }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        require!(self.port != Some(0), "a probe cannot go to port 0");
        let Kind::Http(path) = &self.kind else {
            require!(self.headers.is_empty(), "only an HTTP probe has headers");
            require!(self.port.is_none() || matches!(self.kind, Kind::Tcp), "a custom probe chooses its own port");
            return Ok(());
        };
        require!(
            path.starts_with('/') && path.parse::<PathAndQuery>().is_ok(),
            "a probe's path must be like \"/health\": a slash first, and no spaces"
        );
        for (name, value) in &self.headers {
            require!(HeaderName::try_from(name).is_ok(), "{name:?} is not a header name");
            require!(HeaderValue::try_from(value).is_ok(), "the probe's {name} header has a control character");
        }
        Ok(())
    }

    pub(super) fn check_node(&self, node: &Node) -> Result<(), ConfigError> {
        let name = node.name();
        match self.kind {
            Kind::Tcp => {
                require!(node.address().is_some(), "a TCP probe cannot dial {name:?}; name the node \"host:port\"");
            }
            Kind::Http(_) => {
                require!(
                    self.port.is_none() || node.is_uri(),
                    "{name:?} is a service, so a probe cannot pick its port"
                );
            }
            Kind::Custom(_) => {}
        }
        Ok(())
    }

    /// The verdict, if there is one, and the response's unread body. `None` if nothing could be sent.
    pub(super) async fn run(&self, node: &Node, checks: &ActiveChecks, by: Instant) -> Option<(Option<Verdict>, Body)> {
        let bare = |verdict| (Some(verdict), Body::empty());
        let finding = match &self.kind {
            Kind::Custom(probe) => timeout_at(by, probe(node.clone())).await.map(bare),
            Kind::Tcp => {
                let (host, port) = node.address()?;
                let dial = timeout_at(by, TcpStream::connect(format!("{host}:{}", self.port.unwrap_or(port)))).await;
                dial.map(|dial| bare(if dial.is_ok() { Verdict::Healthy } else { Verdict::Unreachable }))
            }
            Kind::Http(path) => {
                // Queueing behind a local limit says nothing about the node.
                let Ok(mut service) = timeout_at(by, node.service.clone().ready_oneshot()).await.ok()? else {
                    return Some(bare(Verdict::Unreachable));
                };
                timeout_at(by, service.call(self.request(path, node).ok()?)).await.map(|answer| {
                    let verdict = Verdict::of(Ending::of(&answer), |status| checks.judge(status));
                    (verdict, answer.map(Response::into_body).unwrap_or_default())
                })
            }
        };
        Some(finding.unwrap_or_else(|_| bare(Verdict::TimedOut)))
    }

    fn request(&self, path: &str, node: &Node) -> Result<Request<Body>, BoxError> {
        let mut uri: Uri = path.parse()?;
        node.aim(&mut uri);
        if let (Some(port), Some(scheme), Some(host)) = (self.port, uri.scheme(), uri.host()) {
            OriginLayer::new(&format!("{scheme}://{host}:{port}"))?.apply(&mut uri);
        }
        let request = self.headers.iter().fold(Request::get(uri), |request, (name, value)| request.header(name, value));
        Ok(request.body(Body::empty())?)
    }
}

impl fmt::Debug for Probe {
    /// A query or a header may hold a credential.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Http(_) => "http",
            Kind::Tcp => "tcp",
            Kind::Custom(_) => "custom",
        };
        f.debug_struct("Probe").field("kind", &kind).field("port", &self.port).finish_non_exhaustive()
    }
}

#[cfg(feature = "serde")]
mod file {
    use super::{BTreeMap, Kind};

    #[derive(serde::Deserialize)]
    #[serde(rename_all = "lowercase", deny_unknown_fields)]
    pub(super) enum Probe {
        Http {
            path: String,
            port: Option<u16>,
            #[serde(default)]
            headers: BTreeMap<String, String>,
        },
        Tcp {
            port: Option<u16>,
        },
    }

    impl From<Probe> for super::Probe {
        fn from(probe: Probe) -> Self {
            match probe {
                Probe::Http { path, port, headers } => Self { kind: Kind::Http(path), port, headers },
                Probe::Tcp { port } => Self { port, ..Self::tcp() },
            }
        }
    }
}
