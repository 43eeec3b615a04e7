//! The clients that are compared. All time an attempt out after a second. Those that retry make
//! three attempts, after a timeout or a 5xx, and back off from 100 ms.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Response, StatusCode};
use http_body_util::Empty;
use surefoot::transport::{Dispatch, Signals};
use surefoot::{Body, Client, DeadlineLayer, InboundLayer, RetryPolicyLayer};
use tokio::time::{Sleep, sleep, timeout};
use tower::retry::budget::{Budget, TpsBudget};
use tower::retry::{Policy, Retry};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};
use tower_resilience_retry::{RetryBudgetBuilder, RetryLayer};

use crate::server::answer;

pub(crate) type Request = http::Request<Empty<Bytes>>;
/// A client's own failure is a status too, so that clients can be stacked.
pub(crate) type Upstream = BoxCloneSyncService<Request, Response<Body>, Infallible>;

const ATTEMPTS: u32 = 3;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contender {
    NoRetries,
    Naive,
    Tower,
    Resilience,
    Surefoot,
}

impl Contender {
    pub(crate) const ALL: [Self; 5] = [Self::NoRetries, Self::Naive, Self::Tower, Self::Resilience, Self::Surefoot];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoRetries => "no retries",
            Self::Naive => "naive retries",
            Self::Tower => "tower, TpsBudget",
            Self::Resilience => "tower-resilience",
            Self::Surefoot => "Surefoot",
        }
    }

    /// One instance, with a budget of its own.
    pub(crate) fn client(self, upstream: Upstream, seed: u64) -> Upstream {
        let retrying = |budget| {
            let random = Arc::new(fastrand::Rng::with_seed(seed).into());
            Upstream::new(Retry::new(Backoff { budget, random, retries: 0 }, timed(upstream.clone())))
        };
        match self {
            Self::NoRetries => timed(upstream),
            Self::Naive => retrying(None),
            Self::Tower => retrying(Some(Arc::default())),
            Self::Resilience => resilience(timed(upstream)),
            Self::Surefoot => surefoot(upstream, seed),
        }
    }

    /// A proxy that retries as the clients do. Each request has a task, as behind a socket.
    pub(crate) fn gateway(self, upstream: Upstream, seed: u64) -> Upstream {
        let mut proxy = self.client(upstream, seed);
        if self == Self::Surefoot {
            proxy = Upstream::new(InboundLayer::new().layer(proxy));
        }
        Upstream::new(service_fn(move |request| tokio::spawn(proxy.clone().oneshot(request)).map(Result::unwrap)))
    }
}

fn timed(upstream: Upstream) -> Upstream {
    Upstream::new(upstream.map_future(|attempt| {
        timeout(ATTEMPT_TIMEOUT, attempt).map(|result| result.unwrap_or(Ok(answer(StatusCode::GATEWAY_TIMEOUT))))
    }))
}

/// The policy of tower's own budget example, with Surefoot's cap, backoff and jitter.
#[derive(Clone)]
struct Backoff {
    budget: Option<Arc<TpsBudget>>,
    random: Arc<parking_lot::Mutex<fastrand::Rng>>,
    retries: u32,
}

impl Policy<Request, Response<Body>, Infallible> for Backoff {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Request, result: &mut Result<Response<Body>, Infallible>) -> Option<Sleep> {
        if result.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
            self.budget.iter().for_each(|budget| budget.deposit());
            return None;
        }
        if self.retries + 1 == ATTEMPTS || self.budget.as_ref().is_some_and(|budget| !budget.withdraw()) {
            return None;
        }
        let backoff = FIRST_BACKOFF * (1 << self.retries);
        self.retries += 1;
        Some(sleep(backoff.mul_f64(0.5 + self.random.lock().f64() / 2.0)))
    }

    fn clone_request(&mut self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

/// With its opt-in token bucket at that bucket's defaults. The bucket refills by the real clock,
/// which would starve it here, so a task makes its 10 deposits a second on the paused one.
fn resilience(upstream: Upstream) -> Upstream {
    let budget = RetryBudgetBuilder::new().token_bucket().tokens_per_second(0.0).build().expect("valid settings");
    let refilled = budget.clone();
    tokio::spawn(async move {
        loop {
            sleep(Duration::from_millis(100)).await;
            refilled.deposit();
        }
    });
    let layer = RetryLayer::builder()
        .max_attempts(ATTEMPTS as usize)
        .exponential_backoff(FIRST_BACKOFF)
        .retry_on_response(|response: &Response<Body>| response.status().is_server_error())
        .budget(budget)
        .build();
    Upstream::new(layer.layer(upstream))
}

fn surefoot(upstream: Upstream, seed: u64) -> Upstream {
    // As on a wire, only the headers cross.
    let transport = service_fn(move |mut request: http::Request<Body>| {
        let (dispatch, signals) = (Dispatch::of(&request), Signals::default());
        signals.write(&dispatch, &mut request);
        request.extensions_mut().clear();
        let sent = upstream.clone().oneshot(request.map(|_| Empty::new()));
        sent.inspect(move |result| result.iter().for_each(|response| signals.read(&dispatch, response.headers())))
    });
    let deadline = DeadlineLayer::new(Duration::from_secs(30)).attempt_timeout(ATTEMPT_TIMEOUT);
    let builder = Client::builder().deadline(deadline.expect("valid settings")).attempts(ATTEMPTS);
    let client = builder.retry(RetryPolicyLayer::default().seed(seed)).build(transport).expect("valid settings");
    Upstream::new(service_fn(move |request: Request| {
        client.send(request).map(|result| Ok(result.unwrap_or_else(|error| answer(error.kind().status()))))
    }))
}
