//! Each retry has one owner, so attempts do not multiply along a chain.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, HeaderName, Request, Response, StatusCode};
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use surefoot::transport::Signals;
use surefoot::{Body, ClientBuilder, DeadlineLayer, FallbackLayer, OriginLayer};
use surefoot_pool::{Node, Pool};
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

use crate::hop::Host::{Axum, Hyper, Tonic};
use crate::hop::*;

/// A leaf that answers its nth call as `answer` says, or hangs on `None`, and its count of calls.
fn leaf(answer: fn(usize) -> Option<u16>) -> (Handler, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let leaf = handler(move |_| {
        let answer = answer(counter.fetch_add(1, Ordering::SeqCst));
        async move {
            let Some(status) = answer else { return std::future::pending().await };
            StatusCode::from_u16(status).unwrap()
        }
    });
    (leaf, calls)
}

/// Calls `hosts[0]`, which calls `hosts[1]`, and so on to the leaf. `policy` is given each client's
/// distance from the leaf. Returns the first caller's status and the leaf's count of calls.
async fn run(
    hosts: &[Host],
    signals: Signals,
    policy: impl Fn(usize) -> ClientBuilder,
    answer: fn(usize) -> Option<u16>,
) -> (u16, usize) {
    let (mut next, calls) = leaf(answer);
    for (distance, host) in hosts.iter().rev().enumerate() {
        next = host.serve(HOUR, signals.clone(), next).await.caller(policy(distance));
    }
    (soon(next(HeaderMap::new())).await.as_u16(), calls.load(Ordering::SeqCst))
}

fn every_chain_of_three() -> impl Iterator<Item = [Host; 3]> {
    (0..27).map(|number| [HOSTS[number / 9], HOSTS[number / 3 % 3], HOSTS[number % 3]])
}

#[tokio::test]
async fn a_failing_leaf_sees_3_calls() {
    for hosts in every_chain_of_three() {
        assert_eq!(run(&hosts, Signals::default(), |_| policy(), |_| Some(503)).await, (503, 3), "{hosts:?}");
    }
}

#[tokio::test]
async fn at_five_hops_it_still_sees_3() {
    for hosts in [[Axum, Tonic, Hyper, Tonic, Axum], [Tonic, Axum, Tonic, Hyper, Tonic]] {
        assert_eq!(run(&hosts, Signals::default(), |_| policy(), |_| Some(503)).await, (503, 3), "{hosts:?}");
    }
}

#[tokio::test]
async fn a_single_blip_is_still_hidden() {
    for hosts in every_chain_of_three() {
        let blip = |call| Some(if call == 0 { 503 } else { 200 });
        assert_eq!(run(&hosts, Signals::default(), |_| policy(), blip).await, (200, 2), "{hosts:?}");
    }
}

#[tokio::test]
async fn a_blip_is_hidden_by_an_outer_hop_when_the_inner_ones_do_not_retry() {
    let outermost_only = |distance| if distance == 2 { policy() } else { policy().attempts(1) };
    let blip = |call| Some(if call == 0 { 503 } else { 200 });
    assert_eq!(run(&[Axum, Tonic, Hyper], Signals::default(), outermost_only, blip).await, (200, 2));
}

#[tokio::test]
async fn a_hanging_leaf_sees_at_most_7_calls() {
    // Attempt timeouts from the leaf outwards: equal, too short for the retries below, ample, inverted.
    let timeouts = [[400, 400, 400], [200, 500, 1200], [200, 900, 3000], [900, 600, 400]];
    let chains = [[Axum, Tonic, Hyper], [Tonic, Hyper, Tonic]];
    let cases = chains.iter().flat_map(|hosts| timeouts.map(|millis| (hosts, millis)));
    join_all(cases.map(async |(hosts, millis)| {
        let timeout =
            |distance: usize| DeadlineLayer::new(HOUR).attempt_timeout(Duration::from_millis(millis[distance]));
        let policy = |distance| policy().deadline(timeout(distance).unwrap());
        let (status, calls) = run(hosts, Signals::default(), policy, |_| None).await;
        println!("{hosts:?} with attempt timeouts of {millis:?} ms: {calls} calls");
        assert!(status == 504 && (1..=7).contains(&calls), "{hosts:?} {millis:?}: {status} after {calls} calls");
    }))
    .await;
}

#[tokio::test]
async fn without_the_marks_the_same_chain_makes_27() {
    let silent = Signals::default().without_retry_marks();
    assert_eq!(run(&[Axum, Tonic, Hyper], silent, |_| policy(), |_| Some(503)).await, (503, 27));
}

