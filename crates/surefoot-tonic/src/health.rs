//! Active checks with gRPC's health protocol.

use std::error::Error as _;

use surefoot::{Error, ErrorKind};
use surefoot_pool::{Node, Probe, Verdict};
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::Channel;

/// A pool's probe that calls `grpc.health.v1.Health/Check` for `service`, or with `""` for the
/// server as a whole.
///
/// `SERVING` is healthy. So is a server that does not implement the protocol, as in gRPC's own
/// client-side checks. Any other answer is unhealthy, including one that does not know the service.
///
/// ```
/// use surefoot_pool::{ActiveChecks, Pool};
///
/// let pool = Pool::builder().active(ActiveChecks::new(surefoot_tonic::health_probe("shop.Inventory")));
/// ```
pub fn health_probe(service: impl Into<String>) -> Probe {
    let request = HealthCheckRequest { service: service.into() };
    Probe::custom(move |node: Node| {
        let request = request.clone();
        async move {
            match HealthClient::new(Channel::over(node.service())).check(request).await {
                Ok(response) if response.get_ref().status() == ServingStatus::Serving => Verdict::Healthy,
                Ok(_) => Verdict::Unhealthy,
                Err(status) => judge(&status),
            }
        }
    })
}

fn judge(status: &Status) -> Verdict {
    match status.source().and_then(|source| source.downcast_ref()).map(Error::kind) {
        Some(ErrorKind::Timeout) => Verdict::TimedOut,
        Some(_) => Verdict::Unreachable,
        None if status.code() == Code::Unimplemented => Verdict::Healthy,
        None => Verdict::Unhealthy,
    }
}
