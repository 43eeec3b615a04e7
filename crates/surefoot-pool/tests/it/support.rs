use std::time::Duration;

use http::{Request, Response};
use surefoot::{Body, Client, ClientBuilder, Error, Report, RetryBudget};
use surefoot_pool::{Node, Pool, PoolBuilder};
use surefoot_test::Script;

pub(crate) type Answer = Result<Response<Body>, Error>;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn get() -> Request<Body> {
    Request::get("/orders").body(Body::empty()).unwrap()
}

pub(crate) fn post() -> Request<Body> {
    Request::post("/orders").body(Body::from("amount=5")).unwrap()
}

pub(crate) fn up(name: &str) -> Node {
    Node::new(name, Script::new())
}

pub(crate) fn refusing(name: &str) -> Node {
    Node::new(name, Script::new().refuse())
}

/// Nodes named "a", "b" and so on.
pub(crate) fn pool_of<const N: usize>(builder: PoolBuilder, scripts: [&Script; N]) -> Pool {
    builder.build(('a'..).zip(scripts).map(|(name, script)| Node::new(name.to_string(), script.clone()))).unwrap()
}

pub(crate) fn attempts(attempts: u32) -> ClientBuilder {
    Client::builder().attempts(attempts).budget(RetryBudget::unlimited())
}

pub(crate) fn report(answer: &Answer) -> Report {
    Report::of_result(answer)
}

/// The nodes of a call's attempts, run together.
pub(crate) fn route(answer: &Answer) -> String {
    report(answer).attempts().iter().map(|attempt| attempt.node.as_deref().unwrap_or("-")).collect()
}

/// The routes of `calls` reads, made one after the other.
pub(crate) async fn routes(client: &Client, calls: usize) -> Vec<String> {
    let mut routes = Vec::new();
    for _ in 0..calls {
        routes.push(route(&client.send(get()).await));
    }
    routes
}

pub(crate) fn is_healthy(pool: &Pool, node: &str) -> bool {
    pool.health().borrow().is_healthy(node).unwrap()
}
