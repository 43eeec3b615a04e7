use std::time::Duration;

use futures_util::stream;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use surefoot::{Body, DeadlineLayer, Error, ErrorKind, Phase};
use surefoot_test::Script;
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt};

const SECOND: Duration = Duration::from_secs(1);

async fn send(script: &Script, body: impl Into<Body>) -> Result<Response<Body>, Error> {
    let request = Request::post("/").body(body.into()).unwrap();
    DeadlineLayer::new(10 * SECOND).layer(script.clone()).oneshot(request).await
}

async fn statuses(script: Script, count: usize) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..count {
        statuses.push(send(&script, "").await.unwrap().status().as_u16());
    }
    statuses
}

fn frames(frames: Vec<Result<Frame<&'static [u8]>, &'static str>>) -> Body {
    Body::new(StreamBody::new(stream::iter(frames)))
}

#[tokio::test(start_paused = true)]
async fn each_failure_has_its_kind_phase_effect_and_time() {
    use {ErrorKind::*, Phase::*};
    let new = Script::new;
    for (script, expected) in [
        (new().refuse(), (Network, Connect, 0, 0)),
        (new().dial_timeout(3 * SECOND), (Timeout, Connect, 0, 3)),
        (new().dial_timeout(Duration::MAX), (Deadline, Connect, 0, 10)),
        (new().hang(), (Deadline, Read, 0, 10)),
        (new().hang().after_reading(0), (Deadline, Send, 0, 10)),
        (new().apply_then_hang(), (Deadline, Read, 1, 10)),
        (new().reset(), (Network, Read, 0, 0)),
        (new().apply_then_reset().after(2 * SECOND), (Network, Read, 1, 2)),
        (new().apply_then_close(), (Network, Read, 1, 0)),
        (new().ok().after(60 * SECOND), (Deadline, Read, 1, 10)),
    ] {
        let start = Instant::now();
        let error = send(&script, "x").await.unwrap_err();
        assert_eq!((error.kind(), error.phase(), script.effects(), start.elapsed().as_secs()), expected);
        assert_eq!(script.attempts(), 1);
    }
}

#[tokio::test]
async fn only_ok_and_apply_steps_have_an_effect() {
    let script = Script::new().status(201).apply_then_status(500).ok();
    assert_eq!(statuses(script.clone(), 3).await, [201, 500, 200]);
    assert_eq!(script.history().iter().map(|attempt| attempt.applied).collect::<Vec<_>>(), [false, true, true]);
}

#[tokio::test]
async fn the_last_step_repeats_unless_the_script_cycles() {
    let script = || Script::new().status(503).times(2).status(404);
    assert_eq!(statuses(script(), 5).await, [503, 503, 404, 404, 404]);
    assert_eq!(statuses(script().cycle(), 5).await, [503, 503, 404, 503, 503]);
    assert_eq!(statuses(Script::new().cycle(), 2).await, [200, 200]);
}

#[tokio::test]
async fn a_step_added_to_a_played_out_script_comes_next() {
    let script = Script::new().status(503);
    assert_eq!(statuses(script.clone(), 3).await, [503; 3]);
    assert_eq!(statuses(script.status(404).ok(), 2).await, [404, 200]);
}

#[tokio::test(start_paused = true)]
async fn the_history_holds_the_whole_request_and_its_time() {
    let mut script = Script::new();
    send(&script, "").await.unwrap();
    sleep(2 * SECOND).await;
    let trailers = HeaderMap::from_iter([("sum".parse().unwrap(), 7.into())]);
    let body = frames(vec![Ok(Frame::data(b"a")), Ok(Frame::data(b"b")), Ok(Frame::trailers(trailers.clone()))]);
    script.call(Request::put("/a?b").header("c", "d").extension(5_u8).body(body).unwrap()).await.unwrap();

    let seen = &script.history()[1];
    assert_eq!((seen.at, seen.offset), (Instant::now(), 2 * SECOND));
    assert_eq!((seen.method.as_str(), seen.uri.to_string().as_str()), ("PUT", "/a?b"));
    assert_eq!((seen.headers["c"].as_bytes(), seen.extensions.get()), (&b"d"[..], Some(&5_u8)));
    assert_eq!((&seen.body[..], &seen.trailers, seen.complete), (&b"ab"[..], &Some(trailers), true));
}

#[tokio::test]
async fn a_request_whose_body_fails_has_no_effect() {
    let script = Script::new().ok();
    let error = send(&script, frames(vec![Ok(Frame::data(b"a")), Err("gone")])).await.unwrap_err();
    assert_eq!((error.kind(), script.effects(), script.history()[0].complete), (ErrorKind::RequestBody, 0, false));
}

#[tokio::test]
async fn an_early_step_reads_only_what_it_says() {
    let script = Script::new().status(503).after_reading(0).status(503).after_reading(1);
    for _ in 0..2 {
        send(&script, frames(vec![Ok(Frame::data(b"a")), Err("never read")])).await.unwrap();
    }
    assert_eq!(script.history().iter().map(|attempt| &attempt.body).collect::<Vec<_>>(), ["", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_body_follows_a_prompt_head() {
    let script = Script::new().status(429).retry_after(2).slow_body(["a", "b"], SECOND).trailer("sum", 7);
    let start = Instant::now();
    let response = send(&script, "").await.unwrap();
    assert_eq!((response.headers()["retry-after"].as_bytes(), start.elapsed()), (&b"2"[..], Duration::ZERO));
    let body = response.into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["sum"], "7");
    assert_eq!((body.to_bytes(), start.elapsed()), ("ab".into(), 2 * SECOND));
}

#[tokio::test]
async fn a_cut_body_gives_its_data_and_then_an_error() {
    let mut body = send(&Script::new().ok().body("half").cut_body(), "").await.unwrap().into_body();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "half");
    assert_eq!(body.frame().await.unwrap().unwrap_err().phase(), Phase::Body);
}

#[test]
#[should_panic(expected = "must follow `ok`")]
fn a_header_on_a_step_with_no_answer_fails_the_test() {
    _ = Script::new().refuse().retry_after(1);
}
