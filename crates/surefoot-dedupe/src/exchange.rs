//! The life of a keyed request, from its claim to its record.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tower_service::Service;

use crate::{
    Body, BoxError, Resolution,
    admit::Keyed,
    builder::Settings,
    handler::{self, Ending, Reply},
    lease::{Lease, Turn},
    outcome,
    problem::Problem,
    store::Change,
};

/// A waiting duplicate asks the store again after these pauses, doubling from one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) async fn exchange<S, In, Out>(
    settings: Arc<Settings>,
    mut inner: S,
    keyed: Keyed<In>,
    caller: oneshot::Sender<Reply<Out, S::Error>>,
) where
    S: Service<Request<Body<In>>, Response = Response<Out>> + Clone,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let mut lease = Lease::new(&settings, keyed.id, keyed.fingerprint);
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let turn = loop {
        let turn = lease.acquire().await;
        let left = settings.wait.saturating_sub(started.elapsed());
        if !matches!(turn, Turn::Refuse(Problem::KeyInUse)) || left.is_zero() {
            break turn;
        }
        // Swapping for a clone gives back any permit that readiness reserved.
        inner = inner.clone();
        sleep(pause.min(left)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        if caller.is_closed() {
            return;
        }
    };

    let request = keyed.request;
    let Ending { reply, change } = match turn {
        Turn::Run => lease.keep_during(run(&lease, inner, request)).await,
        Turn::Resolve => lease.keep_during(resolve(&lease, inner, request)).await,
        Turn::Replay(stored) => {
            tracing::debug!("replaying a stored response");
            Ending::new(outcome::replay(&stored), None)
        }
        Turn::Refuse(problem) => Ending::new(problem.into_response(), None),
        Turn::Unanswered => {
            drop((inner, request));
            let _ = caller.send(Ok(Problem::StoreUnavailable.into_response()));
            // If the claim did land, it would turn uncertain although nothing ran. One try only:
            // during an outage every request comes this way.
            lease.settle(&Change::Release).await;
            return;
        }
    };

    // The record comes first, so that whoever has seen the response can have it again.
    let unsettled = match change {
        Some(change) if !lease.settle(&change).await => Some(change),
        _ => None,
    };
    let _ = caller.send(reply);
    if let Some(change) = unsettled {
        lease.settle_later(&change).await;
    }
}

async fn run<S, In, Out>(lease: &Lease<'_>, inner: S, request: Request<Body<In>>) -> Ending<Out, S::Error>
where
    S: Service<Request<Body<In>>, Response = Response<Out>>,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let limit = lease.settings.max_response_bytes;
    #[cfg(feature = "postgres")]
    if let Some(pool) = &lease.settings.transactions {
        let handle = |request| handler::call(inner, request, limit, Problem::RolledBack);
        return crate::transaction::around(lease, pool, request, handle).await;
    }
    handler::call(inner, request, limit, Problem::Uncertain).await
}

async fn resolve<S, In, Out>(lease: &Lease<'_>, inner: S, request: Request<Body<In>>) -> Ending<Out, S::Error>
where
    S: Service<Request<Body<In>>, Response = Response<Out>>,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let (head, body) = request.into_parts();
    let repeat = Request::from_parts(head.clone(), body.data().clone());
    let hook = async { Some(lease.settings.resolve.as_ref()?(repeat).await) };
    match AssertUnwindSafe(hook).catch_unwind().await.ok().flatten() {
        Some(Resolution::NotApplied) => run(lease, inner, Request::from_parts(head, body)).await,
        Some(Resolution::Applied(response)) => {
            let mut response = response.map(|data| Body::whole(data, None));
            let stored = outcome::encode(&response, true, lease.settings.max_response_bytes);
            outcome::mark_replayed(&mut response);
            Ending::new(response, Some(Change::Complete(stored)))
        }
        Some(Resolution::Unknown) | None => Ending::new(Problem::Uncertain.into_response(), Some(Change::Abandon)),
    }
}
