use std::any::{Any, TypeId};
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use parking_lot::Mutex;
use tower_layer::Layer;
use tower_service::Service;

use super::future::InFlight;
use super::passage::Passage;
use super::{Level, ResponseFuture, Rule, Run, Target, TargetKind, adjacency};
use crate::cast::cast;
use crate::http_service::{BoxedService, boxed};
use crate::{Body, Error, HttpBody, HttpService};

thread_local! {
    /// The whole run, on its way from the top service's `call` to the bottom one's. Nothing but
    /// these services runs in between.
    static PASSING: Cell<Option<Arc<Run>>> = const { Cell::new(None) };
    /// Tells the services above that the request was held back, and did not use their readiness.
    static WAS_HELD: Cell<bool> = const { Cell::new(false) };
}

/// The service of a layer that sets rules and never sends a request twice. Requests keep their body type.
#[derive(Clone)]
pub struct Limit<S> {
    run: Arc<Run>,
    inner: S,
    is_bottom: bool,
}

/// The service of a layer that may send a request again. Requests reach the inner service with a [`Body`].
#[derive(Clone)]
pub struct Resend<S>(Limit<S>);

impl<S: 'static> Limit<S> {
    pub(crate) fn new(rule: impl Rule, inner: S) -> Self {
        let limit = Self::over(inner, rule, |_, _| None);
        adjacency::announce::<Self>(|service| service.downcast_ref().map(|limit: &Self| limit.run.clone()));
        limit
    }

    fn over(inner: S, rule: impl Rule, target: impl FnOnce(&S, bool) -> Option<Target>) -> Self {
        let below = adjacency::run_of(&inner);
        let level = Level { rule: Box::new(rule), target: target(&inner, below.is_none()) };
        Self { run: Run::new(level, below.as_deref()), inner, is_bottom: below.is_none() }
    }
}

impl<S: 'static> Resend<S> {
    /// Later attempts go to `inner` as well.
    pub(crate) fn to_inner(rule: impl Rule, inner: S) -> Self
    where
        S: HttpService + Clone + Send,
    {
        Self::announced(Limit::over(inner, rule, |inner, is_bottom| {
            let kind = if is_bottom { TargetKind::ForeignInner } else { TargetKind::RestOfRun };
            Some(Target { service: Mutex::new(boxed(inner.clone())), kind })
        }))
    }

    pub(crate) fn to_fallback(rule: impl Rule, inner: S, fallback: BoxedService) -> Self {
        let target = Target { service: Mutex::new(fallback), kind: TargetKind::Fallback };
        Self::announced(Limit::over(inner, rule, |_, _| Some(target)))
    }

    fn announced(limit: Limit<S>) -> Self {
        adjacency::announce::<Self>(|service| service.downcast_ref().map(|resend: &Self| resend.0.run.clone()));
        Self(limit)
    }

    /// Puts a layer on top without changing the service's type. `Client` builds its stack this way.
    pub(crate) fn absorb(self, layer: impl Layer<Self, Service: Layered<Self>>) -> Self {
        let Limit { run, inner: Self(below), .. } = layer.layer(self).into_limit();
        Self(Limit { run, ..below })
    }
}

/// Either of the two services.
pub(crate) trait Layered<S> {
    fn into_limit(self) -> Limit<S>;
}

impl<S> Layered<S> for Limit<S> {
    fn into_limit(self) -> Self {
        self
    }
}

impl<S> Layered<S> for Resend<S> {
    fn into_limit(self) -> Limit<S> {
        self.0
    }
}

type Pass<S, B> = fn(&mut Limit<S>, Arc<Run>, Request<B>) -> ResponseFuture;

impl<S> Limit<S> {
    #[inline(always)]
    fn whole_run(&self) -> Arc<Run> {
        PASSING.take().unwrap_or_else(|| self.run.clone())
    }

    #[inline(always)]
    fn pass<B: 'static>(&mut self, run: Arc<Run>, request: Request<B>) -> ResponseFuture
    where
        S: HttpService<B>,
    {
        // Only a future of ours can be passed up as it is.
        if self.is_bottom || TypeId::of::<S::Future>() != TypeId::of::<ResponseFuture>() {
            return self.apply(run, request);
        }
        PASSING.set(Some(run));
        cast(self.inner.call(request)).unwrap_or_else(|_| unreachable!("the type was checked"))
    }

    #[inline(never)]
    fn apply<B: 'static>(&mut self, run: Arc<Run>, request: Request<B>) -> ResponseFuture
    where
        S: HttpService<B>,
    {
        let (mut head, mut body) = request.into_parts();
        // Allocated first and filled in place: its parts are large enough for copying them to show.
        let space = Box::new_uninit();
        let mut in_flight = Box::into_pin(Box::write(space, InFlight { passage: Passage::new(run), first: None }));
        let (passage, mut first) = in_flight.as_mut().parts();
        // Any layer above that re-sends has made it a `Body`.
        passage.enter(&mut head, (&mut body as &mut dyn Any).downcast_mut());
        match passage.inside() {
            None => WAS_HELD.set(passage.run.resends),
            Some(_inside) if passage.run.hedges => passage.race(self.inner.call(Request::from_parts(head, body))),
            Some(_inside) => first.set(Some(self.inner.call(Request::from_parts(head, body)))),
        }
        ResponseFuture(in_flight)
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
        self.pass(self.whole_run(), request)
    }
}

impl<S: HttpService + Clone + 'static, B: HttpBody> Service<Request<B>> for Resend<S> {
    type Response = Response<Body>;
    type Error = Error;
    type Future = ResponseFuture;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        // Taken first, since wrapping a body runs its code.
        let run = self.0.whole_run();
        // A request that has its `Body` already is not taken apart, which would copy it.
        let pass: Pass<S, Body> = Limit::pass;
        let future = match cast::<Pass<S, B>, _>(pass) {
            Ok(pass) => pass(&mut self.0, run, request),
            Err(pass) => pass(&mut self.0, run, request.map(Body::new)),
        };
        if WAS_HELD.replace(false) {
            // Dropping the readied instance gives back any permit that it holds.
            self.0.inner = self.0.inner.clone();
        }
        future
    }
}

impl<S: fmt::Debug> fmt::Debug for Limit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Layered").field(&self.run.levels[0].rule).field(&self.inner).finish()
    }
}

impl<S: fmt::Debug> fmt::Debug for Resend<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
