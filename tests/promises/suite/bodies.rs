use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use surefoot::{Body, Error, ErrorKind, FallbackLayer, Outcome, Reason, RetryAfterLayer, RetryPolicyLayer, Safety};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{attempts, ms, report};

fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))))
}

fn kibibytes(count: usize) -> Body {
    streamed(stream::iter((0..count).map(|index| Ok(vec![index as u8; 1024].into()))))
}

fn upload(body: Body) -> Request<Body> {
    Request::put("http://files.test/a").extension(Safety::ReplaySafe).body(body).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_replayed_up_to_the_cap_and_sent_once_past_it() {
    let default = RetryPolicyLayer::default();
    for (policy, size, sends) in
        [(&default, 64, 2), (&default, 65, 1), (&default, 10_240, 1), (&default.clone().replay_cap(1 << 20), 65, 2)]
    {
        let upstream = Script::new().status(503).ok();
        let answer = policy.layer(upstream.clone()).oneshot(upload(kibibytes(size))).await;
        let whole = kibibytes(size).bytes(usize::MAX).await.unwrap();
        assert_eq!(upstream.attempts(), sends);
        assert!(upstream.history().iter().all(|attempt| attempt.complete && attempt.body == whole));
        assert_eq!(report(&answer).reason(), if sends == 1 { Reason::BodyNotReplayable } else { Reason::Answered });
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_of_any_size_is_retried_if_it_is_unread_in_memory_or_reopenable() {
    let opened = Arc::new(AtomicUsize::new(0));
    let counter = opened.clone();
    let reopenable =
        Body::reopenable(move || Ok::<_, Infallible>((counter.fetch_add(1, Ordering::Relaxed), kibibytes(200)).1));
    let whole = kibibytes(200).bytes(usize::MAX).await.unwrap();
    let halfway = || Script::new().reset().after_reading(100_000);
    for (first, body) in
        [(Script::new().refuse(), kibibytes(200)), (halfway(), whole.clone().into()), (halfway(), reopenable)]
    {
        let upstream = first.ok();
        RetryPolicyLayer::default().layer(upstream.clone()).oneshot(upload(body)).await.unwrap();
        assert_eq!(upstream.history()[1].body, whole);
    }
    assert_eq!(opened.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn data_that_arrives_after_a_retry_has_begun_is_sent_once() {
    let late = stream::iter(["early", "late"]).then(async |chunk| {
        sleep(ms(if chunk == "late" { 500 } else { 0 })).await;
        Ok(chunk.into())
    });
    let upstream = Script::new().reset().after_reading(5).ok();
    RetryPolicyLayer::default().layer(upstream.clone()).oneshot(upload(streamed(late))).await.unwrap();
    assert_eq!(upstream.history()[1].body, "earlylate");
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_body_stops_the_call_with_its_cause() {
    let failing = streamed(stream::iter([Ok("half".into()), Err(io::Error::other("disk full"))]));
    let unopenable = Body::reopenable(|| Err::<Body, _>(io::Error::other("disk full")));
    for body in [failing, unopenable] {
        let (upstream, backup) = (Script::new(), Script::new());
        let stack = (FallbackLayer::new(backup.clone()).accept_duplicate_risk(), RetryPolicyLayer::default())
            .layer(upstream.clone());
        let error = stack.oneshot(upload(body)).await.unwrap_err();
        assert_eq!((error.kind(), error.report().reason()), (ErrorKind::RequestBody, Reason::RequestBodyFailed));
        assert_eq!((upstream.attempts(), backup.attempts()), (1, 0));
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        assert_eq!(cause.unwrap().to_string(), "disk full");
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_a_retry_supersedes_is_woken_and_ends_in_an_error() {
    let uploads = Arc::new(Mutex::new(Vec::new()));
    let started = uploads.clone();
    let answers_early = service_fn(move |request: Request<Body>| {
        started.lock().unwrap().push(tokio::spawn(request.into_body().bytes(usize::MAX)));
        async {
            sleep(ms(10)).await;
            Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(Body::empty())
        }
    });
    let endless = streamed(stream::iter([Ok("start".into())]).chain(stream::pending()));

    RetryPolicyLayer::default().layer(answers_early).oneshot(upload(endless)).await.unwrap();

    let first = uploads.lock().unwrap().remove(0);
    assert!(first.is_finished() && first.await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn every_attempt_has_the_size_hint_that_decides_its_framing() {
    let exact = Body::new(axum::body::Body::from("12345"));
    for (body, expected) in [(exact, Some(5)), (kibibytes(1), None), (Body::empty(), Some(0))] {
        let hints = Arc::new(Mutex::new(Vec::new()));
        let seen = hints.clone();
        let upstream = Script::new().reset().ok().map_request(move |request: Request<Body>| {
            seen.lock().unwrap().push(request.body().size_hint().exact());
            request
        });
        RetryPolicyLayer::default().layer(upstream).oneshot(upload(body)).await.unwrap();
        assert_eq!(*hints.lock().unwrap(), [expected; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_is_not_read_before_the_transport_asks() {
    let untouchable = streamed(stream::poll_fn(|_| panic!("the body was read")));
    let upstream = Script::new().status(413).after_reading(0);
    assert_eq!(RetryPolicyLayer::default().layer(upstream).oneshot(upload(untouchable)).await.unwrap().status(), 413);
}

fn small_frames(count: usize) -> Body {
    streamed(stream::iter((0..count).map(|index| Ok(vec![index as u8; 16].into()))))
}

/// The body as a transport under a retry layer gets it.
async fn recorded(body: Body) -> Body {
    let (pass_on, passed) = std::sync::mpsc::channel();
    let transport = service_fn(move |request: Request<Body>| {
        pass_on.send(request.into_body()).unwrap();
        std::future::ready(Ok::<_, Infallible>(Response::new(Body::empty())))
    });
    RetryPolicyLayer::default().layer(transport).oneshot(upload(body)).await.unwrap();
    passed.try_recv().unwrap()
}

#[tokio::test(start_paused = true)]
async fn small_frames_that_are_ready_are_passed_on_together() {
    let frames: Vec<_> = recorded(small_frames(100)).await.into_data_stream().map(Result::unwrap).collect().await;
    assert_eq!(frames.iter().map(Bytes::len).collect::<Vec<_>>(), [16, 99 * 16]);
    assert_eq!(frames.concat(), small_frames(100).bytes(usize::MAX).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_small_frame_waits_for_no_other() {
    let stalled = stream::pending().boxed();
    let endlessly_empty = stream::repeat_with(|| Ok(Bytes::new())).boxed();
    for rest in [stalled, endlessly_empty] {
        let mut body = recorded(streamed(stream::iter([Ok("first".into())]).chain(rest))).await;
        let first = body.frame().now_or_never().unwrap();
        assert_eq!(first.unwrap().unwrap().into_data().unwrap(), "first");
    }
}

#[tokio::test(start_paused = true)]
async fn gathering_small_frames_never_costs_a_retry() {
    let then_large = || streamed(stream::iter([Ok("small".into()), Ok(vec![7; 5_000].into()), Ok("end".into())]));
    for body in [|| small_frames(100), then_large] {
        let upstream = Script::new().reset().after_reading(1).ok();
        RetryPolicyLayer::default().replay_cap(100).layer(upstream.clone()).oneshot(upload(body())).await.unwrap();
        assert_eq!(upstream.history()[1].body, body().bytes(usize::MAX).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_layer_does_not_read_past_the_cap_of_one_above() {
    let upstream = Script::new().reset().after_reading(1).ok();
    let below = RetryAfterLayer::default().layer(upstream.clone());
    let rewraps = below.map_request(|request: Request<Body>| request.map(BodyExt::boxed_unsync));
    let body = streamed(stream::iter([Ok("small".into()), Ok(vec![7; 100_000].into())]));
    RetryPolicyLayer::default().layer(rewraps).oneshot(upload(body)).await.unwrap();
    assert_eq!(upstream.history()[1].body.len(), 100_005);
}

#[tokio::test(start_paused = true)]
async fn what_follows_gathered_frames_counts_only_once_it_is_asked_for() {
    let mut body = recorded(small_frames(3)).await;
    for _ in 0..2 {
        body.frame().await.unwrap().unwrap();
    }
    assert!(!body.is_end_stream() && body.frame().await.is_none());

    let refuses = service_fn(async |mut request: Request<Body>| {
        request.body_mut().frame().await;
        Err::<Response<Body>, _>(Error::not_processed("refused"))
    });
    let failing = streamed(stream::iter([Ok("a".into()), Ok("b".into()), Err(io::Error::other("disk full"))]));
    let error = RetryPolicyLayer::default().layer(refuses).oneshot(upload(failing)).await.unwrap_err();
    assert_eq!((error.report().outcome(), error.report().attempts().len()), (Outcome::NotProcessed, 2));
}

/// It says when it has ended, and is never ready after that.
struct Announcing(Vec<Bytes>);

impl http_body::Body for Announcing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.pop().map_or(Poll::Pending, |data| Poll::Ready(Some(Ok(Frame::data(data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_says_it_has_ended_is_not_waited_for() {
    let body = recorded(Body::new(Announcing(vec!["a".into(); 3]))).await;
    assert_eq!(body.bytes(3).now_or_never().unwrap().unwrap(), "aaa");
}

#[tokio::test(start_paused = true)]
async fn only_a_body_in_memory_turns_into_bytes_at_once() {
    assert_eq!(Body::from("whole").try_into_bytes().unwrap(), "whole");
    assert_eq!(Body::empty().try_into_bytes().unwrap(), "");
    assert_eq!(small_frames(2).try_into_bytes().unwrap_err().bytes(32).await.unwrap().len(), 32);
}

#[tokio::test(start_paused = true)]
async fn reading_a_body_stops_at_the_limit() {
    assert!(kibibytes(2).bytes(2_048).await.is_ok());
    let error = kibibytes(2).bytes(2_047).await.unwrap_err();
    assert_eq!(error.to_string(), "the body is too long: the limit is 2047 bytes");
    assert!(Body::empty().frame().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_head_of_any_shape_is_replayed_exactly() {
    let long = format!("/{}", "a".repeat(60_000));
    for uri in ["*", "/", "shop.test:443", "http://shop.test", "http://shop.test?a", "ws://u:p@[::1]:1/é?a={1}", &long]
    {
        let request =
            Request::builder().method("PROPFIND").uri(uri).version(http::Version::HTTP_2).extension(Safety::Read);
        let request = request.header("empty", "").header("raw", &b"\xff\t: x"[..]).header("cookie", "c".repeat(70_000));
        let upstream = Script::new().reset().ok();
        let stack = RetryPolicyLayer::default().layer(upstream.clone());
        stack.oneshot(request.header("empty", "").body(Body::empty()).unwrap()).await.unwrap();

        let heads = upstream.history().into_iter().map(|mut seen| {
            seen.headers.remove("x-request-is-retry");
            (seen.method, seen.uri.to_string(), seen.version, seen.headers)
        });
        let heads: Vec<_> = heads.collect();
        assert!(heads[0] == heads[1], "{uri}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_attempt_reads_a_prefix_and_a_clean_end_means_all_of_it(
        chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 0..8),
        stops in prop::collection::vec(0..200usize, 0..4),
        cap in 0..300usize,
    ) {
        let whole = chunks.concat();
        let upstream = stops.iter().fold(Script::new(), |script, &stop| script.reset().after_reading(stop)).ok();
        let stack = (attempts(9), RetryPolicyLayer::gateway().replay_cap(cap)).layer(upstream.clone());
        let body = streamed(stream::iter(chunks.into_iter().map(|chunk| Ok(chunk.into()))));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let answer = runtime.block_on(stack.oneshot(upload(body)));

        for attempt in upstream.history() {
            prop_assert!(whole.starts_with(&attempt.body) && (!attempt.complete || attempt.body == whole));
        }
        prop_assert!(answer.is_ok() || (whole.len() > cap && report(&answer).reason() == Reason::BodyNotReplayable));
    }
}
