//! Redirects work, and never cause a second effect or hide the first.

use std::io;

use futures_util::stream;
use http::StatusCode;
use reqwest::redirect::Policy;
use surefoot::{DeadlineLayer, ErrorKind, Outcome, Provider, RetryPolicyLayer};
use surefoot_reqwest::{Client, report};
use surefoot_test::Script;

use crate::support::*;

#[tokio::test]
async fn a_post_redirected_to_a_failing_target_is_sent_once_and_never_called_safe_to_resend() {
    for target in [Script::new().refuse(), Script::new().reset(), Script::new().hang()] {
        let (_target, target_url) = serve(&target).await;
        let shop = Script::new().apply_then_status(303).header("location", target_url);
        let (_shop, url) = serve(&shop).await;
        let error = client().post(url).body("order").timeout(4 * SHORT).send().await.unwrap_err();

        assert_eq!((shop.attempts(), shop.effects()), (1, 1));
        assert_ne!(error.report().outcome(), Outcome::NotProcessed);
        assert_eq!(error.report().attempts()[0].ending.status(), Some(StatusCode::SEE_OTHER));
        assert!(!error.to_string().contains("safe to send again"), "{error}");
    }
}

#[tokio::test]
async fn a_later_legs_rejection_does_not_make_the_write_unprocessed() {
    let shop = Script::new().apply_then_status(303).header("location", "/receipt").status(429);
    let (_shop, url) = serve(&shop).await;
    let retry = RetryPolicyLayer::gateway().rejects_unprocessed_with(StatusCode::TOO_MANY_REQUESTS).unwrap();
    let response = Client::new(policy().retry(retry), http()).unwrap().post(url).send().await.unwrap();
    assert_eq!((response.status().as_u16(), report(&response).outcome(), shop.effects()), (429, Outcome::Answered, 1));
}

#[tokio::test]
async fn only_the_leg_that_failed_is_retried() {
    let shop = Script::new().apply_then_status(303).header("location", "/receipt?id=7").status(503).status(200);
    let (_shop, url) = serve(&shop).await;
    let response = client().post(&url).body("order").send().await.unwrap();

    assert_eq!((response.url().as_str(), report(&response).attempts().len()), (&*format!("{url}receipt?id=7"), 3));
    let seen: Vec<_> =
        shop.history().iter().map(|leg| format!("{} {} {}", leg.method, leg.uri, leg.body.len())).collect();
    assert_eq!(seen, ["POST / 5", "GET /receipt?id=7 0", "GET /receipt?id=7 0"]);
}

#[tokio::test]
async fn a_307_keeps_a_body_that_can_be_made_again() {
    let script = redirect(307, "/a").status(308).header("location", "/b").ok().cycle();
    let (_server, url) = serve(&script).await;
    client().post(&url).body("order").send().await.unwrap();
    client().post(&url).reopenable(|| io::Result::Ok("order")).send().await.unwrap();
    assert_eq!((script.attempts(), script.effects()), (6, 2));
    assert!(script.history().iter().all(|leg| leg.method == "POST" && leg.body == "order"));
}

#[tokio::test]
async fn a_307_for_a_stream_is_returned_as_it_is() {
    let script = redirect(307, "/a");
    let (_server, url) = serve(&script).await;
    let body = reqwest::Body::wrap_stream(stream::iter([io::Result::Ok("order")]));
    assert_eq!(client().post(url).body(body).send().await.unwrap().status(), 307);
    assert_eq!(script.attempts(), 1);
}

#[tokio::test]
async fn a_keyed_write_whose_reply_was_lost_is_not_redirected_under_a_new_key() {
    let script = Script::new().apply_then_reset().status(307).header("location", "/a").ok();
    let (_server, url) = serve(&script).await;
    let client = Client::new(policy().keys(Provider::stripe_v1()), http()).unwrap();
    assert_eq!(client.post(url).body("charge").send().await.unwrap().status(), 307);
    assert_eq!(script.effects(), 1);
}

#[tokio::test]
async fn a_providers_key_does_not_unlock_retries_at_another_origin() {
    let stranger = Script::new().apply_then_reset().ok();
    let (_stranger, stranger_url) = serve(&stranger).await;
    let (_server, url) = serve(&redirect(307, &stranger_url)).await;
    let client = Client::new(policy().keys(Provider::stripe_v1()), http()).unwrap();
    let error = client.post(url).body("charge").send().await.unwrap_err();
    assert_eq!((error.report().outcome(), stranger.effects()), (Outcome::Uncertain, 1));
}

#[tokio::test]
async fn each_leg_has_the_attempt_timeout_to_itself() {
    let script = redirect(302, "/a").ok();
    let (_server, url) = serve(&script).await;
    let deadline = DeadlineLayer::new(HOUR).attempt_timeout(HOUR / 4).unwrap();
    Client::new(policy().deadline(deadline), http()).unwrap().get(url).send().await.unwrap();
    assert!(time_stated(&script).iter().all(|left| (HOUR / 5..=HOUR / 4).contains(left)));
}

#[tokio::test]
async fn a_loop_ends_in_an_error() {
    let script = redirect(302, "/");
    let (_server, url) = serve(&script).await;
    let error = client().get(url).send().await.unwrap_err();
    assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::InvalidRequest, Outcome::Answered));
    assert_eq!(script.attempts(), 11);
}

#[tokio::test]
async fn a_redirect_to_another_scheme_is_an_error_that_remembers_the_write() {
    let (_server, url) = serve(&redirect(303, "ftp://localhost/receipt")).await;
    let error = client().post(url).send().await.unwrap_err();
    assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::InvalidRequest, Outcome::Answered));
}

#[tokio::test]
async fn the_limit_can_be_set_here_or_in_reqwest() {
    let by_reqwest = |redirects| Client::new(policy(), http().redirect(redirects)).unwrap();
    let clients = [
        (client().max_redirects(0), 1),
        (client().max_redirects(2), 3),
        (by_reqwest(Policy::none()), 1),
        (by_reqwest(Policy::limited(2)), 3),
        (by_reqwest(Policy::custom(|attempt| attempt.stop())), 1),
    ];
    for (client, legs) in clients {
        let script = redirect(302, "/");
        let (_server, url) = serve(&script).await;
        let status = client.get(url).send().await.ok().map(|response| response.status());
        assert_eq!((status, script.attempts()), ((legs == 1).then_some(StatusCode::FOUND), legs));
    }
}
