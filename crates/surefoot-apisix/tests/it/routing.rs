use serde_json::{Value, json};
use surefoot_test::Script;

use crate::support::*;

/// Asserts which route takes each request (method, host and path), or which status refuses it.
async fn assert_routes(mut routes: Value, cases: &[(&str, &str)]) {
    let node = Script::new();
    let server = node.serve().await.unwrap();
    for route in routes.as_array_mut().unwrap() {
        let nodes = json!({ server.addr().to_string(): 1 });
        route["upstream"] = json!({ "nodes": nodes, "pass_host": "rewrite", "upstream_host": route["id"] });
    }
    let gateway = gateway(&routes);
    for (line, expected) in cases {
        let [method, host, path] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let taken = match send(&gateway, request(method, path).header("host", host)).await.status().as_u16() {
            200 => node.history().last().unwrap().headers["host"].to_str().unwrap().to_owned(),
            status => status.to_string(),
        };
        assert_eq!(taken, *expected, "{line}");
    }
}

#[tokio::test]
async fn a_whole_path_beats_the_longest_prefix_which_beats_priority() {
    let routes = json!([
        { "id": "short", "uri": "/shop*", "priority": 9 },
        { "id": "long", "uri": "/shop/items/*" },
        { "id": "whole", "uris": ["/shop/items/7", "/cart"] },
        { "id": "urgent", "uri": "/cart", "priority": 1, "methods": ["POST"] },
    ]);
    let cases = [
        ("GET a /shop/items/7?full=1", "whole"),
        ("GET a /shop/items/7/", "long"),
        ("GET a /shop/items/", "long"),
        ("GET a /shop/items", "short"),
        ("GET a /shopping", "short"),
        ("POST a /cart", "urgent"),
        ("GET a /cart", "whole"),
        ("GET a /Cart", "404"),
    ];
    assert_routes(routes, &cases).await;
}

#[tokio::test]
async fn a_request_with_another_method_moves_on_to_the_next_route() {
    let routes = json!([
        { "id": "write", "uri": "/orders", "methods": ["POST"] },
        { "id": "read", "uri": "/*", "methods": ["GET"] },
    ]);
    let cases = [("POST a /orders", "write"), ("GET a /orders", "read"), ("PUT a /orders", "404"), ("HEAD a /", "404")];
    assert_routes(routes, &cases).await;
}

#[tokio::test]
async fn routes_for_the_host_come_first() {
    let routes = json!([
        { "id": "any", "uris": ["/api/items", "/about"] },
        { "id": "tenants", "uri": "/api/*", "hosts": ["*.shop.example"] },
        { "id": "admin", "uri": "/api*", "host": "Admin.shop.example" },
    ]);
    let cases = [
        ("GET admin.SHOP.example.:8080 /api/items", "admin"),
        ("GET eu.shop.example /api/items", "tenants"),
        ("GET shop.example /api/items", "any"),
        ("GET admin.shop.example /about", "any"),
        ("GET other http://eu.shop.example/api/items", "tenants"),
        ("GET user@admin.shop.example /api/items", "400"),
    ];
    assert_routes(routes, &cases).await;
}

#[tokio::test]
async fn a_route_can_have_more_pairs_of_host_and_path_than_fit_in_memory() {
    let many = |name: fn(u32) -> String| (0..30_000).map(name).collect::<Vec<_>>();
    let routes = json!([{ "id": "all", "hosts": many(|n| format!("{n}.test")), "uris": many(|n| format!("/{n}")) }]);
    assert_routes(routes, &[("GET 29999.test /7", "all"), ("GET 7.test /30000", "404")]).await;
}

#[tokio::test]
async fn paths_are_matched_decoded_and_normalized() {
    let routes =
        json!([{ "id": "public", "uri": "/public/*" }, { "id": "cafe", "uri": "/café" }, { "id": "root", "uri": "/" }]);
    let cases = [
        ("GET a /public/../admin", "404"),
        ("GET a /public/%2e%2E%2fadmin", "404"),
        ("GET a /public/a/..", "public"),
        ("GET a /public/..", "root"),
        ("GET a //public/./%ff%", "public"),
        ("GET a /caf%C3%A9", "cafe"),
        ("GET a /../public/a", "400"),
        ("OPTIONS a *", "400"),
    ];
    assert_routes(routes, &cases).await;
}

#[tokio::test]
async fn an_upstream_with_no_nodes_answers_503() {
    assert_eq!(status(&gateway(&json!({ "uri": "/*", "upstream": { "nodes": [] } })), "GET").await, 503);
}

#[tokio::test]
async fn weights_and_priorities_are_followed() {
    let scripts = [Script::new(), Script::new(), Script::new(), Script::new()];
    let (mut servers, mut nodes) = (Vec::new(), Vec::new());
    for (script, (weight, priority)) in scripts.iter().zip([(3, 0), (1, 0), (0, 0), (9, -1)]) {
        let server = script.serve().await.unwrap();
        nodes
            .push(json!({ "host": "127.0.0.1", "port": server.addr().port(), "weight": weight, "priority": priority }));
        servers.push(server);
    }
    let gateway = gateway(&json!({ "uri": "/*", "upstream": { "nodes": nodes } }));
    for _ in 0..8 {
        status(&gateway, "GET").await;
    }
    assert_eq!(scripts.map(|script| script.attempts()), [6, 2, 0, 0]);
}
