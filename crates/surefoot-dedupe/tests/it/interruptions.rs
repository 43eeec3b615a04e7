//! Clients that leave, handlers that fail and stores that go away.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use axum::{Router, body::Body, routing};
use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response};
use parking_lot::Mutex;
use surefoot_dedupe::{
    IdempotencyKey, MemoryStore, Resolution,
    store::{Change, Claim, Record, Store, StoreError},
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::{Answer, App, HOUR, MOMENT, layer, post};

const LEASE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
enum Fault {
    #[default]
    None,
    Down,
    Hangs,
    LosesClaimReplies,
}

/// One replica's link to a store.
#[derive(Clone, Default)]
struct Link {
    store: MemoryStore,
    fault: Arc<Mutex<Fault>>,
}

impl Link {
    fn set(&self, fault: Fault) {
        *self.fault.lock() = fault;
    }

    async fn reach(&self) -> Result<Fault, StoreError> {
        let fault = *self.fault.lock();
        match fault {
            Fault::Down => Err(StoreError::new("down")),
            Fault::Hangs => pending().await,
            fault => Ok(fault),
        }
    }
}

#[async_trait]
impl Store for Link {
    async fn claim(&self, claim: &Claim) -> Result<Record, StoreError> {
        let fault = self.reach().await?;
        let record = self.store.claim(claim).await;
        match fault {
            Fault::LosesClaimReplies => Err(StoreError::new("reset")),
            _ => record,
        }
    }

    async fn update(&self, claim: &Claim, change: &Change) -> Result<bool, StoreError> {
        self.reach().await?;
        self.store.update(claim, change).await
    }
}

#[tokio::test]
async fn a_handler_outlives_its_clients_connection_and_is_replayed() {
    let finish = Arc::new(Notify::new());
    let finished = finish.clone();
    let app = App::new(layer().wait_for_first(HOUR), move |run, _| {
        let finished = finished.clone().notified_owned();
        async move {
            finished.await;
            format!("order {run}")
        }
    });
    // This sender goes with the future that the server drops when it sees the client leave.
    let (in_call, mut calls) = tokio::sync::mpsc::channel(1);
    let watch = axum::middleware::from_fn(move |request, next: axum::middleware::Next| {
        let in_call = in_call.clone();
        async move {
            let (_alive, dropped) = tokio::sync::oneshot::channel::<()>();
            in_call.send(dropped).await.unwrap();
            next.run(request).await
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app.router.clone().layer(watch)).into_future());

    let mut client = TcpStream::connect(address).await.unwrap();
    let request = "POST /orders HTTP/1.1\r\nhost: shop\r\ntenant: ada\r\n\
                   idempotency-key: key\r\ncontent-length: 5\r\n\r\nboots";
    client.write_all(request.as_bytes()).await.unwrap();
    app.started(1).await;
    drop(client);
    calls.recv().await.unwrap().await.unwrap_err();

    finish.notify_one();
    app.order("key").await.assert_replay("order 1");
    assert_eq!(app.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn draining_waits_for_handlers_whose_clients_have_left() {
    let dedupe = layer().build().unwrap();
    let app = Router::new().route("/orders", routing::post(|| sleep(HOUR)));
    let call = app.layer(dedupe.clone()).oneshot(post("key", ""));
    let start = Instant::now();
    timeout(MOMENT, call).await.unwrap_err();
    dedupe.drain().await;
    assert_eq!(start.elapsed(), HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_slow_handler_is_not_taken_for_a_crashed_one() {
    let rerun = |_| async { Resolution::NotApplied };
    let app = App::taking(100 * LEASE, layer().resolve_with(rerun));
    let first = tokio::spawn(app.order("key"));
    for _ in 0..99 {
        sleep(LEASE).await;
        app.order("key").await.assert_problem(409, "key-in-use");
    }
    first.await.unwrap().assert_fresh("order 1");
}

#[tokio::test]
async fn an_error_from_the_service_is_passed_on_and_leaves_the_key_uncertain() {
    let service = ServiceBuilder::new()
        .layer(layer().build().unwrap())
        .service_fn(|_| async { Err::<Response<Body>, _>("broken") });
    let send = || service.clone().oneshot(post("key", ""));
    assert_eq!(send().await.unwrap_err(), "broken");
    let repeat = Answer::read(send().await.unwrap()).await;
    repeat.assert_problem(500, "outcome-uncertain");
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_while_the_store_is_unreachable() {
    for fault in [Fault::Down, Fault::Hangs, Fault::LosesClaimReplies] {
        let link = Link::default();
        let app = App::orders(layer().store(link.clone()));
        link.set(fault);
        let answer = app.order("key").await;
        answer.assert_problem(503, "store-unavailable");
        assert_eq!(answer.headers["retry-after"], "1");
        assert_eq!(app.runs(), 0);

        link.set(Fault::None);
        app.order("key").await.assert_fresh("order 1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_claim_reply_does_not_free_an_uncertain_key() {
    let link = Link::default();
    let app = App::panicking_once(layer().store(link.clone()));
    for (fault, status) in [(Fault::None, 500), (Fault::LosesClaimReplies, 503), (Fault::None, 500)] {
        link.set(fault);
        assert_eq!((app.order("key").await.status, app.runs()), (status, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_is_delivered_during_an_outage_and_recorded_after_it() {
    let link = Link::default();
    let app = App::taking(LEASE, layer().store(link.clone()));
    let first = tokio::spawn(app.order("key"));
    app.started(1).await;
    link.set(Fault::Down);
    first.await.unwrap().assert_fresh("order 1");
    sleep(6 * LEASE).await;
    link.set(Fault::None);
    sleep(LEASE).await;
    app.order("key").await.assert_replay("order 1");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_was_cut_off_cannot_overwrite_the_resolution() {
    let link = Link::default();
    let replica = || layer().namespace("shop").store(link.store.clone());
    let stalled = App::taking(3 * LEASE, replica().store(link.clone()));
    let unaided = App::orders(replica());
    let found = |_| async { Resolution::Applied(Response::new("found".into())) };
    let resolving = App::orders(replica().resolve_with(found));

    let first = tokio::spawn(stalled.order("key"));
    stalled.started(1).await;
    link.set(Fault::Down);
    resolving.order("key").await.assert_problem(409, "key-in-use");
    sleep(LEASE).await;
    let doubt = unaided.order("key").await;
    doubt.assert_problem(500, "outcome-uncertain");
    resolving.order("key").await.assert_replay("found");

    link.set(Fault::None);
    first.await.unwrap().assert_fresh("order 1");
    unaided.order("key").await.assert_replay("found");
    assert_eq!(unaided.runs() + resolving.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_hook_is_asked_one_at_a_time_until_it_can_tell() {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    let hook = |request: Request<Bytes>| async move {
        let key = request.extensions().get::<IdempotencyKey>().unwrap();
        assert_eq!((key.as_str(), &request.body()[..]), ("key", &b"boots"[..]));
        sleep(2 * LEASE).await;
        match ASKED.fetch_add(1, SeqCst) {
            0 => Resolution::Unknown,
            1 => panic!("this panic is part of the test"),
            _ => Resolution::NotApplied,
        }
    };
    let app = App::panicking_once(layer().resolve_with(hook));
    for _ in 0..3 {
        let answer = app.order("key").await;
        answer.assert_problem(500, "outcome-uncertain");
    }
    join_all((0..20).map(|_| app.order("key"))).await;
    app.order("key").await.assert_replay("order 2");
    assert_eq!((ASKED.load(SeqCst), app.runs()), (3, 2));
}
