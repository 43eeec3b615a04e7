//! Two stacks to drill, with the same timeouts: Surefoot's, and one that retries everything.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{Request, Response, StatusCode};
use surefoot::{Body, Client, ConfigError, Error, HttpService};
use surefoot_hyper::{Timeouts, Transport};
use surefoot_pool::{Node, PassiveChecks, Pool};
use surefoot_test::drills::{Account, Policy};
use tower::{BoxError, ServiceExt, service_fn};

/// The layers with their default rules, over a pool, over the hyper transport.
pub fn surefoot(policy: &Policy, nodes: [SocketAddr; 2]) -> Result<Client, BoxError> {
    let pool = Pool::builder().passive(PassiveChecks::default()).build(connect(policy, nodes)?)?;
    Ok(Client::builder().deadline(policy.deadline).attempts(policy.attempts).build(pool)?)
}

/// "Retry every error and every 5xx three times", on each node in turn.
pub fn naive(policy: &Policy, nodes: [SocketAddr; 2]) -> Result<impl HttpService + Clone + Send + use<>, BoxError> {
    let shared = Arc::new((connect(policy, nodes)?, AtomicUsize::new(0)));
    Ok(service_fn(move |request| {
        let shared = shared.clone();
        async move { retry_everything(&shared.0, shared.1.fetch_add(1, Ordering::Relaxed), request).await }
    }))
}

/// Both nodes, over a transport with the policy's timeouts.
pub fn connect(policy: &Policy, nodes: [SocketAddr; 2]) -> Result<Vec<Node>, ConfigError> {
    let timeouts = Timeouts::new().connect(policy.connect).send(policy.send).read(policy.read);
    let transport = Transport::builder().timeouts(timeouts).build()?;
    nodes.iter().map(|node| Node::uri(&node.to_string(), transport.clone())).collect()
}

async fn retry_everything(nodes: &[Node], turn: usize, request: Request<Body>) -> Result<Response<Body>, Error> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.bytes(usize::MAX).await?);
    let mut attempts = 0;
    loop {
        let node = nodes[(turn + attempts) % nodes.len()].service();
        let mut response = node.oneshot(request.clone().map(Body::from)).await.unwrap_or_else(|_| bad_gateway());
        attempts += 1;
        if attempts == 4 || !response.status().is_server_error() {
            response.extensions_mut().insert(Account::new(attempts, None));
            return Ok(response);
        }
    }
}

fn bad_gateway() -> Response<Body> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::BAD_GATEWAY;
    response
}
