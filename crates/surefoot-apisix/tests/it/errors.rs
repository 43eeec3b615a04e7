use serde_json::{Value, json};
use surefoot_apisix::{Config, Error, Gateway};

fn refusal(text: &str) -> Error {
    Config::from_reader(text.as_bytes()).and_then(|config| Gateway::new(&config)).unwrap_err()
}

/// Sets one key of a valid document, and expects an error at `path` that mentions `cause`.
#[track_caller]
fn refuses(section: &str, key: &str, value: Value, path: &str, cause: &str) {
    let mut document = json!({ "routes": [{ "uri": "/", "upstream_id": 1 }], "upstreams": [{ "id": 1, "nodes": { "127.0.0.1:1": 1 } }] });
    document[section][0][key] = value;
    let error = refusal(&document.to_string());
    assert_eq!(error.path(), format!("{section}[0]{path}"), "{error}");
    assert!(error.to_string().starts_with(error.path()) && error.to_string().contains(cause), "{error}");
}

#[test]
fn a_route_that_would_behave_differently_is_refused_by_path() {
    let route = |key, value, path, cause| refuses("routes", key, value, path, cause);
    route("plugins", json!({ "key-auth": {} }), ".plugins.key-auth", "not supported");
    route("plugins", json!(["key-auth"]), ".plugins", "not supported");
    route("vars", json!([["arg_a", "==", "1"]]), ".vars", "not supported");
    route("remote_addrs", json!(["10.0.0.0/8"]), ".remote_addrs", "not supported");
    route("enable_websocket", json!(true), ".enable_websocket", "not supported");
    route("service_id", json!(3), ".service_id", "not supported");
    route("method", json!(["GET"]), ".method", "`methods`");
    route("methods", json!(["GET", "GET,HEAD"]), ".methods[1]", "expected one of");
    route("status", json!("0"), ".status", "disabled");
    route("uri", json!("/users/:id"), ".uri", "parameters");
    route("uri", json!("/a/*/b"), ".uri", "parameters");
    route("uri", json!("orders"), ".uri", "such as");
    route("uris", json!(["/a"]), "", "not both");
    route("host", json!("shop.example:80"), ".host", "no port");
    route("upstream_id", json!(2), ".upstream_id", "no upstream has the id \"2\"");
    route("upstream", json!({ "nodes": {}, "retry": 1 }), ".upstream.retry", "`retries`");
    route("upstream", json!({ "service_name": "orders" }), ".upstream.service_name", "not supported");
}

#[tokio::test]
async fn an_upstream_that_would_behave_differently_is_refused_by_path() {
    let upstream = |key, value, path, cause| refuses("upstreams", key, value, path, cause);
    upstream("type", json!("chash"), ".type", "`roundrobin` or `least_conn`");
    upstream("scheme", json!("tcp"), ".scheme", "`https`");
    upstream("tls", json!({ "client_cert_id": 1 }), ".tls", "not supported");
    upstream("retries", json!(null), ".retries", "no value");
    upstream("nodes", json!([{ "host": "a", "port": null, "weight": 1 }]), ".nodes[0].port", "no value");
    upstream("retries", json!(-1), ".retries", "-1");
    upstream("retries", json!(1.5), ".retries", "1.5");
    upstream("retry_timeout", json!(1e300), ".retry_timeout", "seconds");
    upstream("timeout", json!({ "read": "2s" }), ".timeout.read", "number of seconds");
    upstream("timeout", json!({ "read": 0 }), ".timeout.read", "above 0");
    upstream("timeout", json!({ "conect": 1 }), ".timeout.conect", "`connect`");
    upstream("pass_host", json!("rewrite"), ".upstream_host", "needs the host");
    upstream("nodes", json!({ "http://a:80": 1 }), ".nodes.http://a:80", "no scheme");
    upstream("nodes", json!({ "a:99999": 1 }), ".nodes.a:99999", "host:port");
    upstream("nodes", json!([{ "host": "a", "port": 80, "wieght": 1 }]), ".nodes[0].wieght", "`weight`");
    upstream("nodes", json!([{ "host": "a:81", "port": 80, "weight": 1 }]), ".nodes", "has a port in");
    upstream("nodes", json!({ "a": 1, "a:80": 1 }), "", "two nodes");
    upstream("nodes", json!({ "a": 0, "b": 0 }), "", "weight above 0");

    let active = |checks: Value, path, cause| upstream("checks", json!({ "active": checks }), path, cause);
    active(json!({ "unhealthy": { "timeout": 2 } }), ".checks.active.unhealthy.timeout", "`timeouts`");
    active(json!({ "req_headers": ["no colon"] }), ".checks.active.req_headers[0]", "such as");
    active(json!({ "http_path": "health" }), "", "a probe's path");
    let unverified = json!({ "type": "https", "https_verify_certificate": false });
    active(unverified, ".checks.active.https_verify_certificate", "always verified");
    upstream("checks", json!({ "passive": { "healthy": { "interval": 1 } } }), ".checks.passive", "`interval`");
}

#[test]
fn a_document_that_cannot_be_run_says_why() {
    let cases = [
        ("", "no enabled route"),
        ("uri: /", "`upstream` or `upstream_id`"),
        ("nodes: { a: 1 }", "id: no route can refer"),
        ("just text", "expected APISIX objects"),
        ("{\n\"routes\": [\n{ \"uri\": \"/\" \"methods\": [] }]}", "line 3"),
        ("{ \"uri\": \"/a\", \"uri\": \"/b\" }", "duplicate"),
        ("route:\n  - uri: /", "route: only `routes` and `upstreams`"),
        ("global_rules:\n  - id: 1", "global_rules: only"),
        ("{ key: /apisix/services/1, value: { upstream_id: 1 } }", "not `services`"),
        ("uri: ${{SUREFOOT_UNSET}}", "uri: the environment variable SUREFOOT_UNSET is not set"),
        ("uri: /${{}}${{a=b", "variable"),
        ("[{ uri: /, upstream_id: 1 }, { id: 1, nodes: {} }, { id: '1', nodes: {} }]", "[2].id: two upstreams"),
        ("routes: []\n---\nupstreams: []", "document"),
    ];
    for (text, cause) in cases {
        let message = refusal(text).to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn a_document_that_nests_or_expands_without_bound_is_refused() {
    let doubling = (1..40).map(|n| format!("k{n}: &a{n} [*a{}, *a{}]\n", n - 1, n - 1));
    for text in ["[".repeat(100_000), format!("k0: &a0 [x]\n{}", String::from_iter(doubling))] {
        assert!(refusal(&text).to_string().contains("cannot be read as JSON or YAML"));
    }
}

#[test]
fn a_probes_credentials_are_never_shown() {
    let text = "uri: /\nupstream:\n  nodes: {}\n  checks: { active: { req_headers: ['Authorization: secret'] } }";
    let config = Config::from_reader(text.as_bytes()).unwrap();
    assert!(!format!("{config} {config:?} {}", refusal(&format!("{text} }}"))).contains("secret"));
}
