use std::{io, task::Poll};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use http_body_util::BodyExt;
use surefoot_dedupe::MemoryStore;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::support::{App, HOUR, MOMENT, kibibytes, layer, post, request};

fn broken() -> Body {
    let reset = stream::iter([Err(io::Error::other("reset"))]);
    Body::from_stream(kibibytes(1).map_err(io::Error::other).chain(reset))
}

#[tokio::test]
async fn a_request_declared_too_large_is_refused_unread() {
    let app = App::orders(layer());
    let untouchable = stream::poll_fn(|_| -> Poll<Option<io::Result<Bytes>>> { panic!("read") });
    let mut request = post("key", Body::from_stream(untouchable));
    let length = (2 << 20) + 1;
    request.headers_mut().insert("content-length", length.into());
    let answer = app.send(request).await;
    answer.assert_problem(413, "request-too-large");
}

#[tokio::test]
async fn a_request_that_is_refused_for_its_body_does_not_use_up_the_key() {
    let app = App::orders(layer().max_request_bytes(4096));
    let send = |body| app.send(post("key", body));
    let endless = send(Body::from_stream(kibibytes(usize::MAX))).await;
    endless.assert_problem(413, "request-too-large");
    send(broken()).await.assert_problem(400, "request-unreadable");
    let at_the_limit = send(Body::from_stream(kibibytes(4))).await;
    at_the_limit.assert_fresh("order 1");
}

#[tokio::test]
async fn the_request_limit_does_not_apply_without_a_key() {
    let app = App::orders(layer().optional_keys().max_request_bytes(1));
    let upload = request().body("large".into()).unwrap();
    app.send(upload).await.assert_fresh("order 1");
}

#[tokio::test]
async fn an_oversized_response_is_delivered_and_never_run_again() {
    let bodies: [fn() -> Body; 3] = [
        || Body::from_stream(kibibytes(100)),
        || vec![7; 5000].into(),
        // This one is over the limit only together with its headers.
        || vec![7; 4096].into(),
    ];
    for body in bodies {
        let app = App::new(layer().max_response_bytes(4096), move |_, _| async move {
            (StatusCode::CREATED, [("location", "/orders/1")], body())
        });
        let first = app.order("key").await;
        assert_eq!(first.status, 201);
        assert!(first.body == body().collect().await.unwrap().to_bytes());

        let repeat = app.order("key").await;
        let problem = repeat.assert_problem(500, "response-not-stored");
        assert_eq!(problem["original_status"], 201);
        assert_eq!(repeat.headers["location"], "/orders/1");
        assert_eq!((repeat.is_replay(), app.runs()), (true, 1));
    }
}

#[tokio::test]
async fn a_response_that_breaks_off_is_not_replayed_as_if_it_were_whole() {
    let app = App::new(layer(), |_, _| async { broken() });
    let first = app.router.clone().oneshot(post("key", "boots")).await;
    assert!(first.unwrap().into_body().collect().await.is_err());
    let repeat = app.order("key").await;
    repeat.assert_problem(500, "response-not-stored");
    assert_eq!(app.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_event_stream_is_not_held_back() {
    let app = App::new(layer(), |_, _| async {
        let events = Body::from_stream(kibibytes(1).chain(stream::pending()));
        ([("content-type", "Text/Event-Stream; charset=utf-8")], events)
    });
    let response = timeout(MOMENT, app.router.clone().oneshot(post("key", "boots")));
    let mut events = response.await.unwrap().unwrap().into_body();
    assert!(events.frame().await.unwrap().unwrap().is_data());
    let repeat = app.order("key").await;
    repeat.assert_problem(500, "response-not-stored");
}

#[tokio::test(start_paused = true)]
async fn a_full_memory_store_refuses_new_keys_and_forgets_none_early() {
    // Either limit is reached by the second order.
    for (keys, bytes) in [(2, usize::MAX), (usize::MAX, 80)] {
        let app = App::orders(layer().store(MemoryStore::with_limits(keys, bytes)));
        app.order("a").await.assert_fresh("order 1");
        sleep(HOUR / 2).await;
        app.order("b").await.assert_fresh("order 2");
        app.order("c").await.assert_problem(503, "store-unavailable");
        app.order("a").await.assert_replay("order 1");

        sleep(HOUR / 2).await;
        app.order("c").await.assert_fresh("order 3");
        app.order("d").await.assert_problem(503, "store-unavailable");
        app.order("b").await.assert_replay("order 2");
    }
}

#[tokio::test]
async fn a_response_with_a_full_header_map_is_replayed() {
    let app = App::new(layer(), |_, _| async {
        let mut response = http::Response::new(Body::from("order 1"));
        response.headers_mut().insert("content-length", 7.into());
        let mut names = (0..).map(|number| http::HeaderName::try_from(format!("x-{number}")).unwrap());
        while response.headers_mut().try_insert(names.next().unwrap(), 1.into()).is_ok() {}
        response
    });
    for _ in 0..2 {
        assert_eq!(app.order("key").await.body, "order 1");
    }
    assert_eq!(app.runs(), 1);
}
