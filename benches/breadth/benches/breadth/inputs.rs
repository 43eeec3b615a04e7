//! The five layers, on requests of many shapes and on the path that retries.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use breadth_bench::{Case, drain, frames};
use futures_util::{FutureExt, TryFutureExt};
use http::{HeaderName, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use surefoot::{
    AttemptBudgetLayer, DeadlineLayer, FallbackLayer, HttpBody, RetryAfterLayer, RetryBudget, RetryPolicyLayer,
};
use surefoot_bench::{
    ATTEMPT_TIMEOUT, DEADLINE, PendingOnce, Subject, Upstream, five_layers, request, tower_stack, transport,
};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::peers::{self, belt, resilience};
use crate::{Req, Res, Table, Timed, answering, copies, get, post, repeat};

pub(crate) fn five_layers_on_each(table: &Table) {
    let case = |request: Req| peers::beside_stacks(copies(five_layers(Upstream), &request), &request);
    for headers in [2, 8, 80] {
        table.row(&format!("Five layers, {headers} headers"), async { case(request(headers, 0)()) });
    }
    table.row("Five layers over a transport", async {
        peers::beside_stacks(copies(five_layers(transport()), &get()), &get())
    });
    table.row("Five layers, 3 foreign extensions", async { case(with_extensions()) });
    table.row("Five layers, 1 KiB POST", async { case(post()) });
    table.row("Five layers, 64 KiB in 16-byte frames", async { small_frames() });
    table.row("Five layers, a 503 and its retry", async { retried() });
}

/// Such as a server leaves on a request that is then forwarded.
fn with_extensions() -> Req {
    let mut request = get();
    request.extensions_mut().insert(SocketAddr::from((Ipv4Addr::LOCALHOST, 50_000)));
    request.extensions_mut().insert(Arc::<str>::from("/v1/items"));
    request.extensions_mut().insert(String::from("acme"));
    request
}

const FRAME: &[u8] = b"0123456789abcdef";
const FRAMES: usize = 4096;

/// Reads the whole request before it answers.
fn read_whole(request: Request<impl HttpBody>) -> PendingOnce<()> {
    let (head, body) = request.into_parts();
    let length = drain(body).now_or_never().expect("the body never waits").expect("the body never fails");
    assert_eq!(length, FRAME.len() * FRAMES);
    Upstream.call(Request::from_parts(head, ()))
}

fn small_frames() -> Case {
    fn requests() -> impl FnMut() -> Request<surefoot::Body> {
        let mut request = request(8, 1);
        move || request().map(|_| surefoot::Body::new(frames(FRAME, FRAMES)))
    }
    // No peer can replay a stream, so it is collected first, as their users must.
    let tower = tower_stack(service_fn(read_whole));
    let collecting = service_fn(move |request: Request<surefoot::Body>| {
        let (tower, (head, body)) = (tower.clone(), request.into_parts());
        async move {
            let body = Full::new(body.collect().await?.to_bytes());
            tower.oneshot(Request::from_parts(head, body)).await
        }
    });
    vec![
        ("bare", answering(StatusCode::OK, service_fn(read_whole), requests)),
        ("surefoot", answering(StatusCode::OK, five_layers(service_fn(read_whole)), requests)),
        ("tower", answering(StatusCode::OK, collecting, requests)),
    ]
}

/// Names the task that a request comes from.
const LANE: HeaderName = HeaderName::from_static("x-lane");
const LANES: usize = 64;

/// Gives each task a 503 and a 201 in turn, so a call that ends in 201 was retried here.
fn flaky<B: Send>() -> impl Service<Request<B>, Response = Res, Error = Infallible, Future: Send> + Clone + Send + Sync
{
    let lanes = Arc::new([const { AtomicBool::new(false) }; LANES]);
    service_fn(move |request: Request<B>| {
        let has_failed = lanes[usize::from(request.headers()[LANE].as_bytes()[0] - b'0')].fetch_not(Relaxed);
        let status = if has_failed { StatusCode::CREATED } else { StatusCode::SERVICE_UNAVAILABLE };
        Upstream.call(request).map_ok(move |mut response| {
            *response.status_mut() = status;
            response
        })
    })
}

/// Every overhead here includes the second attempt. tower-resilience's also includes idle time,
/// because it waits for the timer's next tick even with no backoff.
fn retried() -> Case {
    fn in_lanes<B>(status: StatusCode, service: impl Timed<Req, B>) -> Subject {
        let tasks = AtomicUsize::new(0);
        answering(status, service, move || {
            let (mut request, lane) = (request(7, 0)(), [b'0' + (tasks.fetch_add(1, Relaxed) % LANES) as u8]);
            request.headers_mut().insert(LANE, lane[..].try_into().expect("the lane is printable"));
            repeat(request)
        })
    }
    let budget = RetryBudget::new(1.0, 1_000, Duration::from_secs(60)).expect("the budget is valid");
    let layers = (
        DeadlineLayer::new(DEADLINE).attempt_timeout(ATTEMPT_TIMEOUT).expect("the timeout is valid"),
        AttemptBudgetLayer::new(3).expect("the cap is valid").budget(budget),
        FallbackLayer::new(Upstream),
        RetryPolicyLayer::default().backoff(Duration::ZERO, Duration::ZERO).expect("the backoff is valid"),
        RetryAfterLayer::default(),
    );
    vec![
        ("bare", in_lanes(StatusCode::OK, Upstream)),
        ("surefoot", in_lanes(StatusCode::CREATED, layers.layer(flaky()))),
        ("tower", in_lanes(StatusCode::CREATED, tower_stack(flaky()))),
        ("tower-resilience", in_lanes(StatusCode::CREATED, resilience::stack(flaky()))),
        ("seatbelt", in_lanes(StatusCode::CREATED, belt::stack(flaky()))),
    ]
}
