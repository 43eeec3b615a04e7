use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::any;
use http::Response;
use surefoot::{Body, Client, Deadline, DeadlineLayer, FallbackLayer, InboundLayer, RetryAfterLayer, RetryPolicyLayer};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

use crate::support::{attempts, get, ms, post, text, timed};

fn served(app: Router, deadline: DeadlineLayer) -> Router {
    app.layer((InboundLayer::new(), deadline))
}

async fn ask(app: Router, request: http::Request<Body>) -> (Response<Body>, Duration) {
    timed(async { app.oneshot(request).await.unwrap().map(Body::new) }).await
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_runs_out_of_time_gives_504() {
    let app = served(Router::new().fallback(async || sleep(ms(9_000)).await), ms(500).into());
    let (response, took) = ask(app, post()).await;
    assert_eq!((response.status().as_u16(), took), (504, ms(500)));
    assert!(text(response).await.contains("may have been applied"));
}

#[tokio::test(start_paused = true)]
async fn all_five_layers_go_on_a_router() {
    let upstream = Script::new().status(503).status(429).retry_after(1).ok();
    let handler = upstream.clone();
    let five = (
        DeadlineLayer::new(ms(5_000)),
        attempts(4),
        FallbackLayer::new(Router::new()),
        RetryPolicyLayer::default(),
        RetryAfterLayer::default(),
    );
    let app = Router::new()
        .fallback(any(async move || handler.oneshot(get()).await.map(|response| response.map(axum::body::Body::new))))
        .layer((InboundLayer::new(), five));
    assert_eq!((ask(app, get()).await.0.status().as_u16(), upstream.attempts()), (200, 3));
}

#[tokio::test(start_paused = true)]
async fn errors_become_responses_that_say_nothing_of_their_source() {
    for (upstream, status) in
        [(Script::new().refuse(), 502), (Script::new().reset(), 502), (Script::new().dial_timeout(ms(5)), 504)]
    {
        let response = InboundLayer::new().layer(upstream).oneshot(post()).await.unwrap();
        assert_eq!(response.status(), status);
        assert!(!text(response).await.contains("shop.test"));
    }

    let cooling = RetryAfterLayer::default().cool_down(|_| ());
    let server = (InboundLayer::new(), cooling).layer(Script::new().status(429).retry_after(90));
    server.clone().oneshot(get()).await.unwrap();
    let response = server.oneshot(get()).await.unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()), (503, "90"));
}

#[tokio::test(start_paused = true)]
async fn a_handlers_calls_inherit_the_deadline_and_the_handler_lives_to_hear_the_outcome() {
    let default = DeadlineLayer::new(ms(1_000));
    for (deadline, ends) in [(default.clone(), 950), (default.reserve(ms(300)).unwrap(), 700)] {
        for forwards in [false, true] {
            let client = Client::builder().build(Script::new().hang()).unwrap();
            let handler = async move |request: Request| {
                sleep(ms(200)).await;
                let request = if forwards { request.map(Body::new) } else { get() };
                let kind = client.send(request).await.unwrap_err().kind();
                sleep(ms(20)).await;
                format!("{kind:?}")
            };
            let (response, took) = ask(served(Router::new().fallback(handler), deadline.clone()), get()).await;
            assert_eq!((text(response).await.as_str(), took), ("Deadline", ms(ends + 20)), "forwards: {forwards}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_inherits_only_when_told_and_a_detached_one_never() {
    let left = async || Deadline::current().map(|deadline| deadline.time_left().as_millis());
    let handler = async move |deadline: Deadline| {
        let spawned = tokio::spawn(left()).await.unwrap();
        let inheriting = tokio::spawn(surefoot::inherit(left())).await.unwrap();
        format!("{:?} {spawned:?} {inheriting:?} {:?}", deadline.time_left(), surefoot::detach(left()).await)
    };
    let (response, _) = ask(served(Router::new().fallback(handler), ms(1_000).into()), get()).await;
    assert_eq!(text(response).await, "950ms None Some(950) None");
}

#[tokio::test(start_paused = true)]
async fn a_client_in_a_handler_keeps_its_own_clock_when_it_forwards_the_request() {
    let quick = DeadlineLayer::new(ms(300)).attempt_timeout(ms(100)).unwrap();
    let client = Client::builder().deadline(quick).build(Script::new().ok().after(ms(50))).unwrap();
    let handler = async move |request: Request| {
        sleep(ms(400)).await;
        let status = client.send(request).await.unwrap().status();
        sleep(ms(400)).await;
        status
    };
    let (response, took) = ask(served(Router::new().fallback(handler), ms(2_000).into()), get()).await;
    assert_eq!((response.status().as_u16(), took), (200, ms(850)));
}

#[tokio::test(start_paused = true)]
async fn the_reserve_comes_off_a_deadline_that_the_caller_states() {
    let app = Router::new().fallback(async |deadline: Deadline| deadline.time_left().as_millis().to_string());
    let request = http::Request::get("/").header("x-request-timeout-ms", 1_000).body(Body::empty()).unwrap();
    let (response, _) = ask(served(app, DeadlineLayer::new(ms(9_000)).reserve(ms(300)).unwrap()), request).await;
    assert_eq!(text(response).await, "700");
}
