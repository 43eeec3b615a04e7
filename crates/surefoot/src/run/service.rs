use std::any::TypeId;
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use parking_lot::Mutex;
use tower_layer::Layer;
use tower_service::Service;

use super::{Level, ResponseFuture, Rule, Run, Target, TargetKind, adjacency};
use crate::cast::cast;
use crate::http_service::{BoxedService, boxed};
use crate::{Body, Error, HttpBody, HttpService};

thread_local! {
    /// Tells the services above that the request was held back, and did not use their readiness.
    static WAS_HELD: Cell<bool> = const { Cell::new(false) };
}

/// The service of a layer that sets rules and never sends a request twice. Requests keep their body type.
#[derive(Clone)]
pub struct Limit<S> {
    /// Only the service at the bottom of a run has it. Those above pass requests straight down.
    run: Option<Arc<Run>>,
    inner: S,
}

/// The service of a layer that may send a request again. Requests reach the inner service with a [`Body`].
#[derive(Clone)]
pub struct Resend<S>(Limit<S>);

impl<S: 'static> Limit<S> {
    pub(crate) fn new(rule: impl Rule, inner: S) -> Self {
        adjacency::announce::<Self>(|service| service.downcast_mut().and_then(Self::run));
        Self::over(inner, rule, None)
    }

    fn over(mut inner: S, rule: impl Rule, target: Option<Target>) -> Self {
        let level = Level { rule: Box::new(rule), target };
        let Some(run) = adjacency::run_of(&mut inner) else { return Self { run: Some(Run::new(level, None)), inner } };
        *run = Run::new(level, Some(run));
        Self { run: None, inner }
    }

    fn run(&mut self) -> Option<&mut Arc<Run>> {
        self.run.as_mut().or_else(|| adjacency::run_of(&mut self.inner))
    }
}

impl<S: 'static> Resend<S> {
    /// Later attempts go to `inner` as well.
    pub(crate) fn to_inner(rule: impl Rule, mut inner: S) -> Self
    where
        S: HttpService + Clone + Send,
    {
        let kind = adjacency::run_of(&mut inner).map_or(TargetKind::ForeignInner, |_| TargetKind::RestOfRun);
        // Cloned before this layer joins the run, so the clone has only the rest of it.
        let target = Target { service: Mutex::new(boxed(inner.clone())), kind };
        Self::over(inner, rule, target)
    }

    pub(crate) fn to_fallback(rule: impl Rule, inner: S, fallback: BoxedService) -> Self {
        Self::over(inner, rule, Target { service: Mutex::new(fallback), kind: TargetKind::Fallback })
    }

    fn over(inner: S, rule: impl Rule, target: Target) -> Self {
        adjacency::announce::<Self>(|service| service.downcast_mut().and_then(|resend: &mut Self| resend.0.run()));
        Self(Limit::over(inner, rule, Some(target)))
    }

    /// The run, for a caller that passes requests on by itself.
    pub(crate) fn into_run(mut self) -> Arc<Run> {
        self.0.run().expect("a layer is in a run").clone()
    }

    /// Puts a layer on top without changing the service's type. `Client` builds its stack this way.
    pub(crate) fn absorb(self, layer: impl Layer<Self, Service: Layered<Self>>) -> Self {
        layer.layer(self).into_inner()
    }
}

/// Either of the two services.
pub(crate) trait Layered<S> {
    fn into_inner(self) -> S;
}

impl<S> Layered<S> for Limit<S> {
    fn into_inner(self) -> S {
        self.inner
    }
}

impl<S> Layered<S> for Resend<S> {
    fn into_inner(self) -> S {
        self.0.inner
    }
}

impl<S> Limit<S> {
    #[inline(never)]
    fn apply<B: 'static>(&mut self, request: Request<B>) -> ResponseFuture
    where
        S: HttpService<B>,
    {
        let run = self.run.clone().expect("only the bottom of a run applies it");
        let resends = run.resends;
        run.start(request, |request| self.inner.call(request), || WAS_HELD.set(resends))
    }
}

impl<S: HttpService<B>, B: 'static> Service<Request<B>> for Limit<S> {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResponseFuture;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::unready)
    }

    #[inline(always)]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The second test is implied, but the compiler can make it.
        match &self.run {
            None if TypeId::of::<S::Future>() == TypeId::of::<ResponseFuture>() => {
                cast(self.inner.call(request)).unwrap_or_else(|_| unreachable!("the type was checked"))
            }
            _ => self.apply(request),
        }
    }
}

impl<S: HttpService + Clone, B: HttpBody> Service<Request<B>> for Resend<S> {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResponseFuture;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let future = self.0.call(request.map(Body::new));
        if WAS_HELD.replace(false) {
            // Dropping the readied instance gives back any permit that it holds.
            self.0.inner = self.0.inner.clone();
        }
        future
    }
}

impl<S: fmt::Debug> fmt::Debug for Limit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(run) = &self.run else { return self.inner.fmt(f) };
        let mut layered = f.debug_tuple("Layered");
        run.levels.iter().for_each(|level| _ = layered.field(&level.rule));
        layered.field(&self.inner).finish()
    }
}

impl<S: fmt::Debug> fmt::Debug for Resend<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
