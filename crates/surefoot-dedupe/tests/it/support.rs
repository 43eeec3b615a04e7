use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, body::Body, extract::Request, response::IntoResponse};
use bytes::Bytes;
use futures_util::{Stream, stream};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use surefoot_dedupe::{DedupeBuilder, DedupeLayer};
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const MOMENT: Duration = Duration::from_millis(50);

/// A layer that scopes by the `tenant` header, in a namespace that no other test shares.
pub(crate) fn retaining(retention: Duration) -> DedupeBuilder {
    DedupeLayer::builder(retention, |request| request.headers.get("tenant").cloned()).namespace(unique())
}

pub(crate) fn layer() -> DedupeBuilder {
    retaining(HOUR)
}

pub(crate) fn unique() -> String {
    format!("test_{:x}", rand::random::<u64>())
}

pub(crate) fn request() -> http::request::Builder {
    Request::post("/orders").header("tenant", "ada")
}

pub(crate) fn post(key: &str, body: impl Into<Body>) -> Request {
    let request = request().header("idempotency-key", key);
    request.body(body.into()).unwrap()
}

/// `count` chunks of 1 KiB, with no size known in advance.
pub(crate) fn kibibytes(count: usize) -> impl Stream<Item = Result<Bytes, Infallible>> {
    stream::iter((0..count).map(|n| Ok(vec![n as u8; 1024].into())))
}

/// Waits for something that another task or process is about to do.
pub(crate) async fn eventually<F: Future<Output = bool>>(mut happened: impl FnMut() -> F) {
    let wait = async {
        while !happened().await {
            sleep(MOMENT / 5).await;
        }
    };
    let patience = Duration::from_secs(60);
    timeout(patience, wait).await.expect("it never happened");
}

/// An application that counts how often its handler starts.
#[derive(Clone)]
pub(crate) struct App {
    pub(crate) router: Router,
    runs: Arc<AtomicUsize>,
}

impl App {
    /// `handler` gets the number of the run, from 1.
    pub(crate) fn new<F>(
        layer: DedupeBuilder,
        handler: impl Fn(usize, Request) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let counted = move |request: Request| handler(counter.fetch_add(1, SeqCst) + 1, request);
        let router = Router::new().fallback(counted);
        let router = router.layer(layer.build().unwrap());
        Self { router, runs }
    }

    /// Answers 201 with `order N` after `work`.
    pub(crate) fn taking(work: Duration, layer: DedupeBuilder) -> Self {
        Self::new(layer, move |run, _| async move {
            sleep(work).await;
            (StatusCode::CREATED, format!("order {run}"))
        })
    }

    pub(crate) fn orders(layer: DedupeBuilder) -> Self {
        Self::taking(Duration::ZERO, layer)
    }

    /// Panics in its first run, and answers `order N` in later ones.
    pub(crate) fn panicking_once(layer: DedupeBuilder) -> Self {
        Self::new(layer, |run, _| async move {
            assert!(run > 1, "this panic is part of the test");
            format!("order {run}")
        })
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    pub(crate) async fn started(&self, runs: usize) {
        eventually(|| async { self.runs() >= runs }).await;
    }

    pub(crate) fn send(&self, request: Request) -> impl Future<Output = Answer> + use<> {
        let response = self.router.clone().oneshot(request);
        async { Answer::read(response.await.unwrap()).await }
    }

    /// Sends the same order under `key`.
    pub(crate) fn order(&self, key: &str) -> impl Future<Output = Answer> + use<> {
        self.send(post(key, "boots"))
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: Option<HeaderMap>,
}

impl Answer {
    pub(crate) async fn read(response: impl IntoResponse) -> Self {
        let (head, body) = response.into_response().into_parts();
        let body = body.collect().await.unwrap();
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            trailers: body.trailers().cloned(),
            body: body.to_bytes(),
        }
    }

    pub(crate) fn is_replay(&self) -> bool {
        let marker = self.headers.get("idempotent-replayed");
        marker.is_some_and(|value| value == "true")
    }

    #[track_caller]
    pub(crate) fn assert_fresh(&self, body: &str) {
        assert!(self.body == body && !self.is_replay(), "{self:?}");
    }

    #[track_caller]
    pub(crate) fn assert_replay(&self, body: &str) {
        assert!(self.body == body && self.is_replay(), "{self:?}");
    }

    #[track_caller]
    pub(crate) fn assert_problem(&self, status: u16, name: &str) -> serde_json::Value {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: serde_json::Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(problem["type"], format!("urn:surefoot:dedupe:{name}"));
        assert_eq!(problem["status"], status);
        problem
    }
}
