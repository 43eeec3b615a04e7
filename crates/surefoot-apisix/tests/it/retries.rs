use std::time::Duration;

use serde_json::json;
use surefoot_test::Script;

use crate::support::*;

#[tokio::test]
async fn retries_default_to_one_for_each_other_node_and_zero_turns_them_off() {
    let cases = [(3, None, 3), (3, Some(0), 1), (3, Some(1), 2), (3, Some(9), 3), (1, None, 1), (1, Some(2), 3)];
    for (nodes, retries, attempts) in cases {
        let broken = Script::new().reset();
        let settings = retries.map_or(json!({}), |retries| json!({ "retries": retries }));
        let (gateway, _servers) = over(&vec![&broken; nodes], settings).await;
        assert_eq!((status(&gateway, "GET").await, broken.attempts()), (502, attempts), "{nodes} nodes, {retries:?}");
    }
}

#[tokio::test]
async fn any_method_moves_on_from_a_node_that_refuses() {
    let alive = Script::new();
    let (gateway, _servers) = over(&[&Script::new().refuse(), &alive], json!({})).await;
    for method in ["GET", "POST", "PUT", "DELETE", "PATCH"].repeat(20) {
        assert_eq!(status(&gateway, method).await, 200);
    }
    assert_eq!(alive.effects(), 100);
}

#[tokio::test]
async fn no_write_is_sent_again_once_it_may_have_been_applied_not_even_put_or_delete() {
    for method in ["POST", "PUT", "DELETE", "PATCH"] {
        for (first, expected) in [(Script::new().apply_then_close(), 502), (Script::new().apply_then_hang(), 504)] {
            let second = Script::new();
            let read = if expected == 504 { 0.1 } else { 30.0 };
            let (gateway, _servers) = over(&[&first, &second], json!({ "timeout": { "read": read } })).await;
            assert_eq!((status(&gateway, method).await, second.attempts()), (expected, 0), "{method}");
        }
    }
}

#[tokio::test]
async fn a_read_that_times_out_moves_on_unless_retry_timeout_has_passed() {
    for (retry_timeout, expected) in [(0.0, 200), (30.0, 200), (1.0, 504)] {
        let settings = json!({ "timeout": { "read": 1 }, "retry_timeout": retry_timeout });
        let (gateway, _servers) = over(&[&Script::new().hang(), &Script::new()], settings).await;
        assert_eq!(status(&gateway, "GET").await, expected);
    }
}

#[tokio::test]
async fn a_status_is_passed_on_and_never_retried() {
    for code in [429, 500, 502, 503, 504] {
        let node = Script::new().status(code).status(code).retry_after(0);
        let (gateway, _servers) = over(&[&node, &node], json!({})).await;
        assert_eq!([status(&gateway, "GET").await, status(&gateway, "GET").await], [code; 2]);
        assert_eq!(node.attempts(), 2);
    }
}

#[tokio::test]
async fn a_routes_timeout_replaces_its_upstreams() {
    let server = Script::new().ok().after(Duration::from_secs(2)).serve().await.unwrap();
    let timeout = |read: f64| json!({ "connect": 30, "send": 30, "read": read });
    let gateway = gateway(&json!([
        { "id": 1, "nodes": { server.addr().to_string(): 1 }, "timeout": timeout(0.05) },
        { "uri": "/*", "methods": ["GET"], "upstream_id": 1 },
        { "uri": "/*", "methods": ["POST"], "upstream_id": 1, "timeout": timeout(30.0) },
    ]));
    assert_eq!(tokio::join!(status(&gateway, "GET"), status(&gateway, "POST")), (504, 200));
}

#[tokio::test]
async fn retries_do_not_double_the_load_on_an_upstream_that_is_down() {
    let broken = Script::new().reset();
    let (gateway, _servers) = over(&[&broken, &broken], json!({})).await;
    for call in 0..100 {
        send(&gateway, request("GET", &format!("http://host-{call}/"))).await;
    }
    assert!((110..120).contains(&broken.attempts()), "{}", broken.attempts());
}
