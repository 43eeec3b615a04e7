//! The client and the server agree on what a key is, and the handler runs once for each.
#![no_main]

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderValue, Request, Response};
use surefoot::{Body, Client, ErrorKind, Provider};
use surefoot_dedupe::{DedupeLayer, IdempotencyKey};
use surefoot_fuzz::{Text, run};
use surefoot_test::Script;
use tower::{Layer, ServiceExt, service_fn};

const HEADER: &str = "idempotency-key";

fn post<'a>(keys: impl IntoIterator<Item = &'a HeaderValue>) -> Request<Body> {
    keys.into_iter().fold(Request::post("/"), |request, key| request.header(HEADER, key)).body("1".into()).unwrap()
}

/// The key that a client sends for the caller's own, or `None` if it refuses them.
async fn sent(provider: Provider, own: &[HeaderValue]) -> Option<HeaderValue> {
    let upstream = Script::new().apply_then_reset().ok();
    let client = Client::builder().keys(provider).build(upstream.clone()).unwrap();
    if let Err(error) = client.send(post(own)).await {
        assert_eq!((error.kind(), upstream.attempts()), (ErrorKind::InvalidRequest, 0));
        return None;
    }
    let history = upstream.history();
    let keys: Vec<_> = history.iter().flat_map(|attempt| attempt.headers.get_all(HEADER)).collect();
    assert!(history.len() == 2 && keys.len() == 2 && keys[0] == keys[1], "the two attempts carried {keys:?}");
    Some(keys[0].clone())
}

async fn check(requests: Vec<Vec<Text>>) {
    let dedupe = DedupeLayer::builder(Duration::from_secs(86_400), |_| Some("tenant")).build().unwrap();
    let handled = Arc::new(Mutex::new(HashSet::new()));
    let server = dedupe.layer(service_fn(move |request: Request<_>| {
        let key = request.extensions().get::<IdempotencyKey>().unwrap().as_str().to_owned();
        assert!((1..=255).contains(&key.len()) && key.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{key:?}");
        assert!(handled.lock().unwrap().insert(key.clone()), "the handler ran twice for {key:?}");
        async { Ok::<_, Infallible>(Response::new(Body::from(key))) }
    }));
    // The key under which the server answers, or `None` if it refuses the request.
    let understood = async |keys: &[HeaderValue]| {
        let response = server.clone().oneshot(post(keys)).await.unwrap().map(Body::new);
        assert!(matches!(response.status().as_u16(), 200 | 400), "{response:?}");
        Some(response).filter(|response| response.status() == 200)?.into_body().bytes(255).await.ok()
    };

    for own in requests {
        let own: Vec<_> = own.into_iter().map(|text| text.0).collect();
        let directly = understood(&own).await;
        let quoted = sent(dedupe.provider(), &own).await;
        if let Some(quoted) = &quoted {
            let key = understood(std::slice::from_ref(quoted)).await;
            assert!(key.is_some(), "the client sent {quoted:?}, which the server refuses");
            assert!(directly.is_none() || directly == key, "the client turned {directly:?} into {key:?}");
        }
        if let (Some(bare), Some(own)) = (sent(Provider::stripe_v1(), &own).await, own.first()) {
            assert_eq!(bare.as_bytes(), own.as_bytes().trim_ascii(), "the client changed the caller's key");
        }
    }
}

libfuzzer_sys::fuzz_target!(|requests: Vec<Vec<Text>>| run(check(requests)));
