//! One attempt, from its request to the head of its response.

use std::{
    fmt,
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::client::conn::TrySendError;
use surefoot::{Body, Error, ErrorKind, Phase, transport::Dispatch};
use sync_wrapper::SyncWrapper;

use crate::{
    classify::{classify_connection, classify_dial},
    connection::SendError,
    download::download,
    origin::Origin,
    pool::Lease,
    prepare::prepare,
    service::Shared,
    timeouts::Expired,
    upload::{Progress, Upload},
    watchdog::Watchdog,
};

/// The response to one attempt. Nothing is sent until it is polled.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture(SyncWrapper<BoxFuture<'static, Result<Response<Body>, Error>>>);

impl ResponseFuture {
    pub(crate) fn new(transport: Arc<Shared>, dispatch: Dispatch, mut request: Request<Body>) -> Self {
        if let Err(invalid) = prepare(&mut request) {
            let error = dispatch.fail(ErrorKind::InvalidRequest, Phase::Queue, invalid);
            return Self(SyncWrapper::new(Box::pin(async { Err(error) })));
        }
        transport.signals.write(&dispatch, &mut request);
        let request = request.map(|body| Upload::new(body, transport.timeouts.bounds_gaps()));
        Self(SyncWrapper::new(Box::pin(exchange(transport, dispatch, request))))
    }
}

#[expect(clippy::manual_async_fn, reason = "an `async fn` would hold the request twice")]
fn exchange(
    transport: Arc<Shared>,
    dispatch: Dispatch,
    mut request: Request<Upload>,
) -> impl Future<Output = Result<Response<Body>, Error>> {
    async move {
        let upload = request.body().progress();
        let mut phase = upload.phase();
        // Before the checkout, so that an attempt that may not be sent does not dial either.
        dispatch.enter(phase)?;
        let mut lease = match transport.pool.host(Origin::of(request.uri())).checkout() {
            Ok(lease) => lease,
            Err(host) => {
                dispatch.enter(Phase::Connect)?;
                let lease = Box::pin(host.connect()).await.map_err(|error| {
                    let (kind, phase) = classify_dial(&error);
                    dispatch.fail(kind, phase, error)
                })?;
                dispatch.enter(phase)?;
                // The dial has used some of the time left.
                transport.signals.write(&dispatch, &mut request);
                lease
            }
        };

        let mut watchdog = Watchdog::new(transport.timeouts.send, transport.timeouts.read);
        let (connection, host) = lease.parts();
        let mut head = pin!(connection.send(request, host));
        let mut head = poll_fn(|cx| {
            if let Poll::Ready(head) = head.as_mut().poll(cx) {
                return Poll::Ready(head.map_err(|error| fail(&dispatch, &upload, &mut lease, error)));
            }
            if phase != upload.phase() {
                phase = upload.phase();
                dispatch.enter(phase)?;
            }
            let expired = ready!(watchdog.poll(&upload, cx));
            let phase = if matches!(expired, Expired::Send(_)) { Phase::Send } else { Phase::Read };
            Poll::Ready(Err(dispatch.fail(ErrorKind::Timeout, phase, expired)))
        })
        .await?;

        lease.parts().0.info().connected.get_extras(head.extensions_mut());
        lease.release_when_done();
        transport.signals.read(&dispatch, head.headers());
        Ok(head.map(|body| download(body, dispatch, upload, watchdog.into_body_watchdog())))
    }
}

fn fail(dispatch: &Dispatch, upload: &Progress, lease: &mut Lease, error: TrySendError<Request<Upload>>) -> Error {
    if let Some(cause) = upload.take_error() {
        return dispatch.fail(ErrorKind::RequestBody, Phase::Send, cause);
    }
    let (kind, phase) = match error.message() {
        // hyper hands a request back only if it has not started on it.
        Some(_) => (ErrorKind::Network, Phase::Connect),
        None => classify_connection(error.error(), upload),
    };
    dispatch.fail(kind, phase, SendError { source: error.into_error(), info: lease.parts().0.info().clone() })
}

impl Future for ResponseFuture {
    type Output = Result<Response<Body>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.get_mut().as_mut().poll(cx)
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
