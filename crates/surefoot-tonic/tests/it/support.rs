use std::net::SocketAddr;
use std::time::Duration;

use surefoot::{Client, ClientBuilder, Outcome, Reason, Requests, RetryPolicyLayer, Safety};
use surefoot_hosts::{Call, Fault, InventoryClient, Item, Warehouse};
use surefoot_tonic::Channel;
use tonic::{Request, Status};

/// Long enough for anything on a loaded machine, and far below the limits that must not be reached.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
pub(crate) const SHORT: Duration = Duration::from_millis(500);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// Three attempts with no backoff. Every call is a write.
pub(crate) fn writes() -> ClientBuilder {
    Client::builder().deadline(HOUR).attempts(3).retry(retry())
}

/// The same, with the whole service declared safe.
pub(crate) fn reads() -> ClientBuilder {
    writes().retry(retry().declare(Safety::Read, Requests::under("/shop.Inventory")))
}

pub(crate) fn retry() -> RetryPolicyLayer {
    RetryPolicyLayer::default().backoff(Duration::ZERO, Duration::ZERO).unwrap()
}

pub(crate) fn connect(policy: ClientBuilder, address: SocketAddr) -> InventoryClient<Channel> {
    InventoryClient::new(Channel::new(policy, surefoot_hosts::channel(address)).unwrap())
}

pub(crate) fn serve(
    policy: ClientBuilder,
    faults: impl IntoIterator<Item = Fault>,
) -> (InventoryClient<Channel>, Warehouse) {
    let warehouse = Warehouse::with_faults(faults);
    (connect(policy, warehouse.serve().unwrap()), warehouse)
}

pub(crate) fn unavailable() -> Fault {
    Fault::Fail(Status::unavailable("restarting"))
}

pub(crate) fn tea() -> Item {
    Item::new("tea", 1)
}

pub(crate) fn tea_within(timeout: Duration) -> Request<Item> {
    let mut request = Request::new(tea());
    request.set_timeout(timeout);
    request
}

pub(crate) fn header<'a>(call: &'a Call, name: &str) -> Option<&'a str> {
    call.metadata.get(name).map(|value| value.to_str().unwrap())
}

pub(crate) fn timeout_of(call: &Call) -> Duration {
    surefoot::transport::grpc_timeout(call.metadata.as_ref()).unwrap()
}

/// A failed call's outcome, why it stopped and how many attempts it made.
pub(crate) fn summary(status: &Status) -> (Outcome, Reason, usize) {
    let report = surefoot_tonic::report(status).unwrap_or_else(|| panic!("no report in {status:?}"));
    (report.outcome(), report.reason(), report.attempts().len())
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it should have ended by now")
}
