use std::time::Duration;

use serde_json::json;
use surefoot_apisix::Gateway;
use surefoot_test::Script;

use crate::support::*;

async fn until_healthy(gateway: &Gateway, count: usize) {
    let mut health = gateway.health("up").unwrap();
    let reached = health.wait_for(|health| health.nodes().filter(|(_, is_healthy)| *is_healthy).count() == count);
    tokio::time::timeout(Duration::from_secs(30), reached).await.unwrap().unwrap();
}

#[tokio::test]
async fn active_checks_have_apisixs_defaults() {
    // 401 and 204 are in neither of APISIX's lists, and 302 is healthy.
    let node =
        Script::new().status(404).times(4).status(401).status(505).status(204).times(3).status(302).times(2).hang();
    let active = json!({ "timeout": 30, "healthy": { "interval": 0.05 }, "unhealthy": { "interval": 0.05 } });
    let (gateway, _servers) = over(&[&node], json!({ "checks": { "active": active } })).await;
    until_healthy(&gateway, 0).await;
    assert_eq!(node.attempts(), 6);
    until_healthy(&gateway, 1).await;
    assert_eq!((node.attempts(), node.history()[0].uri.path()), (11, "/"));
}

#[tokio::test]
async fn a_probe_has_its_own_port_host_and_headers() {
    let (traffic, admin) = (Script::new(), Script::new().status(503));
    let admin_server = admin.serve().await.unwrap();
    let active = json!({
        "http_path": "/health?deep=1", "port": admin_server.addr().port(), "host": "orders.internal", "timeout": 30,
        "req_headers": ["User-Agent: probe: 1"], "unhealthy": { "http_failures": 1 },
    });
    // The probe is plain HTTP whatever the upstream's scheme.
    let (gateway, _servers) = over(&[&traffic], json!({ "scheme": "https", "checks": { "active": active } })).await;
    until_healthy(&gateway, 0).await;

    let probe = &admin.history()[0];
    assert_eq!(probe.uri, "/health?deep=1");
    assert_eq!([&probe.headers["host"], &probe.headers["user-agent"]], ["orders.internal", "probe: 1"]);
}

#[tokio::test]
async fn a_node_that_fails_its_tcp_probe_gets_no_traffic() {
    let alive = Script::new();
    let checks = json!({ "active": { "type": "tcp", "timeout": 30, "unhealthy": { "tcp_failures": 1 } } });
    let (gateway, _servers) = over(&[&Script::new().refuse(), &alive], json!({ "retries": 0, "checks": checks })).await;
    until_healthy(&gateway, 1).await;
    for _ in 0..4 {
        assert_eq!(status(&gateway, "POST").await, 200);
    }
    assert_eq!(alive.attempts(), 4);
}

#[tokio::test]
async fn passive_checks_have_apisixs_defaults_and_fail_open() {
    // 502 and 404 are in neither of APISIX's lists.
    let node = Script::new().status(429).times(4).status(502).status(404).status(500).ok();
    let (gateway, _servers) = over(&[&node], json!({ "checks": { "passive": {} } })).await;
    let health = gateway.health("up").unwrap();
    for call in 1..=8 {
        status(&gateway, "GET").await;
        assert_eq!(health.borrow().nodes().all(|(_, is_healthy)| is_healthy), call < 7, "after call {call}");
    }
    assert_eq!(node.effects(), 1);
}
