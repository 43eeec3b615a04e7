use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::header::{CONNECTION, CONTENT_LENGTH, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use tower_layer::Layer;
use tower_service::Service;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// For a proxy: drops the headers that concern one connection, from requests and from responses.
///
/// Those are the standard ones (RFC 9110, section 7.6.1), the proxy authentication headers, and any
/// that `Connection` names. `TE: trailers` stays, because gRPC needs it. Put this layer outside any
/// that adds a header, or a client could have that header dropped by naming it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct HopByHopLayer;

impl HopByHopLayer {
    /// The layer has no settings.
    #[must_use]
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for HopByHopLayer {
    type Service = HopByHop<S>;

    fn layer(&self, inner: S) -> HopByHop<S> {
        HopByHop(inner)
    }
}

/// The service of [`HopByHopLayer`].
#[derive(Clone, Debug)]
pub struct HopByHop<S>(S);

impl<S: Service<Request<B>, Response = Response<R>>, B, R> Service<Request<B>> for HopByHop<S> {
    type Response = Response<R>;
    type Error = S::Error;
    type Future = HopByHopFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let headers = request.headers_mut();
        let takes_trailers = tokens(headers, &TE).any(|token| token.eq_ignore_ascii_case(b"trailers"));
        strip(headers);
        if takes_trailers {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        HopByHopFuture { version: request.version(), future: self.0.call(request) }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`HopByHop`].
    #[must_use = "futures do nothing unless polled"]
    pub struct HopByHopFuture<F> {
        #[pin]
        future: F,
        version: http::Version,
    }
}

impl<F: Future<Output = Result<Response<R>, E>>, R, E> Future for HopByHopFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.future.poll(cx).map_ok(|mut response| {
            // An upstream's HTTP/1.0 would cost our client its chunking, and with it the sign of a cut body.
            *response.version_mut() = *this.version;
            strip(response.headers_mut());
            response
        })
    }
}

impl<F> fmt::Debug for HopByHopFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HopByHopFuture").finish_non_exhaustive()
    }
}

fn strip(headers: &mut HeaderMap) {
    // Chunking overrode this length, which must not frame the next hop's message (RFC 9112, 6.3).
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let named: Vec<_> = tokens(headers, &CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok()).collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}
