//! The client's half of a scripted dial failure.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::Request;
use tower::{BoxError, Layer, Service};

use super::{Host, Protocol};
use crate::step::{Action, Fault, pause};

/// Wraps a connector in [`Dial`]. See [`Server::dial_layer`](crate::Server::dial_layer).
#[derive(Clone, Debug)]
pub struct DialLayer {
    pub(super) host: Arc<Host>,
}

impl<C> Layer<C> for DialLayer {
    type Service = Dial<C>;

    fn layer(&self, connector: C) -> Dial<C> {
        Dial { connector, host: self.host.clone() }
    }
}

/// A connector that moves a script past the dials that fail.
///
/// A refusal is the kernel's, from a real dial to the closed port. A dial timeout is played here,
/// as a wait that ends in [`io::ErrorKind::TimedOut`].
#[derive(Clone, Debug)]
pub struct Dial<C> {
    connector: C,
    host: Arc<Host>,
}

impl<C, Target> Service<Target> for Dial<C>
where
    C: Service<Target, Response: Send, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Target: Send + 'static,
{
    type Response = C::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<C::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.connector.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, target: Target) -> Self::Future {
        let spare = self.connector.clone();
        let mut ready = std::mem::replace(&mut self.connector, spare);
        let host = self.host.clone();
        Box::pin(async move {
            let dialing = host.dialing.lock().await;
            let step = host.script.stage.lock().upcoming();
            let result = match step.action {
                Action::Fail(Fault::DialTimeout) => Err(io::Error::from(Fault::DialTimeout).into()),
                _ => ready.call(target).await.map_err(Into::into),
            };
            let scripted = match step.action {
                Action::Fail(Fault::DialTimeout) => true,
                Action::Fail(Fault::Refuse) => host.protocol == Protocol::Http1,
                _ => false,
            };
            if scripted && result.is_err() {
                host.script.stage.lock().advance(&Request::new(()).into_parts().0);
                host.prepare_port()?;
                drop(dialing);
                pause(step.delay).await;
            }
            result
        })
    }
}
