//! Two nodes, a fresh stack over them, and a caller.

use std::{cell::Cell, net::SocketAddr};

use http::{HeaderName, HeaderValue, Method, Request};
use surefoot::Body;
use tokio::time::{Instant, timeout};
use tower::{BoxError, ServiceExt};

use super::{Account, Drills, Policy, Stack, call::Call};
use crate::{Script, Server};

/// Tells a call's attempts from those of other calls, and from health probes.
const CALL: HeaderName = HeaderName::from_static("x-drill-call");

pub(super) struct Rig<'a> {
    policy: &'a Policy,
    stack: Stack,
    first_node: SocketAddr,
    nodes: Vec<(Script, Server)>,
    calls: Cell<u32>,
}

impl Drills {
    /// A stack over nodes that each play a script of one step, which no probe can then use up.
    pub(super) async fn rig(&self, script: impl Fn(usize) -> Script) -> Result<Rig<'_>, BoxError> {
        let [a, b] = [0, 1].map(script);
        let servers = [a.serve().await?, b.serve().await?];
        let rig = self.rig_at(servers.each_ref().map(Server::addr)).await?;
        Ok(Rig { nodes: [a, b].into_iter().zip(servers).collect(), ..rig })
    }

    /// A stack over addresses at which no request arrives.
    pub(super) async fn rig_at(&self, nodes: [SocketAddr; 2]) -> Result<Rig<'_>, BoxError> {
        let stack = (self.build)(nodes).await?;
        Ok(Rig { policy: &self.policy, stack, first_node: nodes[0], nodes: Vec::new(), calls: Cell::new(0) })
    }
}

impl Rig<'_> {
    /// Has both nodes play `script` from now on, over the connections that they already have.
    pub(super) fn switch_to(&self, script: &Script) {
        for (node, _) in &self.nodes {
            node.stage.lock().steps.clone_from(&script.stage.lock().steps);
        }
    }

    pub(super) async fn call(&self, method: &Method) -> Result<Call, BoxError> {
        let has_body = ![Method::GET, Method::DELETE].contains(method);
        self.send(method, if has_body { "amount=5".into() } else { Body::empty() }).await
    }

    pub(super) async fn send(&self, method: &Method, body: Body) -> Result<Call, BoxError> {
        let id = HeaderValue::from(self.calls.replace(self.calls.get() + 1));
        let uri = format!("http://{}/{}", self.first_node, self.policy.path.trim_start_matches('/'));
        let request = Request::builder().method(method).uri(uri).header(CALL, &id).body(body)?;

        let started = Instant::now();
        let exchange = async {
            let answer = self.stack.clone().oneshot(request).await;
            let account = Account::of(&answer);
            let Ok(response) = answer else { return (false, account) };
            // Read to the end in any case, so that the connection can be used again.
            (response.status().is_success() & response.into_body().bytes(1 << 20).await.is_ok(), account)
        };
        let end = timeout(self.policy.deadline.saturating_add(self.policy.slack), exchange).await.ok();
        let (took, (served, account)) = (started.elapsed(), end.unwrap_or_default());

        let mut arrivals = Vec::new();
        for (index, (node, _)) in self.nodes.iter().enumerate() {
            let stage = node.stage.lock();
            let recent = stage.history.iter().rev().take_while(|attempt| attempt.at >= started);
            let ours = recent.filter(|attempt| attempt.headers.get(CALL) == Some(&id));
            arrivals.extend(ours.map(|attempt| (attempt.at, index, attempt.applied)));
        }
        arrivals.sort_unstable();
        let nodes = arrivals.iter().map(|&(_, node, _)| node).collect();
        let effects = arrivals.iter().filter(|&&(.., applied)| applied).count();
        Ok(Call { method: method.clone(), served, ended: end.is_some(), took, nodes, effects, account })
    }
}
