//! Everything that reqwest's builder makes goes through the layers, and nothing goes around them.

use std::io;

use futures_util::stream;
use reqwest::multipart::Form;
use serde_json::{Value, json};
use surefoot::{Ending, ErrorKind, Outcome, Phase, Provider, Reason, Safety};
use surefoot_reqwest::{Client, RequestBuilder, report};
use surefoot_test::Script;

use crate::support::*;

fn chunks(count: usize, size: usize) -> reqwest::Body {
    reqwest::Body::wrap_stream(stream::iter((0..count).map(move |index| io::Result::Ok(vec![index as u8; size]))))
}

#[tokio::test]
async fn every_kind_of_body_is_replayed_byte_for_byte() {
    type Fill = fn(RequestBuilder) -> RequestBuilder;
    let kinds: [(Fill, &[u8]); 5] = [
        (|request| request.json(&json!({ "sku": "tea" })), br#"{"sku":"tea"}"#),
        (|request| request.form(&[("sku", "green tea")]), b"sku=green+tea"),
        (|request| request.multipart(Form::new().text("sku", "tea")), b"name=\"sku\"\r\n\r\ntea\r\n"),
        (|request| request.body(chunks(3, 2)), &[0, 0, 1, 1, 2, 2]),
        // A body in memory is not subject to the replay cap.
        (|request| request.body(vec![7; 1 << 20]), &[7; 9]),
    ];
    for (fill, content) in kinds {
        let script = Script::new().status(503).ok();
        let (_server, url) = serve(&script).await;
        let request = client().put(url).query(&[("v", "a&b")]).extension(Safety::ReplaySafe);
        assert_eq!(fill(request).send().await.unwrap().status(), 200);

        let [first, second] = &script.history()[..] else { panic!("expected two attempts") };
        assert!(first.body.windows(content.len()).any(|window| window == content));
        assert_eq!((&first.body, second.uri.query()), (&second.body, Some("v=a%26b")));
        for name in ["content-type", "content-length", "transfer-encoding"] {
            assert_eq!(first.headers.get(name), second.headers.get(name));
        }
    }
}

#[tokio::test]
async fn a_body_is_framed_as_reqwest_frames_it() {
    let script = Script::new();
    let (_server, url) = serve(&script).await;
    for body in [|| "".into(), || "abc".into(), || chunks(2, 2)] as [fn() -> reqwest::Body; 3] {
        client().post(&url).body(body()).send().await.unwrap();
        http().build().unwrap().post(&url).body(body()).send().await.unwrap();
    }
    for pair in script.history().chunks_mut(2) {
        pair[0].headers.remove("x-request-timeout-ms");
        assert_eq!(pair[0].headers, pair[1].headers);
    }
}

#[tokio::test]
async fn a_stream_past_the_replay_cap_is_sent_once_and_intact() {
    let script = Script::new().status(503).ok();
    let (_server, url) = serve(&script).await;
    let response = client().put(url).extension(Safety::ReplaySafe).body(chunks(160, 65_536)).send().await.unwrap();
    assert_eq!((response.status().as_u16(), report(&response).reason()), (503, Reason::BodyNotReplayable));
    assert_eq!(script.history().iter().map(|attempt| attempt.body.len()).collect::<Vec<_>>(), [10 << 20]);
}

#[tokio::test]
async fn a_bodys_own_error_is_not_taken_for_a_failed_dial() {
    let closed = Script::new().refuse().serve().await.unwrap();
    let refusal = http().build().unwrap().get(closed.uri("/").to_string()).send().await.unwrap_err();
    assert!(refusal.is_connect());

    let (_server, url) = serve(&Script::new()).await;
    let body = reqwest::Body::wrap_stream(stream::iter([Ok("start"), Err(refusal)]));
    let error = client().post(url).body(body).send().await.unwrap_err();
    assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::RequestBody, Outcome::Uncertain));
    assert_eq!(error.report().attempts().len(), 1);
}

