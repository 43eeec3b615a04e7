//! The layer among Surefoot's own: below a server's deadline, and called by a keyed client.

use std::time::Duration;

use axum::{Router, extract::Request};
use http::{StatusCode, header::CONTENT_TYPE};
use surefoot::{Body, Client, DeadlineLayer, InboundLayer, Outcome, Provider, Reason, Report};
use tokio::time::{Instant, sleep};

use crate::support::{Answer, App, HOUR, layer, post, request};

const SECOND: Duration = Duration::from_secs(1);

fn with_deadline(mut app: App, deadline: Duration) -> App {
    app.router = app.router.layer((InboundLayer::new(), DeadlineLayer::new(deadline)));
    app
}

fn provider() -> Provider {
    layer().build().unwrap().provider()
}

/// A client that gives up on each attempt after a second.
fn impatient(app: &App, attempts: u32) -> Client {
    let deadline = DeadlineLayer::new(60 * SECOND).attempt_timeout(SECOND).unwrap();
    Client::builder().deadline(deadline).attempts(attempts).keys(provider()).build(app.router.clone()).unwrap()
}

fn unkeyed(method: &str) -> Request {
    request().method(method).body("boots".into()).unwrap()
}

async fn read(response: http::Response<Body>) -> (Report, Answer) {
    (Report::of(&response), Answer::read(response).await)
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_the_callers_wait_and_not_the_handler() {
    let app = with_deadline(App::taking(5 * SECOND, layer()), SECOND);
    let start = Instant::now();
    assert_eq!((app.order("key").await.status, start.elapsed()), (504, SECOND));
    app.order("key").await.assert_problem(409, "key-in-use");
    sleep(5 * SECOND).await;
    app.order("key").await.assert_replay("order 1");
}

#[tokio::test(start_paused = true)]
async fn the_handlers_own_calls_outlive_the_callers_deadline() {
    for forwards_its_request in [false, true] {
        let upstream = Router::new().fallback(async || {
            sleep(5 * SECOND).await;
            "charged"
        });
        let client = Client::builder().build(upstream).unwrap();
        let handler = move |_, request| {
            let (client, request) = (client.clone(), if forwards_its_request { request } else { unkeyed("POST") });
            async move { client.send(request).await.map_err(|error| error.kind().status()) }
        };
        let app = with_deadline(App::new(layer(), handler), SECOND);
        assert_eq!(app.order("key").await.status, 504);
        sleep(5 * SECOND).await;
        app.order("key").await.assert_replay("charged");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_reply_was_lost_waits_out_the_409_and_gets_the_response() {
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        let app = App::taking(3 * SECOND, layer());
        let (report, answer) = read(impatient(&app, 10).send(unkeyed(method)).await.unwrap()).await;
        answer.assert_replay("order 1");
        assert!(report.attempts().len() > 2, "{report:?}");
        assert_eq!((report.outcome(), app.runs()), (Outcome::Answered, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_ends_on_a_409_or_an_interrupted_key_is_told_of_the_doubt() {
    let running = (App::taking(HOUR, layer()), 409, "key-in-use");
    let interrupted = (App::panicking_once(layer()), 500, "outcome-uncertain");
    for (app, status, name) in [running, interrupted] {
        let (report, answer) = read(impatient(&app, 3).send(unkeyed("POST")).await.unwrap()).await;
        answer.assert_problem(status, name);
        assert_eq!((report.outcome(), app.runs()), (Outcome::Uncertain, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_tells_the_layers_refusals_from_the_handlers() {
    for status in [StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY] {
        let refuse = move |_, _| async move { (status, [(CONTENT_TYPE, "application/problem+json")], "{}") };
        let client = impatient(&App::new(layer(), refuse), 3);

        let (report, answer) = read(client.send(post("key", "boots")).await.unwrap()).await;
        assert_eq!((answer.status, report.outcome()), (status.as_u16(), Outcome::Answered));
        assert_ne!(report.reason(), Reason::KeyMismatch);

        let (report, _) = read(client.send(post("key", "sandals")).await.unwrap()).await;
        assert_eq!(report.reason(), Reason::KeyMismatch);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_has_one_owner_across_the_layer() {
    for (caller_is_retrying, leaf_calls) in [(false, 2), (true, 1)] {
        let leaf = App::new(layer(), |_, _| async { StatusCode::SERVICE_UNAVAILABLE });
        let client = Client::builder().build(leaf.router.clone()).unwrap();
        let handler = move |_, _| {
            let client = client.clone();
            async move { client.send(unkeyed("GET")).await.unwrap() }
        };
        let mut request = post("key", "boots");
        if caller_is_retrying {
            request.headers_mut().insert("x-request-is-retry", "true".parse().unwrap());
        }
        let answer = with_deadline(App::new(layer(), handler), HOUR).send(request).await;
        assert_eq!((answer.status, leaf.runs()), (503, leaf_calls));
        assert!(caller_is_retrying || answer.headers.contains_key("x-already-retried"));
    }
}