/// Up to three attempts on a 5xx, as one writes it for `tower::retry`.
#[derive(Clone)]
struct Attempts(u32);

impl<B, E> tower::retry::Policy<Request<String>, Response<B>, E> for Attempts {
    type Future = std::future::Ready<()>;

    fn retry(&mut self, _: &mut Request<String>, result: &mut Result<Response<B>, E>) -> Option<Self::Future> {
        self.0 -= 1;
        let failed = !result.as_ref().is_ok_and(|response| response.status().is_success());
        (failed && self.0 > 0).then(|| std::future::ready(()))
    }

    fn clone_request(&mut self, request: &Request<String>) -> Option<Request<String>> {
        Some(request.clone())
    }
}

#[tokio::test]
async fn towers_retry_makes_27() {
    let (mut next, calls) = leaf(|_| Some(503));
    for _ in 0..3 {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(move |headers| next(headers))).into_future());
        let client = tower::retry::Retry::new(Attempts(3), legacy::Client::builder(TokioExecutor::new()).build_http());
        next = handler(move |_| {
            let call = client.clone().oneshot(Request::get(&url).body(String::new()).unwrap());
            async { call.await.unwrap().status() }
        });
    }
    assert_eq!((next(HeaderMap::new()).await.as_u16(), calls.load(Ordering::SeqCst)), (503, 27));
}

#[tokio::test]
async fn a_caller_still_falls_back_after_a_failure_that_was_retried_below() {
    let (leaf, calls) = leaf(|_| Some(503));
    let middle = Tonic.serve(HOUR, Signals::default(), leaf).await.caller(policy());
    let cache = Script::new();
    let caller =
        Hyper.serve(HOUR, Signals::default(), middle).await.caller(policy().fallback(FallbackLayer::new(cache)));
    assert_eq!((caller(HeaderMap::new()).await.as_u16(), calls.load(Ordering::SeqCst)), (200, 3));
}

#[tokio::test]
async fn an_overloaded_nodes_sibling_is_still_tried() {
    let (overloaded, calls) = leaf(|_| Some(503));
    let overloaded = Axum.serve(HOUR, Signals::default(), overloaded).await;
    let sibling = Axum.serve(HOUR, Signals::default(), leaf(|_| Some(200)).0).await;
    let node = |hop: Hop| Node::uri(&hop.address.to_string(), surefoot_hyper::transport()).unwrap();
    let pool = Pool::builder().build([node(overloaded), node(sibling).priority(-1)]).unwrap();
    let response = policy().build(pool).unwrap().send(Request::new(Body::empty())).await.unwrap();
    assert_eq!((response.status().as_u16(), calls.load(Ordering::SeqCst)), (200, 1));
}

#[tokio::test]
async fn a_public_edge_neither_shows_nor_obeys_the_marks() {
    for host in HOSTS {
        for (signals, expected) in [(Signals::default(), 1), (Signals::default().without_retry_marks(), 3)] {
            let (leaf, calls) = leaf(|_| Some(503));
            let edge =
                host.serve(HOUR, signals, Tonic.serve(HOUR, Signals::default(), leaf).await.caller(policy())).await;
            let (status, headers) = edge.call_with(&[("x-request-is-retry", "true")]).await;
            assert_eq!((status.as_u16(), calls.load(Ordering::SeqCst)), (503, expected));
            assert!(!headers.contains_key("x-already-retried"));
        }
    }
}

#[tokio::test]
async fn the_marks_can_be_renamed() {
    let names = (HeaderName::from_static("shop-again"), HeaderName::from_static("shop-spent"));
    let renamed = Signals::default().retry_marks(names.0, names.1);
    let upstream = Script::new().status(503).status(503).header("shop-spent", "true").cycle();
    let server = upstream.serve_http2().await.unwrap();

    let reqwest = surefoot_reqwest::Transport::new(reqwest::Client::builder().no_proxy().http2_prior_knowledge());
    let origin = OriginLayer::new(&server.addr().to_string()).unwrap();
    let clients = [
        policy().build(origin.layer(reqwest.unwrap().signals(renamed.clone()))),
        policy().build(surefoot_tonic::Transport::new(surefoot_hosts::channel(server.addr())).signals(renamed)),
    ];
    for client in clients {
        client.unwrap().send(Request::new(Body::empty())).await.unwrap();
    }
    let marked: Vec<_> = upstream.history().iter().map(|attempt| attempt.headers.contains_key("shop-again")).collect();
    assert_eq!(marked, [false, true, false, true]);
}
