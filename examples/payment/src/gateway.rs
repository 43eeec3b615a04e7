//! A payment provider that treats keys as Stripe's API v1 does, behind a network that loses replies.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use surefoot::{Body, Error, ErrorKind, HttpService, Phase, Provider};
use tokio::time::Instant;
use tower::ServiceExt;

const RETENTION: Duration = Duration::from_secs(24 * 3_600);

/// What goes wrong with one attempt.
pub(crate) enum Mishap {
    ReplyLost,
    /// The rate limiter asks for this wait, before any key is looked at.
    Throttled(Duration),
}

#[derive(Clone)]
pub(crate) struct Gateway(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    mishaps: VecDeque<Mishap>,
    keys: HashMap<HeaderValue, FirstUse>,
    /// The order of each charge.
    charges: Vec<String>,
}

struct FirstUse {
    at: Instant,
    parameters: (String, String),
    receipt: String,
}

impl Gateway {
    /// Attempts past the last mishap go well.
    pub(crate) fn new(mishaps: impl IntoIterator<Item = Mishap>) -> Self {
        Self(Arc::new(Mutex::new(Ledger { mishaps: mishaps.into_iter().collect(), ..Ledger::default() })))
    }

    /// Stripe's profile. Only this example needs `clock`, which makes the wall clock follow tokio's.
    pub(crate) fn profile() -> Provider {
        let (wall, began) = (SystemTime::now(), Instant::now());
        Provider::stripe_v1().clock(move || wall + began.elapsed())
    }

    pub(crate) fn charges(&self) -> usize {
        self.ledger().charges.len()
    }

    /// Stands where `surefoot_hyper::transport()` would.
    pub(crate) fn transport(&self) -> impl HttpService + Clone + Send + Sync + use<> {
        let api = Router::new().route("/orders/{order}/charge", post(charge).get(find)).with_state(self.clone());
        let gateway = self.clone();
        tower::service_fn(move |request: Request<Body>| {
            let (api, mishap) = (api.clone(), gateway.ledger().mishaps.pop_front());
            async move {
                if let Some(Mishap::Throttled(wait)) = mishap {
                    return Ok((StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait.as_secs())]).into_response());
                }
                let Ok(response) = api.oneshot(request).await;
                match mishap {
                    Some(_) => Err(Error::new(ErrorKind::Network, Phase::Read, "connection reset")),
                    None => Ok(response),
                }
            }
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().expect("no handler panics")
    }
}

async fn charge(
    State(gateway): State<Gateway>,
    Path(order): Path<String>,
    headers: HeaderMap,
    form: String,
) -> Response {
    let mut ledger = gateway.ledger();
    ledger.keys.retain(|_, first| first.at.elapsed() < RETENTION);
    let (key, parameters) = (headers.get("idempotency-key"), (order.clone(), form));
    match key.and_then(|key| ledger.keys.get(key)) {
        Some(first) if first.parameters == parameters => {
            ([("idempotent-replayed", "true")], first.receipt.clone()).into_response()
        }
        Some(_) => (StatusCode::BAD_REQUEST, r#"{"error":{"type":"idempotency_error"}}"#).into_response(),
        None => {
            let receipt = receipt(ledger.charges.len());
            ledger.charges.push(order);
            let first = FirstUse { at: Instant::now(), parameters, receipt: receipt.clone() };
            ledger.keys.extend(key.map(|key| (key.clone(), first)));
            receipt.into_response()
        }
    }
}

async fn find(State(gateway): State<Gateway>, Path(order): Path<String>) -> Result<String, StatusCode> {
    gateway.ledger().charges.iter().position(|charged| *charged == order).map(receipt).ok_or(StatusCode::NOT_FOUND)
}

fn receipt(index: usize) -> String {
    format!("ch_{}", index + 1)
}
