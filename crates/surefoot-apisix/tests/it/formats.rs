use serde_json::{Value, json};
use surefoot_apisix::Config;

use crate::support::config;

const SUMMARY: &str = "\
/orders/* (methods: GET, HEAD; hosts: any; priority 0)
  node http://a.internal:8080 (weight 2, priority 0)
  node http://b.internal:80 (weight 1, priority 0)
  timeouts: connect 60s, send 60s, read 60s
  retries: 1
";

const YAML: &str = "\
routes:
  - uri: /orders/*
    methods: [GET, HEAD]
    upstream_id: 7
upstreams:
  - id: 7
    nodes:
      a.internal:8080: 2
      b.internal: 1
#END
";

fn route() -> Value {
    json!({ "uri": "/orders/*", "methods": ["GET", "HEAD"], "upstream_id": "7" })
}

fn upstream() -> Value {
    json!({ "id": 7, "type": "roundrobin", "nodes": { "a.internal:8080": 2, "b.internal": 1 } })
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn summary(text: impl AsRef<[u8]>) -> String {
    Config::from_reader(text.as_ref()).unwrap().to_string()
}

#[test]
fn every_shape_of_document_gives_the_same_gateway() {
    let stored = |section: &str, value| json!({ "key": format!("/apisix/{section}/7"), "value": value, "createdIndex": 3, "modifiedIndex": 4 });
    let (stored_route, stored_upstream) = (stored("routes", route()), stored("upstreams", upstream()));
    let nameless = stored("upstreams", json!({ "nodes": upstream()["nodes"] }));
    let list = |item: &Value| json!({ "total": 1, "list": [item] });
    let version_2 =
        |item: &Value| json!({ "action": "get", "count": 1, "node": { "dir": true, "key": "/", "nodes": [item] } });
    let listed_nodes = json!([
        { "host": "a.internal", "port": 8080, "weight": 2, "metadata": { "zone": "eu" } },
        { "host": "b.internal", "weight": 1.0 },
    ]);
    let documents = [
        json!({ "routes": [route()], "upstreams": [upstream()], "routes_conf_version": 9, "consumers": [] }),
        json!([route(), upstream()]),
        json!([stored_route, nameless]),
        json!([list(&stored_route), list(&stored_upstream), { "total": 0, "list": {} }]),
        json!({ "routes": list(&stored_route), "upstreams": list(&stored_upstream) }),
        json!([version_2(&stored_route), { "action": "get", "node": stored_upstream }]),
        json!({ "uris": ["/orders/*"], "methods": ["GET", "HEAD"], "upstream": { "nodes": listed_nodes } }),
    ];
    for document in documents {
        assert_eq!(config(&document).to_string(), SUMMARY, "{document}");
    }
    assert_eq!(config(&route()).merge(config(&upstream())).to_string(), SUMMARY);
    assert_eq!(summary(YAML), SUMMARY);
}

#[test]
fn what_the_admin_api_and_the_dashboard_add_is_ignored() {
    let described = json!({ "name": "no", "desc": "", "labels": { "a": "b" }, "create_time": 1, "update_time": 2 });
    let route = with(route(), json!({ "id": "r", "status": 1, "priority": 0, "enable_websocket": false, "vars": [] }));
    let route = with(route, json!({ "plugins": { "key-auth": { "_meta": { "disable": true } } } }));
    let upstream = with(upstream(), json!({ "hash_on": "vars", "scheme": "http", "pass_host": "pass" }));
    let upstream = with(upstream, json!({ "keepalive_pool": { "size": 320, "idle_timeout": 60, "requests": 1000 } }));
    let disabled = json!({ "uri": "/old", "status": 0, "plugins": { "redirect": {} } });
    let document = json!([with(route, described.clone()), with(upstream, described), disabled]);
    assert_eq!(config(&document).to_string(), SUMMARY);
}

#[test]
fn files_as_editors_save_them_read_the_same() {
    let json = serde_json::to_string_pretty(&json!([with(route(), json!({ "desc": "EMOJI" })), upstream()])).unwrap();
    let escaped = json.replace("EMOJI", r"\ud83d\ude00").replace('/', r"\/");
    for text in [YAML, &json, &json.replace("  ", "\t"), &escaped] {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), text.replace('\n', "\r\n").into(), format!("\u{feff}{text}").into(), utf16] {
            assert_eq!(summary(bytes), SUMMARY, "{text}");
        }
    }
}

#[test]
fn variables_come_from_the_environment_or_their_default() {
    let yaml =
        YAML.replace("a.internal:8080: 2", "\"${{ SUREFOOT_UNSET := a.internal }}:8080\": ${{SUREFOOT_UNSET:=2}}");
    assert_eq!(summary(yaml), SUMMARY);
    // Cargo sets this one for every test.
    assert!(summary(YAML.replace("/orders", "/${{CARGO_PKG_NAME:=x}}")).starts_with("/surefoot-apisix/*"));
}

#[test]
fn a_node_without_a_port_takes_its_schemes() {
    let nodes = json!([{ "host": "::1", "weight": 1 }, { "host": "[::2]", "port": 8443, "weight": 1, "priority": -1 }]);
    let summary = config(&json!({ "uri": "/", "upstream": { "scheme": "https", "nodes": nodes } })).to_string();
    assert!(summary.contains("https://[::1]:443 (") && summary.contains("https://[::2]:8443 (weight 1, priority -1)"));
}

#[test]
fn tens_of_thousands_of_routes_can_merge_an_anchor() {
    let routes = (0..50_001).map(|n| format!("  - {{ uri: /r{n}, upstream: {{ <<: *shared }} }}\n"));
    let yaml =
        format!("routes:\n  - {{ uri: /, upstream: &shared {{ nodes: {{ a: 1 }} }} }}\n{}", String::from_iter(routes));
    assert_eq!(summary(yaml).matches("node http://a:80").count(), 50_002);
}

#[test]
fn anchors_cannot_expand_past_the_limit() {
    let levels = (1..9).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(10)));
    let yaml = format!("l0: &l0 1\n{}", String::from_iter(levels));
    let error = Config::from_reader(yaml.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("Nodes { nodes: 2000001 }"), "{error}");
}

#[test]
fn the_default_retries_fit_any_number_of_nodes() {
    let nodes: serde_json::Map<_, _> = (1..=10_001).map(|port| (format!("a:{port}"), json!(1))).collect();
    let config = config(&json!({ "uri": "/", "upstream": { "nodes": nodes } }));
    assert!(config.to_string().contains("retries: 9999") && surefoot_apisix::Gateway::new(&config).is_ok());
}
