//! Secrets reach their own origin and nothing else: no other origin, and no error.

use http::{HeaderMap, HeaderName, HeaderValue};
use surefoot::Body;
use surefoot_reqwest::{Client, Transport};
use surefoot_test::Script;
use tower::ServiceExt;

use crate::support::*;

fn secret(name: &'static str, is_sensitive: bool) -> HeaderMap {
    let mut value = HeaderValue::from_static("secret");
    value.set_sensitive(is_sensitive);
    HeaderMap::from_iter([(HeaderName::from_static(name), value)])
}

fn secrets_seen(script: &Script) -> Vec<usize> {
    script.history().iter().map(|leg| leg.headers.values().filter(|&value| value == "secret").count()).collect()
}

const CREDENTIALS: [(&str, bool); 4] =
    [("authorization", false), ("proxy-authorization", false), ("cookie", false), ("x-api-key", true)];

#[tokio::test]
async fn credentials_follow_a_redirect_within_their_origin_only() {
    for ((name, is_sensitive), by_default) in CREDENTIALS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (home, stranger) = (Script::new(), Script::new());
        let ((_home, url), (_stranger, stranger_url)) = (serve(&home).await, serve(&stranger).await);
        let home = home.status(302).header("location", "/a").status(302).header("location", stranger_url).ok();
        let stranger = stranger.status(302).header("location", &url);

        let headers = secret(name, is_sensitive);
        let request =
            if by_default { client().default_headers(headers).get(url) } else { client().get(url).headers(headers) };
        request.send().await.unwrap();
        assert_eq!((secrets_seen(&home), secrets_seen(&stranger)), (vec![1, 1, 0], vec![0]), "{name}");
    }
}

#[tokio::test]
async fn a_requests_header_replaces_the_default() {
    let script = Script::new();
    let (_server, url) = serve(&script).await;
    client().default_headers(secret("authorization", false)).get(url).bearer_auth("own").send().await.unwrap();
    assert_eq!(script.history()[0].headers.get_all("authorization").iter().collect::<Vec<_>>(), ["Bearer own"]);
}

#[tokio::test]
async fn credentials_that_reqwest_adds_keep_a_request_within_its_origin() {
    for (name, is_sensitive) in CREDENTIALS {
        let stranger = Script::new();
        let (_stranger, stranger_url) = serve(&stranger).await;
        let home = redirect(302, "/a").status(302).header("location", stranger_url);
        let (_home, url) = serve(&home).await;

        let client = Client::new(policy(), http().default_headers(secret(name, is_sensitive))).unwrap();
        let error = client.get(url).send().await.unwrap_err();
        assert!(error.into_source().unwrap().to_string().contains("Client::default_headers"));
        assert_eq!((secrets_seen(&home), stranger.attempts()), (vec![1, 1], 0), "{name}");
    }
}

#[tokio::test]
async fn a_signer_in_the_stack_signs_nothing_for_another_origin() {
    let stranger = Script::new();
    let (_stranger, stranger_url) = serve(&stranger).await;
    let home = redirect(302, &stranger_url);
    let (_home, url) = serve(&home).await;

    let transport = Transport::new(http().user_agent("shop/1")).unwrap();
    let signed = transport.clone().map_request(|mut request: http::Request<Body>| {
        request.headers_mut().extend(secret("x-signature", false));
        request
    });
    Client::over(policy().build(signed).unwrap(), transport).get(url).send().await.unwrap();
    assert_eq!((secrets_seen(&home), secrets_seen(&stranger)), (vec![1], vec![0]));
}

#[tokio::test]
async fn no_error_holds_a_query() {
    let slow = Client::new(policy().attempts(1), http().timeout(SHORT)).unwrap();
    let mut errors = Vec::new();
    for script in [Script::new().refuse(), Script::new().reset(), Script::new().hang(), redirect(302, "/?token=secret")]
    {
        let (_server, url) = serve(&script).await;
        errors.push(slow.get(format!("{url}?token=secret")).send().await.unwrap_err());
    }
    for url in ["ftp://localhost/?token=secret", "data:?token=secret", "?token=secret"] {
        errors.push(slow.get(url).send().await.unwrap_err());
    }
    for error in errors {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let shown: String = causes.map(|cause| format!("{cause} {cause:?}")).collect();
        assert!(!shown.contains("secret"), "{shown}");
    }
}

#[test]
fn debug_shows_no_default_header() {
    let transport = Transport::new(http().default_headers(secret("authorization", false))).unwrap();
    let client = client().default_headers(secret("authorization", false));
    assert!(!format!("{transport:?} {client:?} {:?}", client.get("http://localhost/?secret")).contains("secret"));
}
