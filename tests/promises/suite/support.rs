use std::time::Duration;

use http::{Request, Response};
use surefoot::{AttemptBudgetLayer, Body, Error, HttpService, Report};
use surefoot_test::Script;
use tokio::time::Instant;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

pub(crate) type Answer = Result<Response<Body>, Error>;
pub(crate) type Boxed = BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn get() -> Request<Body> {
    Request::get("http://shop.test/items").body(Body::empty()).unwrap()
}

pub(crate) fn post() -> Request<Body> {
    Request::post("http://shop.test/charges").body(Body::from("amount=5")).unwrap()
}

pub(crate) fn with<T: Clone + Send + Sync + 'static>(mut request: Request<Body>, extension: T) -> Request<Body> {
    request.extensions_mut().insert(extension);
    request
}

pub(crate) fn attempts(cap: u32) -> AttemptBudgetLayer {
    AttemptBudgetLayer::new(cap).unwrap()
}

pub(crate) fn report(answer: &Answer) -> Report {
    Report::of_result(answer)
}

pub(crate) async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (work.await, start.elapsed())
}

/// When each attempt arrived, in milliseconds after the first.
pub(crate) fn arrivals(upstream: &Script) -> Vec<u128> {
    upstream.history().iter().map(|attempt| attempt.offset.as_millis()).collect()
}

pub(crate) fn boxed(service: impl HttpService + Clone + Send + Sync + 'static) -> Boxed {
    Boxed::new(service.map_response(|response| response.map(Body::new)).map_err(Into::into))
}

pub(crate) async fn text(response: Response<Body>) -> String {
    String::from_utf8(response.into_body().bytes(1 << 20).await.unwrap().into()).unwrap()
}
