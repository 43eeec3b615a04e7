use std::convert::Infallible;
use std::future::{Ready, ready};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use surefoot::service::{Limit, Resend};
use surefoot::transport::Dispatch;
use surefoot::{
    AttemptBudgetLayer, Body, DeadlineLayer, FallbackLayer, HttpService, RetryAfterLayer, RetryPolicyLayer,
};
use tower::retry::budget::{Budget, TpsBudget};
use tower::retry::{Policy, Retry, RetryLayer};
use tower::timeout::Timeout;
use tower::{Service, ServiceBuilder, ServiceExt};

/// The limit on a whole call, in every stack.
pub const DEADLINE: Duration = Duration::from_secs(20);
/// The limit on one attempt, in every stack.
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

const HEADERS: [(&str, &str); 8] = [
    ("accept", "application/json"),
    ("authorization", "Bearer 2f9c1d7e4b8a4f60a3c5d9e17b2c8f44"),
    ("user-agent", "checkout/2.4.1"),
    ("accept-encoding", "gzip, br"),
    ("accept-language", "en-GB"),
    ("x-request-id", "7d2a6c1e-53b9-4f0a-9e84-c6b1f3a07d25"),
    ("traceparent", "00-6e0c63257de34c926f9efcd03899e7a1-5b2e8c41d7f09a36-01"),
    ("x-tenant", "acme"),
];

/// Gives copies of a request with this many headers: a GET, or a POST if it has a body.
pub fn request(headers: usize, body_bytes: usize) -> impl FnMut() -> Request<Full<Bytes>> + Clone + Send + 'static {
    let method = if body_bytes == 0 { "GET" } else { "POST" };
    let mut request = Request::builder().method(method).uri("http://catalogue.internal:8080/v1/items?page=2");
    for (index, (name, value)) in HEADERS.into_iter().cycle().take(headers).enumerate() {
        request =
            request.header(if index < HEADERS.len() { name.to_owned() } else { format!("x-{index}-{name}") }, value);
    }
    let request = request.body(Full::new(vec![b'x'; body_bytes].into())).expect("the request is valid");
    move || request.clone()
}

/// Gives requests like those of [`request`], whose header maps have the room that a builder or a server leaves.
/// A clone's has none, so adding a header to it moves all the others.
pub fn roomy_request(headers: usize, body_bytes: usize) -> impl FnMut() -> Request<Full<Bytes>> + Send + 'static {
    let mut headless = request(headers, body_bytes)();
    let headers = std::mem::take(headless.headers_mut());
    move || {
        let mut request = headless.clone();
        request.headers_mut().reserve(headers.len());
        headers.iter().for_each(|(name, value)| _ = request.headers_mut().append(name, value.clone()));
        request
    }
}

/// The bare service: it is pending once, as a real one is, and then answers 200.
#[derive(Clone, Copy, Debug)]
pub struct Upstream;

impl<B> Service<Request<B>> for Upstream {
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = PendingOnce<B>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> PendingOnce<B> {
        PendingOnce { request: std::hint::black_box(request), has_yielded: false }
    }
}

/// [`Upstream`] as a transport: it takes each request's handle on its call, as Surefoot's own do.
pub fn transport() -> impl HttpService + Clone + Send + 'static {
    Upstream.map_request(|mut request: Request<Body>| {
        std::hint::black_box(Dispatch::take(&mut request));
        request
    })
}

/// The future of [`Upstream`]. Like a transport, it holds the request until it is done.
#[derive(Debug)]
pub struct PendingOnce<B> {
    request: Request<B>,
    has_yielded: bool,
}

impl<B> Unpin for PendingOnce<B> {}

impl<B> Future for PendingOnce<B> {
    type Output = Result<Response<Full<Bytes>>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if std::mem::replace(&mut self.has_yielded, true) {
            std::hint::black_box(&self.request);
            return Poll::Ready(Ok(Response::new(Full::new(Bytes::from_static(b"[]")))));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

type FiveLayers<S> = Limit<Limit<Resend<Resend<Resend<S>>>>>;

/// The five layers in their standard order, with an attempt timeout.
pub fn five_layers<S: HttpService + Clone + Send + 'static>(inner: S) -> FiveLayers<S> {
    ServiceBuilder::new()
        .layer(DeadlineLayer::new(DEADLINE).attempt_timeout(ATTEMPT_TIMEOUT).expect("the timeout is valid"))
        .layer(AttemptBudgetLayer::new(3).expect("the cap is valid"))
        .layer(FallbackLayer::new(Upstream))
        .layer(RetryPolicyLayer::default())
        .layer(RetryAfterLayer::default())
        .service(inner)
}

/// Timeout, Retry and Timeout.
pub fn tower_stack<S>(inner: S) -> Timeout<Retry<Budgeted, Timeout<S>>> {
    ServiceBuilder::new().timeout(DEADLINE).layer(tower_retry()).timeout(ATTEMPT_TIMEOUT).service(inner)
}

/// tower's Retry, with the least that a policy needs: a copy of the request, a cap and a budget.
pub fn tower_retry() -> RetryLayer<Budgeted> {
    RetryLayer::new(Budgeted { budget: Arc::new(TpsBudget::new(Duration::from_secs(10), 10, 1.0)), retries_left: 2 })
}

#[derive(Clone, Debug)]
pub struct Budgeted {
    budget: Arc<TpsBudget>,
    retries_left: u8,
}

impl<B: Clone, R, E> Policy<Request<B>, Response<R>, E> for Budgeted {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut Request<B>, result: &mut Result<Response<R>, E>) -> Option<Ready<()>> {
        if result.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
            self.budget.deposit();
            return None;
        }
        self.retries_left = self.retries_left.checked_sub(1)?;
        self.budget.withdraw().then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        Some(request.clone())
    }
}
