//! What each feature adds to a call in memory, beside the peers that do the same job.
//!
//! Unless a case says otherwise, the request is a GET with 8 headers and its first attempt succeeds.

mod features;
mod inputs;
mod layers;
mod peers;
mod table;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use surefoot_bench::{Subject, request};
use tower::{Service, ServiceExt};

use self::table::Table;

type Req = Request<Full<Bytes>>;
type Res = Response<Full<Bytes>>;

/// A service that can be timed with requests of type `R`, and answers with bodies of type `B`.
trait Timed<R, B>: Service<R, Response = Response<B>, Future: Send> + Clone + Send + 'static {}

impl<S: Service<R, Response = Response<B>, Future: Send> + Clone + Send + 'static, R, B> Timed<R, B> for S {}

/// Times `service`, and fails unless every response has this status.
fn answering<R: Send, B, M: FnMut() -> R + Send + 'static>(
    status: StatusCode,
    service: impl Timed<R, B>,
    make_requests: impl Fn() -> M + 'static,
) -> Subject {
    Subject::new(service.map_response(move |response| assert_eq!(response.status(), status)), make_requests)
}

/// Times `service` with copies of `request`, which it must answer with 200.
fn copies<B>(service: impl Timed<Req, B>, request: &Req) -> Subject {
    let request = request.clone();
    answering(StatusCode::OK, service, move || repeat(request.clone()))
}

fn repeat(request: Req) -> impl FnMut() -> Req {
    move || request.clone()
}

fn get() -> Req {
    request(8, 0)()
}

fn post() -> Req {
    request(8, 1024)()
}

fn main() {
    let table = Table::start();
    layers::alone(&table);
    inputs::five_layers_on_each(&table);
    features::each(&table);
}
