//! Where a served call ends and a handler's own calls begin.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::routing::any;
use surefoot::{Body, Client, DeadlineLayer, Error, FallbackLayer, InboundLayer, Requests, RetryPolicyLayer, Safety};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

use crate::support::{attempts, boxed, get, ms, post, text, timed};

fn edge(millis: u64) -> (InboundLayer, DeadlineLayer) {
    (InboundLayer::new(), DeadlineLayer::new(ms(millis)))
}

fn client(upstream: &Script) -> Client {
    Client::builder().build(upstream.clone()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_request_that_a_handler_forwards_in_the_background_is_a_call_of_its_own() {
    for (delay, by_hand) in [(0, false), (2_000, false), (0, true), (2_000, true)] {
        let upstream = Script::new().refuse().ok();
        let (client, stack) = (client(&upstream), RetryPolicyLayer::default().layer(upstream.clone()));
        let accept = async move |request: Request| {
            tokio::spawn(async move {
                sleep(ms(delay)).await;
                if by_hand { stack.oneshot(request).await } else { client.send(request).await }
            });
            StatusCode::ACCEPTED
        };
        Router::new().fallback(accept).layer(edge(1_000)).oneshot(post()).await.unwrap();
        sleep(ms(5_000)).await;
        assert_eq!(upstream.effects(), 1, "after {delay} ms, by hand: {by_hand}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_detached_send_outlives_the_deadline() {
    let client = client(&Script::new().ok().after(ms(2_000)));
    let (sent, mut tasks) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move || sent.send(tokio::spawn(surefoot::detach(client.send(post())))).unwrap();
    Router::new().fallback(handler).layer(edge(1_000)).oneshot(post()).await.unwrap();
    assert_eq!(tasks.recv().await.unwrap().await.unwrap().unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn what_a_handlers_client_declares_does_not_run_the_handler_twice() {
    let policy = RetryPolicyLayer::default().declare(Safety::ReplaySafe, Requests::under("/"));
    let client = Client::builder().retry(policy).build(Script::new().status(500)).unwrap();
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let handler = async move |request: Request| {
        counter.fetch_add(1, Ordering::Relaxed);
        client.send(request).await.map(|_| StatusCode::BAD_GATEWAY)
    };
    Router::new().fallback(handler).layer((edge(3_000), RetryPolicyLayer::default())).oneshot(post()).await.unwrap();
    assert_eq!(runs.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_handlers_client_leaves_the_routers_fallback_its_time() {
    let client = Client::builder().deadline(ms(500)).build(Script::new().hang()).unwrap();
    let app = Router::new().fallback(async move |request: Request| client.send(request).await);
    let (response, took) = timed(app.layer((edge(10_000), FallbackLayer::new(Script::new()))).oneshot(get())).await;
    assert_eq!((response.unwrap().status().as_u16(), took), (200, ms(500)));
}

#[tokio::test(start_paused = true)]
async fn retries_around_a_handler_do_not_multiply_its_own() {
    let upstream = Script::new().status(503);
    let client = Client::builder().attempts(3).build(upstream.clone()).unwrap();
    let app = Router::new().fallback(async move || client.send(get()).await);
    app.layer((edge(10_000), attempts(3), RetryPolicyLayer::default())).oneshot(get()).await.unwrap();
    assert_eq!(upstream.attempts(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_callers_limit_on_the_head_does_not_cut_a_body_that_the_handler_streams_on() {
    let client = client(&Script::new().ok().slow_body(["a", "b", "c"], ms(400)));
    let app = Router::new().fallback(async move || client.send(get()).await).layer(edge(30_000));
    let request = http::Request::get("/").header("x-request-timeout-ms", 500).body(Body::empty()).unwrap();
    assert_eq!(text(boxed(app).oneshot(request).await.unwrap()).await, "abc");
}

#[tokio::test(start_paused = true)]
async fn a_handlers_failed_call_does_not_invite_its_caller_to_send_again() {
    let (payments, shipping) = (client(&Script::new()), client(&Script::new().refuse()));
    let handler = async move || {
        payments.send(post()).await?;
        shipping.send(post()).await?;
        Ok::<_, Error>(())
    };
    let response = boxed(Router::new().fallback(handler).layer(edge(3_000))).oneshot(post()).await.unwrap();
    assert_eq!(text(response).await, "an upstream call failed: the connection failed while connecting (attempt 2)\n");
}

#[tokio::test(start_paused = true)]
async fn a_router_behind_another_reads_its_own_path() {
    let primary = Router::new().route("/items/{id}", any(async || StatusCode::SERVICE_UNAVAILABLE));
    let backup = Router::new().route("/items/{id}", any(async |Path(id): Path<u32>| id.to_string()));
    let app = (edge(1_000), FallbackLayer::new(backup)).layer(primary);
    assert_eq!(
        text(app.oneshot(http::Request::get("/items/7").body(Body::empty()).unwrap()).await.unwrap()).await,
        "7"
    );
}
