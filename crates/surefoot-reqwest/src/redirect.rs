//! Follows redirects above the layers. Each leg is a call of its own, so a retry repeats only the
//! leg that failed, but all legs share one deadline and one report.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use http::header::{AUTHORIZATION, COOKIE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderName, Request, Response};
use parking_lot::Mutex;
use reqwest::Url;
use surefoot::{Body, Deadline, Error, ErrorKind, Outcome, Phase, Report};
use tower::Service;
use tower_http::follow_redirect::FollowRedirect;
use tower_http::follow_redirect::policy::{Action, Attempt, Policy, SameOrigin};

use crate::Client;

/// Makes a request's body again.
pub(crate) type Repeat = Arc<dyn Fn() -> Body + Send + Sync>;

/// The last response, and its URL if that is not the request's.
type Arrival = (Response<Body>, Option<Url>);

pub(crate) fn follow(
    client: Client,
    request: Request<Body>,
    repeat: Option<Repeat>,
) -> BoxFuture<'static, Result<Arrival, Error>> {
    if client.0.max_redirects == 0 {
        return client.0.stack.send(request).map_ok(|response| (response, None)).boxed();
    }
    let deadline = request.extensions().get().copied().unwrap_or_else(|| client.0.stack.deadline());
    let journey = Journey(Arc::new(Inner { client, deadline, repeat, trail: Mutex::default() }));
    // A journey is always ready.
    let legs = FollowRedirect::with_policy(journey.clone(), journey.clone()).call(request);
    legs.map_ok(move |response| (response, journey.0.trail.lock().url.take())).boxed()
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the request was redirected more than {0} times")]
    TooMany(usize),
    #[error("the request was redirected to an invalid URL")]
    Location,
    #[error(
        "a redirect to another origin would carry the credentials in reqwest's `default_headers`; \
         set them with `surefoot_reqwest::Client::default_headers` instead"
    )]
    DefaultCredentials,
}

/// One request and its redirects. It is both the service that sends each leg and the policy that
/// allows the next, because the policy needs the reports, which tower-http does not show it.
#[derive(Clone)]
struct Journey(Arc<Inner>);

struct Inner {
    client: Client,
    deadline: Deadline,
    repeat: Option<Repeat>,
    trail: Mutex<Trail>,
}

#[derive(Default)]
struct Trail {
    redirects: usize,
    url: Option<Url>,
    /// Stays set on a return to the first origin, since a stranger has chosen that URL.
    has_left_origin: bool,
    /// Covers the legs that have ended in a redirect.
    report: Option<Report>,
}

impl Service<Request<Body>> for Journey {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response<Body>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let journey = self.0.clone();
        let (client, has_left_origin) = (&journey.client.0, journey.trail.lock().has_left_origin);
        let leg = if has_left_origin { &client.elsewhere } else { &client.stack }.send(request);
        Box::pin(async move {
            let mut answer = leg.await;
            let mut trail = journey.trail.lock();
            if let Some(earlier) = &trail.report {
                answer = answer.map_err(|error| error.preceded_by(earlier)).map(|mut response| {
                    let report = Report::of(&response).preceded_by(earlier);
                    response.extensions_mut().insert(report);
                    response
                });
            }
            trail.report = answer.as_ref().ok().filter(|response| response.status().is_redirection()).map(Report::of);
            answer
        })
    }
}

impl Policy<Body, Error> for Journey {
    fn redirect(&mut self, attempt: &Attempt<'_>) -> Result<Action, Error> {
        let (client, mut trail) = (&self.0.client.0, self.0.trail.lock());
        let report = trail.report.clone().expect("a redirect leaves its report");
        // The next leg would carry a new key, which cannot vouch for an attempt whose reply was lost.
        if !attempt.method().is_safe() && report.attempts().iter().any(|tried| tried.outcome == Outcome::Uncertain) {
            return Ok(Action::Stop);
        }
        let refuse = |why| Error::new(ErrorKind::InvalidRequest, Phase::Queue, why).preceded_by(&report);
        trail.redirects += 1;
        if trail.redirects > client.max_redirects {
            return Err(refuse(Refusal::TooMany(client.max_redirects)));
        }
        trail.has_left_origin |= Policy::<Body, Error>::redirect(&mut SameOrigin::new(), attempt)?.is_stop();
        if trail.has_left_origin && client.transport.configured.default_credentials {
            return Err(refuse(Refusal::DefaultCredentials));
        }
        trail.url = Some(attempt.location().to_string().parse().map_err(|_| refuse(Refusal::Location))?);
        Ok(Action::Follow)
    }

    fn on_request(&mut self, request: &mut Request<Body>) {
        let trail = self.0.trail.lock();
        if trail.has_left_origin {
            request.extensions_mut().clear();
            let headers = request.headers_mut();
            let sensitive = headers.iter().filter(|(_, value)| value.is_sensitive()).map(|(name, _)| name.clone());
            let private: Vec<HeaderName> =
                sensitive.chain([AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, HOST]).collect();
            for name in private {
                headers.remove(name);
            }
        }
        if trail.redirects > 0 {
            request.extensions_mut().insert(self.0.deadline);
        }
    }

    fn clone_body(&self, _: &Body) -> Option<Body> {
        self.0.repeat.as_ref().map(|repeat| repeat())
    }
}
