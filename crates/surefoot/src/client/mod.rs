//! The layers in their standard order, behind one type.

mod builder;
#[cfg(feature = "serde")]
mod settings;
mod when_ready;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use tower_service::Service;

pub use self::builder::ClientBuilder;
#[cfg(feature = "serde")]
pub use self::settings::Settings;
use crate::call::Ticket;
use crate::run::ResponseFuture;
use crate::{Body, Deadline, DeadlineLayer, Error, HttpBody};

/// A transport under the layers, as one type that is easy to name, clone and share.
///
/// It is also a Tower service that is always ready: the wait for the transport's readiness counts
/// against each call's deadline. It always has a deadline of its own, 30 s unless set, because an
/// inherited one is lost across `spawn`.
///
/// ```
/// # use std::time::Duration;
/// # use surefoot::{Body, Client};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let transport = axum::Router::new().fallback(async || "[]");
/// let catalogue = Client::builder().deadline(Duration::from_secs(2)).attempts(3).build(transport)?;
///
/// let request = http::Request::get("http://catalogue.internal/items").body(Body::empty())?;
/// let items = catalogue.send(request).await?.into_body().bytes(1 << 20).await?;
/// # assert_eq!(items, "[]");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    send: Arc<dyn Fn(Request<Body>) -> ResponseFuture + Send + Sync>,
    deadline: DeadlineLayer,
}

impl Client {
    /// Starts from the defaults: a 30 s deadline, one retry, and Retry-After honoured.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The deadline of a call that starts now. Put it on several requests to bound them together.
    #[must_use]
    pub fn deadline(&self) -> Deadline {
        self.deadline.starting_now()
    }

    /// Makes a call, which starts when it is first polled.
    ///
    /// It is always a call of its own, also when a handler forwards the request that it serves. Used
    /// as a `Service` under other Surefoot layers, a client is instead a part of their call.
    pub fn send<B: HttpBody>(
        &self,
        request: Request<B>,
    ) -> impl Future<Output = Result<Response<Body>, Error>> + Send + use<B> {
        let (send, mut request) = (self.send.clone(), request.map(Body::new));
        request.extensions_mut().remove::<Ticket>();
        async move { send(request).await }
    }
}

impl<B: HttpBody> Service<Request<B>> for Client {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> ResponseFuture {
        (self.send)(request.map(Body::new))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
