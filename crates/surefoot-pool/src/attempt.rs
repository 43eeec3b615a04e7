//! One attempt at one node, and what it shows about that node.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Request, Response};
use http_body::Body as _;
use http_body_util::BodyExt;
use surefoot::transport::Dispatch;
use surefoot::{Body, Ending, Error, Phase};
use tower_service::Service;

use crate::acquire::acquire;
use crate::health::Source;
use crate::pool::Shared;
use crate::roster::Choice;
use crate::{Balance, Verdict};

pub(crate) async fn send(pool: Arc<Shared>, mut request: Request<Body>) -> Result<Response<Body>, Error> {
    let dispatch = Dispatch::of(&request);
    let (choice, service) = acquire(&pool, &dispatch).await?;
    let in_flight = (pool.balance == Balance::LeastLoaded).then(|| choice.member.start_request());
    choice.member.node.aim(request.uri_mut());

    let era = choice.member.vitals.standing.lock().era();
    let mut witness = Witness { pool: &pool, dispatch: &dispatch, choice: Some(choice), era, body_failed: None };
    let mut service = service.map_err(Error::unready).inspect_err(|_| witness.testify(Some(Verdict::Unreachable)))?;
    dispatch.enter(Phase::Unknown)?;
    let future = service.call(request.map(|body| witness.watch(body)));
    drop(service);
    let answer = future.await;
    witness.saw(Ending::of(&answer));

    // A node is busy with a response until its body is done with. `map_err` keeps the size hint.
    let Some(in_flight) = in_flight else { return answer };
    let holding = move |error| {
        let _held = &in_flight;
        error
    };
    Ok(answer?.map(|body| Body::new(body.map_err(holding))))
}

/// Reports to the passive checks, once.
struct Witness<'a> {
    pool: &'a Shared,
    dispatch: &'a Dispatch,
    choice: Option<Choice>,
    era: u64,
    body_failed: Option<Arc<AtomicBool>>,
}

impl Witness<'_> {
    /// Notes if the request's own body fails, which a plain service reports like any other error.
    fn watch(&mut self, body: Body) -> Body {
        if self.pool.passive.is_none() || body.is_end_stream() {
            return body;
        }
        let failed = self.body_failed.insert(Arc::default()).clone();
        Body::new(body.map_err(move |error| {
            failed.store(true, Ordering::Relaxed);
            error
        }))
    }

    fn saw(&mut self, ending: Ending) {
        let is_trial = self.choice.as_ref().is_some_and(|choice| choice.is_trial);
        let body_failed = self.body_failed.as_ref().is_some_and(|failed| failed.load(Ordering::Relaxed));
        let checks = self.pool.passive.as_ref().filter(|_| !body_failed);
        self.testify(checks.and_then(|checks| checks.judge(ending, is_trial)));
    }

    fn testify(&mut self, verdict: Option<Verdict>) {
        if let (Some(choice), Some(checks), Some(verdict)) = (self.choice.take(), &self.pool.passive, verdict) {
            let source = if choice.is_trial { Source::Trial } else { Source::Traffic(checks) };
            self.pool.record(&choice.member, self.era, source, verdict);
        }
    }
}

impl Drop for Witness<'_> {
    /// An attempt timeout above shows only as the future being dropped.
    fn drop(&mut self) {
        if self.choice.is_some()
            && let Some(ending) = self.dispatch.ending()
        {
            self.saw(ending);
        }
    }
}
