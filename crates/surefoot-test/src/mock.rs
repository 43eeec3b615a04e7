//! A script as a Tower service, in the place of a transport.

use std::{
    io,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use surefoot::{Body, Error, ErrorKind, HttpBody, Phase, transport::Dispatch};
use tower::Service;

use crate::{Script, step::Fault, turn::Turn};

impl<B: HttpBody> Service<Request<B>> for Script {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response<Body>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        Box::pin(play(self.clone(), Dispatch::take(&mut request), request.map(Body::new)))
    }
}

async fn play(script: Script, dispatch: Dispatch, mut request: Request<Body>) -> Result<Response<Body>, Error> {
    dispatch.enter(Phase::Connect)?;
    script.signals.write(&dispatch, &mut request);
    let (head, mut body) = request.into_parts();
    let turn = Turn::begin(&script.stage, &head);

    let mut phase = Phase::Connect;
    if !turn.step.turns_away() {
        phase = Phase::Send;
        dispatch.enter(phase)?;
        let read = turn.read(&mut body).await;
        read.map_err(|error| dispatch.fail(ErrorKind::RequestBody, phase, error))?;
        if http_body::Body::is_end_stream(&body) || turn.step.read_limit.is_none() {
            phase = Phase::Read;
            dispatch.enter(phase)?;
        }
    }

    let response = turn.act().await.map_err(|fault| {
        let timed_out = fault == Fault::DialTimeout;
        let kind = if timed_out { ErrorKind::Timeout } else { ErrorKind::Network };
        dispatch.fail(kind, phase, io::Error::from(fault))
    })?;
    script.signals.read(&dispatch, response.headers());
    Ok(response)
}
