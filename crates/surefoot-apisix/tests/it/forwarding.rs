use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use serde_json::json;
use surefoot::Body;
use surefoot_test::Script;
use tower::ServiceExt;

use crate::support::*;

#[tokio::test]
async fn mounted_in_axum_it_passes_requests_and_responses_through() {
    let node = Script::new().apply_then_status(201).header("keep-alive", "timeout=5").header("etag", "7").body("made");
    let (gateway, _servers) = over(&[&node], json!({})).await;
    let app = axum::Router::new().fallback_service(gateway);

    let post = request("POST", "//a%2Fb?q=%20").header("connection", "x-hop").header("x-hop", "1");
    let (head, body) = app.oneshot(post.body(Body::from("amount=5")).unwrap()).await.unwrap().into_parts();
    assert_eq!((head.status.as_u16(), head.headers.get("keep-alive")), (201, None));
    assert_eq!(head.headers["etag"], "7");
    assert_eq!(Body::new(body).bytes(100).await.unwrap(), "made");

    let seen = &node.history()[0];
    assert_eq!((seen.uri.to_string().as_str(), &seen.body[..]), ("//a%2Fb?q=%20", &b"amount=5"[..]));
    assert_eq!(seen.headers.get("x-hop"), None);
}

#[tokio::test]
async fn pass_host_chooses_the_host_header_of_each_attempt() {
    for (mode, expected) in [("pass", Some("shop.example:9080")), ("rewrite", Some("orders.internal")), ("node", None)]
    {
        let second = Script::new();
        let settings = json!({ "pass_host": mode, "upstream_host": "orders.internal" });
        let (gateway, servers) = over(&[&Script::new().reset(), &second], settings).await;
        send(&gateway, request("GET", "/").header("host", "shop.example:9080")).await;
        assert_eq!(second.history()[0].headers["host"], expected.unwrap_or(&servers[1].addr().to_string()));
    }
}

#[tokio::test]
async fn a_client_cannot_choose_the_address_that_the_upstream_sees() {
    let node = Script::new();
    let (gateway, _servers) = over(&[&node], json!({})).await;
    let claiming = || {
        let claims = request("GET", "/").header("x-real-ip", "10.0.0.1").header("x-forwarded-for", "10.0.0.1");
        claims.header("host", "shop.example:9080").header("connection", "x-real-ip")
    };
    let peer: SocketAddr = "[::ffff:192.0.2.7]:5000".parse().unwrap();
    send(&gateway, claiming().extension(ConnectInfo(peer))).await;
    send(&gateway, claiming()).await;

    let names = ["x-real-ip", "x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "x-forwarded-port"];
    let history = node.history();
    let seen =
        |call: usize| names.map(|name| history[call].headers.get(name).map_or("", |value| value.to_str().unwrap()));
    assert_eq!(seen(0), ["192.0.2.7", "10.0.0.1, 192.0.2.7", "http", "shop.example", "9080"]);
    assert_eq!(seen(1)[..2], ["", ""]);
}

#[tokio::test]
async fn grpc_travels_over_http2_with_its_trailers() {
    let node = Script::new().ok().header("content-type", "application/grpc").body("reply").trailer("grpc-status", "0");
    let server = node.serve_http2().await.unwrap();
    let gateway =
        gateway(&json!({ "uri": "/*", "upstream": { "scheme": "grpc", "nodes": { server.addr().to_string(): 1 } } }));
    let call = request("POST", "http://shop/orders.Orders/Get").header("content-type", "application/grpc");
    let response = send(&gateway, call.header("te", "trailers")).await;

    let body = http_body_util::BodyExt::collect(response.into_body()).await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(node.history()[0].headers["te"], "trailers");
}
