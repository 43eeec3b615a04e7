use http::{HeaderMap, Request};
use surefoot::Body;
use surefoot_pool::HopByHopLayer;
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

fn lines(headers: &HeaderMap) -> Vec<String> {
    let mut lines: Vec<_> =
        headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
    lines.sort();
    lines
}

async fn forwarded(headers: &[(&str, &str)]) -> Vec<String> {
    let upstream = Script::new();
    let request = headers.iter().fold(Request::get("/"), |request, (name, value)| request.header(*name, *value));
    HopByHopLayer::new().layer(upstream.clone()).oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    lines(&upstream.history()[0].headers)
}

#[tokio::test]
async fn a_request_loses_the_standard_headers_and_those_that_connection_names() {
    let headers = [
        ("connection", "Keep-Alive,\tX-One ,, not a name"),
        ("connection", "x-two"),
        ("keep-alive", "timeout=5"),
        ("proxy-authorization", "Basic abc"),
        ("te", "gzip"),
        ("upgrade", "h2c"),
        ("x-one", "1"),
        ("x-two", "2"),
        ("x-kept", "3"),
        ("trailer", "x-sum"),
    ];
    assert_eq!(forwarded(&headers).await, ["trailer: x-sum", "x-kept: 3"]);
}

#[tokio::test]
async fn te_trailers_is_kept() {
    assert_eq!(forwarded(&[("connection", "TE"), ("te", "gzip;q=0.5, Trailers")]).await, ["te: trailers"]);
}

#[tokio::test]
async fn a_length_that_chunking_overrode_is_not_forwarded() {
    assert!(forwarded(&[("transfer-encoding", "chunked"), ("content-length", "3")]).await.is_empty());
}

#[tokio::test]
async fn a_response_loses_them_too() {
    let upstream = Script::new().ok().header("connection", "close, x-hop").header("x-hop", "1").header("etag", "7");
    let response = HopByHopLayer::new().layer(upstream).oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(lines(response.headers()), ["etag: 7"]);
}

#[tokio::test]
async fn a_response_takes_the_version_of_its_own_connection() {
    let old = tower::service_fn(async |_| http::Response::builder().version(http::Version::HTTP_10).body(()));
    let response = HopByHopLayer::new().layer(old).oneshot(Request::new(())).await.unwrap();
    assert_eq!(response.version(), http::Version::HTTP_11);
}
