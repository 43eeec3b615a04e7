//! The binary, with its sample configuration.

use std::process::Stdio;

use surefoot::{Body, Client};
use surefoot_test::{Script, Server};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

fn apisix(config: &str, nodes: &[Server; 2]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_apisix"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["--config", config]).kill_on_drop(true);
    command.env("CATALOGUE_1", nodes[0].addr().to_string()).env("CATALOGUE_2", nodes[1].addr().to_string());
    command
}

async fn nodes(first: &Script, second: &Script) -> [Server; 2] {
    [first.serve().await.unwrap(), second.serve().await.unwrap()]
}

#[tokio::test]
async fn the_sample_serves_every_write_once_while_one_node_refuses() {
    let alive = Script::new().ok().body("stored");
    let nodes = nodes(&Script::new().refuse(), &alive).await;
    let mut gateway =
        apisix("shop.yaml", &nodes).args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(gateway.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let uri = format!("http://{}/items", line.strip_prefix("listening on ").unwrap());

    let client = Client::builder().attempts(1).build(surefoot_hyper::transport()).unwrap();
    for _ in 0..20 {
        let response = client.send(http::Request::post(&uri).body(Body::from("item")).unwrap()).await.unwrap();
        assert_eq!(response.into_body().bytes(100).await.unwrap(), "stored");
    }
    let writes: Vec<_> = alive.history().into_iter().filter(|attempt| attempt.method == "POST").collect();
    assert_eq!(writes.len(), 20);
    assert_eq!(writes[0].headers["x-real-ip"], "127.0.0.1");
}

#[tokio::test]
async fn check_prints_the_routes_and_contacts_no_node() {
    let nodes = nodes(&Script::new(), &Script::new()).await;
    let output = apisix("shop.yaml", &nodes).arg("--check").output().await.unwrap();
    let summary = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && summary.starts_with("/reports/* (methods: GET;"), "{summary}");
    assert!(summary.contains("read 60s") && summary.contains(&format!("http://{} (weight 2", nodes[0].addr())));
    assert_eq!(nodes.map(|node| node.connections()), [0, 0]);
}

#[tokio::test]
async fn a_bad_file_is_named() {
    let nodes = nodes(&Script::new(), &Script::new()).await;
    for file in ["missing.json", "Cargo.toml"] {
        let output = apisix(file, &nodes).arg("--check").output().await.unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(output.stderr.starts_with(format!("apisix: {file}: ").as_bytes()));
    }
}
