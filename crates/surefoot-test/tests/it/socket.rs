use std::{error::Error, io, time::Duration};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{self, Client},
    rt::TokioExecutor,
};
use surefoot::Body;
use surefoot_test::{Dial, Script, Server};
use tokio::net::TcpStream;

type TestClient = Client<Dial<legacy::connect::HttpConnector>, Body>;

fn client(server: &Server, http2: bool) -> TestClient {
    Client::builder(TokioExecutor::new()).http2_only(http2).build(server.connector())
}

async fn send(client: &TestClient, server: &Server) -> Result<Response<Incoming>, legacy::Error> {
    client.request(Request::post(server.uri("/a")).header("te", "trailers").body("x".into()).unwrap()).await
}

/// The status, or the root cause of the failure.
fn outcome(result: Result<Response<Incoming>, legacy::Error>) -> String {
    fn root(error: &(dyn Error + 'static)) -> String {
        match (error.downcast_ref::<io::Error>(), error.downcast_ref::<h2::Error>(), error.source()) {
            (Some(io), ..) => format!("{:?}", io.kind()),
            (_, Some(h2), _) if h2.is_reset() => format!("{:?}", h2.reason().unwrap()),
            (.., Some(source)) => root(source),
            _ => error.to_string(),
        }
    }
    result.map_or_else(|error| root(&error), |response| response.status().as_str().to_owned())
}

fn every_fault() -> Script {
    Script::new().refuse().times(2).status(503).refuse().apply_then_reset().ok().dial_timeout(Duration::ZERO).ok()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn http1_plays_real_refusals_in_order_every_time() {
    let script = every_fault().cycle();
    let server = script.serve().await.unwrap();
    let client = client(&server, false);
    let refused = "ConnectionRefused";
    for _ in 0..50 {
        for expected in [refused, refused, "503", refused, "ConnectionReset", "200", "TimedOut", "200"] {
            assert_eq!(outcome(send(&client, &server).await), expected);
        }
    }
    assert_eq!((script.attempts(), script.effects()), (400, 150));
}

#[tokio::test]
async fn http2_plays_the_same_script_on_one_connection() {
    let script = every_fault();
    let server = script.serve_http2().await.unwrap();
    let client = client(&server, true);
    let refused = "REFUSED_STREAM";
    for expected in [refused, refused, "503", refused, "INTERNAL_ERROR", "200", refused, "200"] {
        assert_eq!(outcome(send(&client, &server).await), expected);
    }
    assert_eq!((script.attempts(), script.effects(), server.connections()), (8, 3, 1));
}

#[tokio::test]
async fn a_plain_client_is_refused_until_the_server_recovers() {
    let script = Script::new().refuse().times(usize::MAX).ok();
    let server = script.serve().await.unwrap();
    for _ in 0..3 {
        assert_eq!(TcpStream::connect(server.addr()).await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    }
    server.recover().unwrap();
    let plain = Client::builder(TokioExecutor::new()).build_http::<Body>();
    assert_eq!(outcome(plain.get(server.uri("/")).await), "200");
    assert_eq!(script.attempts(), 1);
}

#[tokio::test]
async fn bodies_and_trailers_cross_both_protocols() {
    for http2 in [false, true] {
        let script = Script::new().ok().slow_body(["a", "b"], Duration::from_millis(1)).trailer("sum", 7);
        let server = if http2 { script.serve_http2().await } else { script.serve().await }.unwrap();
        let body = send(&client(&server, http2), &server).await.unwrap().collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["sum"], "7");
        assert_eq!(body.to_bytes(), "ab");
        let seen = &script.history()[0];
        assert_eq!((seen.uri.path(), &seen.body[..], seen.complete), ("/a", &b"x"[..], true));
    }
}

#[tokio::test]
async fn dropping_the_server_ends_its_connections() {
    let script = Script::new().hang();
    let server = script.serve().await.unwrap();
    let call = tokio::spawn(client(&server, false).get(server.uri("/")));
    while script.attempts() == 0 {
        tokio::task::yield_now().await;
    }
    drop(server);
    assert!(call.await.unwrap().is_err());
}
