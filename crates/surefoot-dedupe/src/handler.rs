//! Calls the handler, and says what each way of ending means for its key.

use std::{future::poll_fn, panic::AssertUnwindSafe};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use tower_service::Service;

use crate::{Body, BoxError, outcome, problem::Problem, store::Change};

/// A response extension by which a handler says that it did nothing.
///
/// The response is not stored and the key is free again. Use it for a passing refusal, such as a
/// rate limit, that a repeat should not be served for as long as the key is retained.
#[derive(Clone, Copy, Debug)]
pub struct ReleaseKey;

pub(crate) type Reply<B, E> = Result<Response<Body<B>>, E>;

/// What the caller gets, and what is still to be done to the record.
pub(crate) struct Ending<B, E> {
    pub(crate) reply: Reply<B, E>,
    pub(crate) change: Option<Change>,
}

impl<B, E> Ending<B, E> {
    pub(crate) fn new(response: Response<Body<B>>, change: Option<Change>) -> Self {
        let reply = Ok(response);
        Self { reply, change }
    }

    fn failed(error: E, change: Change) -> Self {
        Self { reply: Err(error), change: Some(change) }
    }
}

pub(crate) async fn call<S, In, Out>(
    mut inner: S,
    request: Request<In>,
    limit: usize,
    on_panic: Problem,
) -> Ending<Out, S::Error>
where
    S: Service<Request<In>, Response = Response<Out>>,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let run = async move {
        if let Err(error) = poll_fn(|cx| inner.poll_ready(cx)).await {
            return Ending::failed(error, Change::Release);
        }
        let mut response = match inner.call(request).await {
            Ok(response) => response.map(Body::streaming),
            Err(error) => return Ending::failed(error, Change::Abandon),
        };
        let change = match response.extensions().get() {
            Some(ReleaseKey) => Change::Release,
            None => Change::Complete(outcome::capture(&mut response, limit).await),
        };
        Ending::new(response, Some(change))
    };
    let ending = AssertUnwindSafe(run).catch_unwind().await;
    ending.unwrap_or_else(|_| {
        tracing::error!("the handler of a keyed request panicked");
        Ending::new(on_panic.into_response(), Some(Change::Abandon))
    })
}
