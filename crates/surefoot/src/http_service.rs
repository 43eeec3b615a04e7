use http::{Request, Response};
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceExt};
use tower_service::Service;

use crate::{Body, Error};

/// Any HTTP body that the layers can carry. Implemented for every type that fits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP body that Surefoot can carry",
    note = "use `surefoot::Body`, `String`, or any `http_body::Body + Send + 'static` whose error converts to `BoxError`",
    note = "for no body use `surefoot::Body::empty()`; for bytes use `surefoot::Body::from(bytes)`"
)]
pub trait HttpBody: http_body::Body<Error: Into<BoxError>> + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<B: http_body::Body<Error: Into<BoxError>> + Send + 'static> HttpBody for B {}

/// Any Tower service that the layers can wrap. Implemented for every type that fits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP service that Surefoot can wrap",
    note = "it must be a `Service<http::Request<{B}>>` that answers with an `http::Response`, with an error that converts to `BoxError`",
    note = "if it accepts only another body type, convert with `.map_request(|request| request.map(TheirBody::new))`"
)]
pub trait HttpService<B = Body>:
    Service<
        Request<B>,
        Response = Response<<Self as HttpService<B>>::ResponseBody>,
        Error: Into<BoxError> + 'static,
        Future: Send + 'static,
    >
{
    /// The body of its responses.
    type ResponseBody: HttpBody;
}

#[diagnostic::do_not_recommend]
impl<S, B, R> HttpService<B> for S
where
    S: Service<Request<B>, Response = Response<R>, Error: Into<BoxError> + 'static, Future: Send + 'static>,
    R: HttpBody,
{
    type ResponseBody = R;
}

/// What every layer's future resolves to.
pub(crate) type Answer = Result<Response<Body>, Error>;

pub(crate) type BoxedService = BoxCloneService<Request<Body>, Response<Body>, Error>;

pub(crate) fn boxed(service: impl HttpService + Clone + Send + 'static) -> BoxedService {
    BoxCloneService::new(service.map_response(|response| response.map(Body::new)).map_err(Error::adopt))
}
