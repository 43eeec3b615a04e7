//! A request's timeout is a deadline, and one deadline covers every leg.

use surefoot::{Body, Deadline, DeadlineLayer, ErrorKind, Outcome, Phase};
use surefoot_reqwest::{Client, Transport};
use surefoot_test::Script;
use tower::{Layer, Service, ServiceExt};

use crate::support::*;

#[tokio::test]
async fn a_requests_timeout_is_the_deadline_of_the_whole_call() {
    let (_server, url) = serve(&Script::new().hang()).await;
    let error = soon(client().get(url).timeout(SHORT).send()).await.unwrap_err();
    assert_eq!((error.kind(), error.report().attempts().len()), (ErrorKind::Deadline, 1));
}

#[tokio::test]
async fn a_requests_timeout_covers_the_responses_body() {
    let (_server, url) = serve(&Script::new().ok().slow_body(["late"], HOUR)).await;
    let response = client().get(url).timeout(2 * SHORT).send().await.unwrap();
    let error = soon(response.text()).await.unwrap_err();
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let ours: &surefoot::Error = causes.find_map(|cause| cause.downcast_ref()).unwrap();
    assert_eq!((ours.kind(), ours.phase()), (ErrorKind::Deadline, Phase::Body));
}

#[tokio::test]
async fn a_requests_timeout_replaces_the_clients_but_not_an_inherited_deadline() {
    let script = redirect(302, "/next").ok().cycle();
    let (_server, url) = serve(&script).await;
    let client = Client::new(policy().deadline(HOUR / 60), http()).unwrap();
    client.get(&url).timeout(HOUR).send().await.unwrap();
    assert!(time_stated(&script).iter().all(|&left| left > HOUR / 2));

    let handler = tower::service_fn(move |_| {
        let call = client.get(&url).timeout(HOUR).send();
        async { call.await.map(|_| http::Response::new(Body::empty())) }
    });
    DeadlineLayer::new(HOUR / 4).layer(handler).oneshot(http::Request::new(Body::empty())).await.unwrap();
    assert_eq!(script.attempts(), 4);
    assert!(time_stated(&script)[2..].iter().all(|&left| left < HOUR / 4));
}

#[tokio::test]
async fn reqwests_own_timeout_bounds_each_attempt() {
    let script = Script::new().apply_then_hang();
    let (_server, url) = serve(&script).await;
    let error = soon(Client::new(policy(), http().timeout(SHORT)).unwrap().post(url).send()).await.unwrap_err();
    assert_eq!((error.kind(), error.report().outcome()), (ErrorKind::Timeout, Outcome::Uncertain));
    assert_eq!(error.report().attempts().len(), 1);
}

#[tokio::test]
async fn reqwests_own_timeout_starts_with_the_first_poll() {
    let (_server, url) = serve(&Script::new().ok()).await;
    let call =
        Transport::new(http().timeout(SHORT)).unwrap().call(http::Request::post(url).body(Body::empty()).unwrap());
    tokio::time::sleep(2 * SHORT).await;
    assert_eq!(call.await.unwrap().status(), 200);
}

#[tokio::test]
async fn reqwests_read_timeout_does_not_run_before_the_body_is_read() {
    let script = Script::new().ok().header("content-length", "4").slow_body(["late"], SHORT / 5);
    let (_server, url) = serve(&script).await;
    let response = Client::new(policy(), http().read_timeout(SHORT)).unwrap().get(url).send().await.unwrap();
    tokio::time::sleep(2 * SHORT).await;
    assert_eq!(response.text().await.unwrap(), "late");
}

#[tokio::test]
async fn all_legs_share_one_deadline_however_it_is_set() {
    let limit = HOUR / 2;
    for way in ["client", "timeout", "extension"] {
        let far = Script::new();
        let (_far, far_url) = serve(&far).await;
        let near = redirect(302, "/next").after(SHORT).status(302).header("location", far_url).after(SHORT);
        let (_near, url) = serve(&near).await;
        let request = match way {
            "client" => Client::new(policy().deadline(limit), http()).unwrap().get(url),
            "timeout" => client().get(url).timeout(limit),
            _ => client().get(url).extension(Deadline::after(limit)),
        };
        request.send().await.unwrap();
        let (second, third) = (time_stated(&near)[1], time_stated(&far)[0]);
        assert!(second <= limit - SHORT && third <= limit - 2 * SHORT && third > limit / 2, "{way}: {third:?}");
    }
}
