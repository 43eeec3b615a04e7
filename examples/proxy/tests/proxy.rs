//! The `proxy` binary, between a plain client and scripted upstreams on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use axum::http::{Request, Response, request};
use surefoot::transport::Signals;
use surefoot::{Body, DEGRADED};
use surefoot_test::{Script, Server};
use tower::ServiceExt;

struct Proxy {
    process: Child,
    address: String,
    _upstreams: Vec<Server>,
}

impl Proxy {
    /// Each upstream is served and passed with its flag.
    async fn start(upstreams: &[(&str, &Script)], arguments: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_proxy"));
        let mut servers = Vec::new();
        for (flag, script) in upstreams {
            let server = script.serve().await.unwrap();
            command.args([*flag, &server.addr().to_string()]);
            servers.push(server);
        }
        command.args(["--listen", "127.0.0.1:0"]).args(arguments).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: line.strip_prefix("listening on ").unwrap().to_owned(), _upstreams: servers }
    }

    fn request(&self, method: &str, path: &str) -> request::Builder {
        Request::builder().method(method).uri(format!("http://{}{path}", self.address))
    }

    async fn status(&self, method: &str) -> u16 {
        send(self.request(method, "/"), "").await.status().as_u16()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

async fn send(request: request::Builder, body: impl Into<Body>) -> Response<String> {
    let plain = surefoot_hyper::Transport::builder().signals(Signals::default().without_deadline()).build().unwrap();
    let (head, body) = plain.oneshot(request.body(body.into()).unwrap()).await.unwrap().into_parts();
    Response::from_parts(head, String::from_utf8(body.bytes(usize::MAX).await.unwrap().into()).unwrap())
}

#[tokio::test]
async fn a_request_passes_whole_and_without_its_hop_by_hop_headers() {
    let upstream =
        Script::new().apply_then_status(201).header("keep-alive", "timeout=5").header("etag", "1").body("made");
    let proxy = Proxy::start(&[("--upstream", &upstream)], &[]).await;
    let large = "x".repeat(3 << 20);

    let request = proxy
        .request("PUT", "/a%20b/../c?d=%2F")
        .header("connection", "x-hop")
        .header("x-hop", "1")
        .header("x-end", "2");
    let response = send(request, large.clone()).await;

    assert_eq!((response.status().as_u16(), response.body().as_str()), (201, "made"));
    assert!(response.headers().contains_key("etag") && !response.headers().contains_key("keep-alive"));
    let seen = &upstream.history()[0];
    assert_eq!((seen.uri.to_string().as_str(), seen.body == large), ("/a%20b/../c?d=%2F", true));
    assert!(seen.headers.contains_key("x-end") && !seen.headers.contains_key("x-hop"));
}

#[tokio::test]
async fn a_read_is_retried_and_a_write_whose_reply_was_lost_is_not() {
    let upstream = Script::new().reset().status(503).ok().apply_then_reset().ok();
    let proxy = Proxy::start(&[("--upstream", &upstream)], &["--attempts", "3"]).await;
    assert_eq!((proxy.status("GET").await, proxy.status("POST").await, upstream.attempts()), (200, 502, 4));

    let metrics = send(proxy.request("GET", "/metrics"), "").await.into_body();
    for line in ["surefoot_attempts_total 4", "surefoot_uncertain_writes_total 1"] {
        assert!(metrics.lines().any(|found| found == line), "{metrics}");
    }
    assert_eq!(send(proxy.request("POST", "/metrics"), "").await.status(), 200);
    assert_eq!(upstream.attempts(), 5);
}

#[tokio::test]
async fn a_hung_upstream_gives_504() {
    let proxy = Proxy::start(&[("--upstream", &Script::new().hang())], &["--deadline-ms", "300"]).await;
    assert_eq!(proxy.status("GET").await, 504);
}

#[tokio::test]
async fn the_fallback_answers_as_degraded() {
    let proxy = Proxy::start(&[("--upstream", &Script::new().refuse()), ("--fallback", &Script::new())], &[]).await;
    assert_eq!(send(proxy.request("POST", "/"), "a").await.headers()[DEGRADED], "true");
}

#[tokio::test]
async fn a_hung_upstream_leaves_the_fallback_time() {
    let upstreams = [("--upstream", &Script::new().hang()), ("--fallback", &Script::new())];
    assert_eq!(Proxy::start(&upstreams, &["--deadline-ms", "4000"]).await.status("GET").await, 200);
}

#[tokio::test]
async fn with_one_of_two_upstreams_down_every_write_is_applied_once() {
    let (down, up) = (Script::new().refuse(), Script::new());
    let proxy = Proxy::start(&[("--upstream", &down), ("--upstream", &up)], &[]).await;
    for _ in 0..50 {
        assert_eq!(proxy.status("POST").await, 200);
    }
    assert_eq!(up.effects(), 50);
}

#[tokio::test]
async fn with_keys_a_write_is_replayed_under_the_same_key() {
    let upstream = Script::new().apply_then_reset().status(200);
    let proxy = Proxy::start(&[("--upstream", &upstream)], &["--keys", "stripe-v1"]).await;
    assert_eq!(send(proxy.request("POST", "/v1/charges"), "amount=5").await.status(), 200);
    let [first, second] = &upstream.history()[..] else { panic!("expected two attempts") };
    assert_eq!((&first.headers["idempotency-key"], &first.body), (&second.headers["idempotency-key"], &second.body));
}

#[tokio::test]
async fn deadlines_and_retry_marks_cross_the_hop() {
    let upstream = Script::new().status(503);
    let proxy = Proxy::start(&[("--upstream", &upstream)], &["--deadline-ms", "60000"]).await;

    let response = send(proxy.request("GET", "/").header("x-request-timeout-ms", "9000"), "").await;
    assert_eq!((upstream.attempts(), response.headers()["x-already-retried"].as_bytes()), (2, &b"true"[..]));
    let stated: u32 = upstream.history()[0].headers["x-request-timeout-ms"].to_str().unwrap().parse().unwrap();
    assert!((1..=9_000).contains(&stated), "{stated}");

    send(proxy.request("GET", "/").header("x-request-is-retry", "true"), "").await;
    let expired = send(proxy.request("GET", "/").header("x-request-timeout-ms", "0"), "").await;
    assert_eq!((upstream.attempts(), expired.status().as_u16()), (3, 504));
}

#[test]
fn a_nonsense_setting_stops_it_with_a_message() {
    for (flag, value, names) in [
        ("--attempts", "0", "attempts must be"),
        ("--deadline-ms", "0", "a deadline of"),
        ("--fallback", "host:port", "port"),
    ] {
        let arguments = ["--listen", "127.0.0.1:0", "--upstream", "127.0.0.1:1", flag, value];
        let output = Command::new(env!("CARGO_BIN_EXE_proxy")).args(arguments).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(names), "{output:?}");
    }
}
