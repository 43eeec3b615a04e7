use std::{net::SocketAddr, process::Stdio};

use axum::{
    body::{Body, to_bytes},
    http::{Request, Response},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use tower::ServiceExt;

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) fn postgres() -> String {
    store("SUREFOOT_TEST_POSTGRES")
}

pub(crate) fn redis() -> String {
    store("SUREFOOT_TEST_REDIS")
}

fn store(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run .ci/stores"))
}

pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) address: SocketAddr,
}

impl Server {
    pub(crate) async fn start(listen: &str, options: &[&str]) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_orders"))
            .args(["--listen", listen])
            .args(options)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = lines.next_line().await.unwrap().expect("it did not start");
        let address = line.strip_prefix("listening on ").unwrap().parse().unwrap();
        Self { process, address }
    }
}

/// A customer that no other test shares.
pub(crate) struct Caller(String);

impl Caller {
    pub(crate) fn new() -> Self {
        Self(format!("Bearer {}", uuid::Uuid::new_v4()))
    }

    fn request(&self, server: SocketAddr) -> axum::http::request::Builder {
        let request = Request::builder().uri(format!("http://{server}/orders"));
        request.header("authorization", &self.0)
    }

    pub(crate) fn order(&self, server: SocketAddr, sku: &str) -> Request<Body> {
        let request = self.request(server).method("POST");
        let request = request.header("content-type", "application/json");
        let order = json!({ "sku": sku }).to_string();
        request.body(order.into()).unwrap()
    }

    pub(crate) async fn place(&self, server: &Server, key: &str, sku: &str) -> Response<Value> {
        let mut request = self.order(server.address, sku);
        let key = key.parse().unwrap();
        request.headers_mut().insert("idempotency-key", key);
        send(request).await
    }

    pub(crate) async fn orders(&self, server: &Server) -> Vec<Value> {
        let request = self.request(server.address).body(Body::empty());
        serde_json::from_value(send(request.unwrap()).await.into_body()).unwrap()
    }
}

/// Sends once, on a connection of its own.
pub(crate) async fn send(request: Request<Body>) -> Response<Value> {
    read(surefoot_hyper::transport().oneshot(request).await.unwrap()).await
}

/// A body that is not JSON comes back as null.
pub(crate) async fn read(response: Response<surefoot::Body>) -> Response<Value> {
    let (head, body) = response.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.unwrap();
    Response::from_parts(head, serde_json::from_slice(&body).unwrap_or_default())
}
