//! Reads, writes and keyed writes, of which some are dropped at a random moment.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Uri};
use parking_lot::Mutex;
use surefoot::{
    Body, Client, DeadlineLayer, FallbackLayer, HedgeLayer, OriginLayer, Outcome, Provider, Report, RetryPolicyLayer,
};
use surefoot_hyper::Transport;
use tokio::task::JoinSet;
use tower::{BoxError, Layer};

const CONCURRENCY: usize = 64;

/// What the caller was told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Told {
    Success,
    Failure(Outcome),
    /// The caller dropped the call.
    Nothing,
}

pub(crate) struct Callers {
    clients: Vec<(Client, Uri)>,
    /// For each call, whether it was a write and what came of it.
    pub(crate) results: Box<[Mutex<(bool, Told)>]>,
}

impl Callers {
    /// A client with keys and one without for each of `servers`, which says whether it speaks HTTP/2.
    pub(crate) fn new(servers: &[(SocketAddr, bool)], calls: usize) -> Result<Self, BoxError> {
        let ms = Duration::from_millis;
        let mut clients = Vec::new();
        for &(address, is_http2) in servers {
            let transport = Transport::builder().idle_timeout(ms(1_000));
            let transport = if is_http2 { transport.http2_only() } else { transport }.build()?;
            // The backup shares the primary's ledger, so a write that falls back wrongly shows there.
            let backup = OriginLayer::new(&address.to_string())?.layer(transport.clone());
            let plain = Client::builder()
                .deadline(DeadlineLayer::new(ms(1_000)).attempt_timeout(ms(250))?)
                .attempts(4)
                .retry(RetryPolicyLayer::default().backoff(ms(2), ms(10))?)
                .hedge(HedgeLayer::default())
                .fallback(FallbackLayer::new(backup));
            for builder in [plain.clone().keys(Provider::stripe_v1()), plain] {
                clients.push((builder.build(transport.clone())?, format!("http://{address}/").parse()?));
            }
        }
        Ok(Self { clients, results: (0..calls).map(|_| Mutex::new((false, Told::Nothing))).collect() })
    }

    pub(crate) async fn make(self: &Arc<Self>, calls: Range<usize>) {
        let (next, end) = (Arc::new(AtomicUsize::new(calls.start)), calls.end);
        let workers = (0..CONCURRENCY).map(|_| {
            let (callers, next) = (self.clone(), next.clone());
            async move {
                while let Some(call) = Some(next.fetch_add(1, Relaxed)).filter(|&call| call < end) {
                    let result = callers.call(call).await;
                    *callers.results[call].lock() = result;
                }
            }
        });
        workers.collect::<JoinSet<_>>().join_all().await;
    }

    async fn call(&self, number: usize) -> (bool, Told) {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let (client, uri) = &self.clients[random.usize(..self.clients.len())];
        let is_write = random.bool();
        let request = if is_write {
            Request::post(uri).body(Body::from(number.to_string()))
        } else {
            Request::get(uri).body(Body::empty())
        };
        let call = async {
            match client.send(request.expect("a valid request")).await {
                Ok(response) if response.status().is_success() => match response.into_body().bytes(64).await {
                    Ok(body) => {
                        assert_eq!(body, "done", "a cut body must end in an error");
                        Told::Success
                    }
                    Err(error) => Told::Failure(error.report().outcome()),
                },
                Ok(response) => Told::Failure(Report::of(&response).outcome()),
                Err(error) => Told::Failure(error.report().outcome()),
            }
        };
        let told = match random.u32(..100) {
            0 => call.now_or_never(),
            1..4 => tokio::time::timeout(Duration::from_micros(random.u64(..3_000)), call).await.ok(),
            _ => Some(call.await),
        };
        (is_write, told.unwrap_or(Told::Nothing))
    }
}
