use std::time::Duration;

use http::{Request, Response};
use surefoot::{
    Body, Client, ClientBuilder, DeadlineLayer, Error, Finding, Operation, Provider, ReconcileLayer, Report,
};
use tower::util::BoxCloneSyncService;

use crate::bank::{Bank, Fault};

pub(crate) const KEY: &str = "idempotency-key";
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);

pub(crate) type Answer = Result<Response<Body>, Error>;
pub(crate) type Stack = BoxCloneSyncService<Request<Body>, Response<Body>, Error>;

pub(crate) fn charge() -> Request<Body> {
    Request::post("https://bank.example/charges").body("amount=500".into()).unwrap()
}

pub(crate) fn charge_with_key(key: &str) -> Request<Body> {
    let mut request = charge();
    request.headers_mut().insert(KEY, key.parse().unwrap());
    request
}

/// Five minutes for a call, and ten seconds for each of its three attempts.
pub(crate) fn builder() -> ClientBuilder {
    Client::builder().deadline(DeadlineLayer::new(300 * SECOND).attempt_timeout(10 * SECOND).unwrap()).attempts(3)
}

pub(crate) fn keyed(bank: &Bank) -> Client {
    builder().keys(bank.provider()).build(bank.transport()).unwrap()
}

pub(crate) fn reconciling(bank: &Bank) -> Client {
    builder().keys(bank.provider()).reconcile(bank.lookup()).build(bank.transport()).unwrap()
}

pub(crate) fn finds(finding: fn() -> Finding) -> ReconcileLayer {
    ReconcileLayer::new(move |_| async move { finding() })
}

pub(crate) fn report(answer: &Answer) -> Report {
    Report::of_result(answer)
}

pub(crate) async fn text(answer: Answer) -> String {
    String::from_utf8(answer.unwrap().into_body().bytes(1 << 20).await.unwrap().into()).unwrap()
}

pub(crate) async fn begin(provider: &Provider) -> (Operation, Request<Body>) {
    let mut request = charge();
    (Operation::begin(provider, &mut request).await.unwrap(), request)
}

pub(crate) async fn resumed(operation: &Operation, provider: &Provider) -> Request<Body> {
    let mut request = charge();
    operation.resume(provider, &mut request).await.unwrap();
    request
}

/// A bank, and an operation whose one attempt there met `fault`.
pub(crate) async fn after(fault: Fault) -> (Bank, Operation) {
    let bank = Bank::new([fault]);
    let (operation, request) = begin(&bank.provider()).await;
    drop(builder().attempts(1).build(bank.transport()).unwrap().send(request).await);
    (bank, operation)
}

pub(crate) fn store(operation: &Operation) -> String {
    serde_json::to_string(operation).unwrap()
}

pub(crate) fn load(stored: &str) -> Operation {
    serde_json::from_str(stored).unwrap()
}
