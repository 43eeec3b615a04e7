use breadth_bench::{Case, Protocol, serve};
use bytes::Bytes;
use surefoot_bench::{ATTEMPT_TIMEOUT, Subject};
use tonic::client::GrpcService;
use tonic::transport::Endpoint;
use tonic::{Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tower::{BoxError, service_fn};

use crate::policy;

/// No peer retries a tonic call, whose body cannot be cloned. tonic's own timeout is the nearest.
pub(crate) fn case() -> Case {
    let address = serve(Protocol::Http2, tonic_health::server::health_reporter().1);
    let channel = || Endpoint::from_shared(format!("http://{address}")).expect("the URI is valid").connect_lazy();
    let ours = surefoot_tonic::Channel::new(policy(), channel()).expect("the policy is valid");
    vec![
        ("bare", subject(channel(), |_| {})),
        ("Surefoot", subject(ours, |_| {})),
        ("`set_timeout` alone", subject(channel(), |request| request.set_timeout(ATTEMPT_TIMEOUT))),
    ]
}

fn subject<C>(channel: C, prepare: fn(&mut Request<HealthCheckRequest>)) -> Subject
where
    C: GrpcService<tonic::body::Body, Future: Send> + Clone + Send + 'static,
    C::ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    let client = HealthClient::new(channel);
    let call = move |()| {
        let (mut client, mut request) = (client.clone(), Request::new(HealthCheckRequest::default()));
        prepare(&mut request);
        async move {
            assert_eq!(client.check(request).await?.get_ref().status(), ServingStatus::Serving);
            Ok::<_, Status>(())
        }
    };
    Subject::new(service_fn(call), || || ())
}
