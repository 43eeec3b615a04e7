//! One table of faults, played on a socket against every transport.

use std::time::Duration;

use http::{Method, Request};
use surefoot::{Body, Client, ClientBuilder, DeadlineLayer, Ending, ErrorKind, Outcome, Provider, Reason, Report};
use surefoot_test::{Script, Server};

use crate::hop::{HOUR, policy};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Read,
    Write,
    KeyedWrite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Status(u16),
    Error(ErrorKind),
    /// The response began, and its body failed.
    Cut,
}

/// How the call ends, its outcome and why it stopped, then the upstream's attempts and effects.
type Expected = (End, Outcome, Reason, usize, usize);
type Case = (&'static str, Kind, fn(Script) -> Script, Expected);

#[rustfmt::skip]
fn table() -> Vec<Case> {
    use {End::*, ErrorKind::{Network, Timeout}, Kind::*, Outcome::{NotProcessed, Uncertain}, Reason::*};
    const ANSWERED: Outcome = Outcome::Answered;
    const BRIEF: Duration = Duration::from_millis(10);
    vec![
        ("healthy",              Write,      |s| s.ok(),                             (Status(200),    ANSWERED,     Answered,           1, 1)),
        ("refused once",         Write,      |s| s.refuse().ok(),                    (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("always refused",       Write,      |s| s.refuse(),                         (Error(Network), NotProcessed, AttemptsSpent,      3, 0)),
        ("dial timeout",         Write,      |s| s.dial_timeout(BRIEF).ok(),         (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("reply lost",           Write,      |s| s.apply_then_reset().ok(),          (Error(Network), Uncertain,    MayHaveBeenApplied, 1, 1)),
        ("closed with no reply", Write,      |s| s.apply_then_close().ok(),          (Error(Network), Uncertain,    MayHaveBeenApplied, 1, 1)),
        ("refused, reply lost",  Write,      |s| s.refuse().apply_then_reset().ok(), (Error(Network), Uncertain,    MayHaveBeenApplied, 2, 1)),
        ("reply too slow",       Write,      |s| s.apply_then_hang().ok(),           (Error(Timeout), Uncertain,    MayHaveBeenApplied, 1, 1)),
        ("503",                  Write,      |s| s.apply_then_status(503).ok(),      (Status(503),    Uncertain,    MayHaveBeenApplied, 1, 1)),
        ("408",                  Write,      |s| s.apply_then_status(408).ok(),      (Status(408),    Uncertain,    MayHaveBeenApplied, 1, 1)),
        ("400",                  Write,      |s| s.status(400).ok(),                 (Status(400),    ANSWERED,     NotRetryable,       1, 0)),
        ("reply lost",           KeyedWrite, |s| s.apply_then_reset().status(200),   (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("reply lost, refused",  KeyedWrite, |s| s.apply_then_reset().refuse(),      (Error(Network), Uncertain,    AttemptsSpent,      3, 1)),
        ("reset",                Read,       |s| s.reset().ok(),                     (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("reply too slow",       Read,       |s| s.hang().ok(),                      (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("502, 504",             Read,       |s| s.status(502).status(504).ok(),     (Status(200),    ANSWERED,     Answered,           3, 1)),
        ("always 503",           Read,       |s| s.status(503),                      (Status(503),    ANSWERED,     AttemptsSpent,      3, 0)),
        ("500",                  Read,       |s| s.status(500).ok(),                 (Status(500),    ANSWERED,     NotRetryable,       1, 0)),
        ("429, short wait",      Read,       |s| s.status(429).retry_after(0).ok(),  (Status(200),    ANSWERED,     Answered,           2, 1)),
        ("429, long wait",       Read,       |s| s.status(429).retry_after(99).ok(), (Status(429),    ANSWERED,     WaitTooLong,        1, 0)),
        ("body cut off",         Read,       |s| s.ok().body("ab").cut_body(),       (Cut,            ANSWERED,     ResponseBegun,      1, 1)),
    ]
}

async fn observe(client: Client, request: Request<Body>) -> (End, Report) {
    let answer = client.send(request).await;
    let end = match Ending::of(&answer) {
        Ending::Failed { kind, .. } => End::Error(kind),
        ending => End::Status(ending.status().unwrap().as_u16()),
    };
    match answer {
        Err(error) => (end, error.report().clone()),
        Ok(response) => {
            let report = Report::of(&response);
            let body = response.into_body().bytes(1024).await;
            body.map_or_else(|error| (End::Cut, error.report().clone()), |_| (end, report))
        }
    }
}

async fn play(http2: bool, connect: impl Fn(ClientBuilder, &Server) -> Client) {
    for (name, kind, script, expected) in table() {
        let script = script(Script::new());
        let server = if http2 { script.serve_http2().await } else { script.serve().await }.unwrap();
        let policy = policy().deadline(DeadlineLayer::new(HOUR).attempt_timeout(Duration::from_secs(2)).unwrap());
        let (policy, method, body) = match kind {
            Kind::Read => (policy, Method::GET, ""),
            Kind::Write => (policy, Method::POST, "amount=5"),
            Kind::KeyedWrite => (policy.keys(Provider::stripe_v1()), Method::POST, "amount=5"),
        };
        let request = Request::builder().method(method).uri(server.uri("/charges")).body(body.into()).unwrap();
        let (end, report) = observe(connect(policy, &server), request).await;
        let seen = (end, report.outcome(), report.reason(), script.attempts(), script.effects());
        assert_eq!(seen, expected, "{kind:?}, {name}:\n{report}");
    }
}

async fn play_hyper(http2: bool) {
    play(http2, |policy, server| {
        let builder = surefoot_hyper::Transport::builder().connector(server.connector());
        policy.build(if http2 { builder.http2_only() } else { builder }.build().unwrap()).unwrap()
    })
    .await;
}

async fn play_reqwest(http2: bool) {
    play(http2, |policy, server| {
        let builder = reqwest::Client::builder().no_proxy().connector_layer(server.dial_layer());
        let builder = if http2 { builder.http2_prior_knowledge() } else { builder };
        policy.build(surefoot_reqwest::Transport::new(builder).unwrap()).unwrap()
    })
    .await;
}

#[tokio::test]
async fn hyper_keeps_the_table() {
    tokio::join!(play_hyper(false), play_hyper(true));
}

#[tokio::test]
async fn reqwest_keeps_the_table() {
    tokio::join!(play_reqwest(false), play_reqwest(true));
}

#[tokio::test]
async fn tonic_keeps_the_table() {
    play(true, |policy, server| {
        let channel = tonic::transport::Endpoint::from(server.uri("/")).connect_with_connector_lazy(server.connector());
        policy.build(surefoot_tonic::Transport::new(channel)).unwrap()
    })
    .await;
}
