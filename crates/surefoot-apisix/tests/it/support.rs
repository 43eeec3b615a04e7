use http::{Request, Response};
use serde_json::{Value, json};
use surefoot::Body;
use surefoot_apisix::{Config, Gateway};
use surefoot_test::{Script, Server};
use tower::ServiceExt;

pub(crate) fn config(objects: &Value) -> Config {
    Config::from_reader(objects.to_string().as_bytes()).unwrap()
}

pub(crate) fn gateway(objects: &Value) -> Gateway {
    Gateway::new(&config(objects)).unwrap()
}

/// A gateway that sends everything to the upstream "up": `settings`, with these nodes in this order.
pub(crate) async fn over(scripts: &[&Script], mut settings: Value) -> (Gateway, Vec<Server>) {
    let mut servers = Vec::new();
    for script in scripts {
        servers.push(script.serve().await.unwrap());
    }
    let node = |server: &Server| json!({ "host": "127.0.0.1", "port": server.addr().port(), "weight": 1 });
    (settings["id"], settings["nodes"]) = ("up".into(), servers.iter().map(node).collect());
    (gateway(&json!({ "upstreams": [settings], "routes": [{ "uri": "/*", "upstream_id": "up" }] })), servers)
}

pub(crate) fn request(method: &str, uri: &str) -> http::request::Builder {
    Request::builder().method(method).uri(uri)
}

pub(crate) async fn send(gateway: &Gateway, request: http::request::Builder) -> Response<Body> {
    gateway.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
}

pub(crate) async fn status(gateway: &Gateway, method: &str) -> u16 {
    send(gateway, request(method, "/orders")).await.status().as_u16()
}
