use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use axum::{
    Extension,
    body::Body,
    extract::Request,
    response::{AppendHeaders, IntoResponse},
};
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use surefoot_dedupe::{IdempotencyKey, MemoryStore, ReleaseKey};
use tokio::time::{Instant, sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::{Answer, App, HOUR, MOMENT, layer, post, request, retaining};

fn with_keys(keys: &[&[u8]]) -> Request {
    let add = |request: http::request::Builder, key: &&[u8]| {
        request.header("idempotency-key", HeaderValue::from_bytes(key).unwrap())
    };
    let request = keys.iter().fold(request(), add);
    request.body(Body::empty()).unwrap()
}

#[tokio::test]
async fn a_replay_has_the_first_status_headers_body_and_trailers() {
    let app = App::new(layer(), |_, request: Request| async {
        let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
        let echo = request.into_body().with_trailers(async { Some(Ok(trailers)) });
        let headers = [("link", &b"a"[..]), ("link", b"\xe9"), ("connection", b"close")];
        (StatusCode::ACCEPTED, AppendHeaders(headers), Body::new(echo))
    });
    let send = || app.send(post("key", vec![0, 255, 13, 10]));
    let (mut first, mut replay) = (send().await, send().await);
    assert_eq!(first.body, [0, 255, 13, 10][..]);
    assert_eq!(first.trailers.as_ref().unwrap()["checksum"], "7");
    assert_eq!(replay.headers.remove("idempotent-replayed").unwrap(), "true");
    first.headers.remove("connection").unwrap();
    assert_eq!(
        (replay.status, replay.headers, replay.body, replay.trailers),
        (202, first.headers, first.body, first.trailers)
    );
    assert_eq!(app.runs(), 1);
}

#[tokio::test]
async fn errors_are_replayed_too() {
    for status in [204, 402, 409, 500, 503] {
        let status = StatusCode::from_u16(status).unwrap();
        let app = App::new(layer(), move |_, _| async move { status });
        app.order("key").await.assert_fresh("");
        let replay = app.order("key").await;
        replay.assert_replay("");
        assert_eq!((replay.status, app.runs()), (status.as_u16(), 1));
    }
}

#[tokio::test]
async fn a_handler_that_did_nothing_can_release_the_key() {
    let app = App::new(layer(), |run, _| async move {
        match run {
            1 => (StatusCode::TOO_MANY_REQUESTS, Extension(ReleaseKey)).into_response(),
            _ => "done".into_response(),
        }
    });
    assert_eq!(app.order("key").await.status, 429);
    app.order("key").await.assert_fresh("done");
    app.order("key").await.assert_replay("done");
}

#[tokio::test]
async fn every_spelling_of_a_key_is_the_same_key() {
    let app = App::new(layer(), |_, request: Request| async move {
        let key = request.extensions().get::<IdempotencyKey>().unwrap();
        key.as_str().to_owned()
    });
    app.send(with_keys(&[br"a\b 1"])).await.assert_fresh(r"a\b 1");
    let spellings: [&[&[u8]]; 4] =
        [&[br#""a\\b 1""#], &[br#" "a\\b 1";parameter=2 "#], &[b"\ta\\b 1 "], &[br"a\b 1", br#""a\\b 1""#]];
    for keys in spellings {
        app.send(with_keys(keys)).await.assert_replay(r"a\b 1");
    }
    app.order(r"A\B 1").await.assert_fresh(r"A\B 1");
    let longest = "k".repeat(255);
    let quoted = app.order(&format!("\"{longest}\"")).await;
    quoted.assert_fresh(&longest);
}

#[tokio::test]
async fn a_bad_key_is_refused_even_where_keys_are_optional() {
    let app = App::orders(layer().optional_keys());
    let malformed: [&[&[u8]]; 9] = [
        &[b""],
        &[b"\"\""],
        &[b"\"open"],
        &[br#""a\x""#],
        &[br#""a", "b""#],
        &[b"a, a"],
        &[b"a", b"b"],
        &["clé".as_bytes()],
        &[b"\xff"],
    ];
    for keys in malformed {
        let answer = app.send(with_keys(keys)).await;
        answer.assert_problem(400, "key-malformed");
    }
    let long = app.order(&"k".repeat(256)).await;
    long.assert_problem(400, "key-too-long");
    assert_eq!(app.runs(), 0);
}

#[tokio::test]
async fn writes_honour_a_key_and_those_that_are_not_idempotent_need_one() {
    for (method, needs_key, honours_key) in [
        (Method::POST, true, true),
        (Method::PATCH, true, true),
        (Method::PUT, false, true),
        (Method::DELETE, false, true),
        (Method::GET, false, false),
        (Method::OPTIONS, false, false),
    ] {
        let app = App::orders(layer());
        let send = |keys| {
            let mut request = with_keys(keys);
            *request.method_mut() = method.clone();
            app.send(request)
        };
        send(&[b"key"]).await.assert_fresh("order 1");
        assert_eq!(send(&[b"key"]).await.is_replay(), honours_key, "{method}");
        match send(&[]).await {
            answer if needs_key => _ = answer.assert_problem(400, "key-missing"),
            answer => assert_eq!(answer.status, 201),
        }
    }
}

#[tokio::test]
async fn without_an_optional_key_every_request_runs() {
    let app = App::orders(layer().optional_keys());
    app.send(with_keys(&[])).await.assert_fresh("order 1");
    app.send(with_keys(&[])).await.assert_fresh("order 2");
}

#[tokio::test]
async fn a_key_without_a_caller_is_refused() {
    let app = App::orders(layer());
    let (mut absent, mut empty) = (post("key", ""), post("key", ""));
    absent.headers_mut().remove("tenant");
    empty.headers_mut().insert("tenant", "".parse().unwrap());
    for request in [absent, empty] {
        let answer = app.send(request).await;
        answer.assert_problem(403, "caller-unknown");
    }
    assert_eq!(app.runs(), 0);
}

#[tokio::test]
async fn method_path_and_query_are_part_of_the_payload_and_the_host_is_not() {
    let app = App::orders(layer());
    let send = |method: &str, target: &str| {
        let request = request().method(method).uri(target);
        let request = request.header("idempotency-key", "key");
        app.send(request.body(Body::empty()).unwrap())
    };
    send("POST", "/a?n=1").await.assert_fresh("order 1");
    let other_replica = send("POST", "http://replica.test/a?n=1").await;
    other_replica.assert_replay("order 1");
    for (method, target) in [("PATCH", "/a?n=1"), ("POST", "/b?n=1"), ("POST", "/a?n=2")] {
        send(method, target).await.assert_problem(422, "key-reused");
    }
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn the_prefix_of_a_nested_router_is_part_of_the_payload() {
    let mut app = App::orders(layer());
    app.router = axum::Router::new().nest_service("/accounts/{id}", app.router);
    for (account, status) in [(1, 201), (2, 422)] {
        let mut request = post("key", "");
        *request.uri_mut() = format!("/accounts/{account}/pay").parse().unwrap();
        assert_eq!(app.send(request).await.status, status);
    }
}

#[tokio::test]
async fn a_function_can_name_the_key_and_the_header_covers_the_rest() {
    let app = App::orders(layer().key_from(|_, body| {
        let order: serde_json::Value = serde_json::from_slice(body).ok()?;
        Some(order["number"].as_str()?.to_owned())
    }));
    let order = r#"{"number": "7"}"#;
    let unkeyed = |body: &'static str| app.send(request().body(body.into()).unwrap());
    unkeyed(order).await.assert_fresh("order 1");
    app.send(post("new", order)).await.assert_replay("order 1");
    app.order("7").await.assert_fresh("order 2");
    app.order("7").await.assert_replay("order 2");
    unkeyed("{}").await.assert_problem(400, "key-missing");
}

#[tokio::test]
async fn services_on_one_store_share_keys_only_within_a_namespace() {
    let store = MemoryStore::default();
    let app = |name| App::orders(layer().store(store.clone()).namespace(name));
    app("shop").order("key").await.assert_fresh("order 1");
    app("bank").order("key").await.assert_fresh("order 1");
    app("shop").order("key").await.assert_replay("order 1");
}

#[tokio::test(start_paused = true)]
async fn retention_counts_from_the_end_of_the_request() {
    let app = App::taking(2 * HOUR, retaining(HOUR));
    app.order("key").await.assert_fresh("order 1");
    sleep(HOUR - MOMENT).await;
    app.order("key").await.assert_replay("order 1");
    sleep(MOMENT).await;
    app.order("key").await.assert_fresh("order 2");
}

#[tokio::test(start_paused = true)]
async fn duplicates_can_wait_for_the_first_response() {
    let app = App::taking(20 * MOMENT, layer().wait_for_first(Duration::MAX));
    let answers = join_all((0..50).map(|_| app.order("key"))).await;
    assert!(answers.iter().all(|answer| answer.body == "order 1"));
    assert_eq!(answers.iter().filter(|a| a.is_replay()).count(), 49);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_runs_out_ends_in_409() {
    let app = App::taking(HOUR, layer().wait_for_first(20 * MOMENT));
    tokio::spawn(app.order("key"));
    app.started(1).await;
    let start = Instant::now();
    app.order("key").await.assert_problem(409, "key-in-use");
    assert_eq!(start.elapsed(), 20 * MOMENT);
}

#[tokio::test(start_paused = true)]
async fn duplicates_hold_no_permit_of_the_service_below() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let service = ServiceBuilder::new()
        .layer(layer().wait_for_first(HOUR).build().unwrap())
        .concurrency_limit(2)
        .service_fn(|_| async {
            if RUNS.fetch_add(1, SeqCst) == 0 {
                sleep(HOUR / 2).await;
            }
            Ok::<_, Infallible>("done".into_response())
        });
    let send = |key| service.clone().oneshot(post(key, ""));
    let duplicates = tokio::spawn(join_all((0..5).map(|_| send("slow"))));
    sleep(MOMENT).await;
    timeout(MOMENT, send("quick")).await.unwrap().unwrap();
    for response in duplicates.await.unwrap() {
        assert_eq!(Answer::read(response.unwrap()).await.body, "done");
    }
    assert_eq!(RUNS.load(SeqCst), 2);
}

#[tokio::test]
async fn a_layer_stacked_on_itself_still_runs_the_handler_once() {
    let dedupe = layer().build().unwrap();
    let mut app = App::orders(layer());
    app.router = app.router.layer(dedupe.clone()).layer(dedupe);
    app.order("key").await.assert_fresh("order 1");
    app.order("key").await.assert_replay("order 1");
}

#[test]
fn nonsense_settings_are_an_error_that_names_them() {
    for duration in [Duration::ZERO, Duration::MAX] {
        for (name, builder) in [
            ("retention", retaining(duration)),
            ("lease", layer().lease(duration)),
            ("store_timeout", layer().store_timeout(duration)),
        ] {
            assert!(builder.build().unwrap_err().to_string().starts_with(name));
        }
    }
}