#[tokio::test]
async fn a_file_that_cannot_be_opened_fails_the_call() {
    let script = Script::new();
    let (_server, url) = serve(&script).await;
    let request = client().put(url).reopenable(|| Err::<String, _>(io::Error::from(io::ErrorKind::NotFound)));
    assert_eq!(request.send().await.unwrap_err().kind(), ErrorKind::RequestBody);
    assert_eq!(script.effects(), 0);
}

#[tokio::test]
async fn reqwest_makes_no_retry_of_its_own() {
    let script = Script::new().refuse();
    let server = script.serve_http2().await.unwrap();
    let client = Client::new(policy().attempts(1), http().http2_prior_knowledge()).unwrap();
    let error = client.post(server.uri("/").to_string()).send().await.unwrap_err();
    assert_eq!((error.phase(), script.attempts()), (Phase::Admission, 1));
}

#[tokio::test]
async fn a_connect_timeout_proves_that_a_write_was_not_sent() {
    let script = Script::new().dial_timeout(HOUR).ok();
    let (server, url) = serve(&script).await;
    let client = Client::new(policy(), http().connect_timeout(SHORT).connector_layer(server.dial_layer())).unwrap();
    let report = report(&soon(client.post(url).send()).await.unwrap());
    assert_eq!(report.attempts()[0].ending, Ending::Failed { kind: ErrorKind::Timeout, phase: Phase::Connect });
    assert!(report.attempts()[1].started < std::time::Duration::from_secs(10), "the builder's timeout was replaced");
    assert_eq!(script.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_dial_is_bounded_by_default() {
    let (server, url) = serve(&Script::new().dial_timeout(HOUR)).await;
    let client = Client::new(policy(), http().connector_layer(server.dial_layer())).unwrap();
    let error = client.post(url).send().await.unwrap_err();
    assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::Timeout, Outcome::NotProcessed));
    assert_eq!(error.report().attempts()[1].started.as_secs(), 10);
}

#[tokio::test]
async fn the_response_is_reqwests_own() {
    let (_server, url) = serve(&Script::new().ok().body("[1]")).await;
    let request = http().build().unwrap().get(format!("{url}items?page=2")).build().unwrap();
    let response = client().execute(request).await.unwrap();
    assert_eq!((response.url().query(), response.content_length()), (Some("page=2"), Some(3)));
    assert!(response.remote_addr().is_some());
    assert_eq!(report(&response).outcome(), Outcome::Answered);
    assert_eq!(response.json::<Value>().await.unwrap(), json!([1]));
}

#[tokio::test]
async fn a_chosen_version_is_used() {
    let script = Script::new();
    let (_server, url) = serve(&script).await;
    client().get(url).version(http::Version::HTTP_10).send().await.unwrap();
    assert_eq!(script.history()[0].version, http::Version::HTTP_10);
}

#[tokio::test]
async fn an_invalid_request_is_an_error_that_was_not_processed() {
    let (_server, url) = serve(&Script::new()).await;
    let https_only = Client::new(policy(), http().https_only(true)).unwrap();
    for request in [client().get("no url"), client().get(&url).header("bad name", "x"), https_only.get(&url)] {
        let error = request.send().await.unwrap_err();
        assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::InvalidRequest, Outcome::NotProcessed));
    }
}

#[tokio::test]
async fn an_operation_is_resumed_under_its_key() {
    let script = Script::new().reset().ok();
    let (_server, url) = serve(&script).await;
    let provider = Provider::stripe_v1();
    let client = Client::new(policy().attempts(1).keys(provider.clone()), http()).unwrap();
    let charge = || client.post(&url).form(&[("amount", 5)]).build().unwrap();

    let mut request = charge();
    let operation = request.begin(&provider).await.unwrap();
    request.send().await.unwrap_err();
    let mut request = charge();
    request.resume(&operation, &provider).await.unwrap();
    request.send().await.unwrap();

    assert_eq!((script.attempts(), operation.outcome()), (2, Outcome::Answered));
    assert!(script.history().iter().all(|attempt| attempt.headers["idempotency-key"] == operation.key().unwrap()));
}
