//! The peers, each with the same limits as ours, three attempts and no backoff, and with a budget
//! where it has one.

use std::convert::Infallible;
use std::time::Duration;

use breadth_bench::Case;
use surefoot_bench::{ATTEMPT_TIMEOUT, DEADLINE, Subject, Upstream, tower_stack};
use tower::Layer;

use crate::{Req, Res, copies};

fn has_failed(response: &Res) -> bool {
    response.status().is_server_error()
}

/// What both libraries ask of the service below them.
pub(crate) trait Inner<E = Infallible>:
    tower::Service<Req, Response = Res, Error = E, Future: Send + 'static> + Clone + Send + Sync + 'static
{
}

impl<S, E> Inner<E> for S where
    S: tower::Service<Req, Response = Res, Error = E, Future: Send + 'static> + Clone + Send + Sync + 'static
{
}

pub(crate) mod resilience {
    use tower_resilience::fallback::FallbackLayer;
    use tower_resilience::hedge::HedgeLayer;
    use tower_resilience::retry::{RetryBudgetBuilder, RetryLayer};
    use tower_resilience::timelimiter::{TimeLimiterError, TimeLimiterLayer};

    use super::*;
    use crate::Timed;

    type Body = http_body_util::Full<bytes::Bytes>;

    pub(crate) fn timeout<E: Send + 'static>(limit: Duration, inner: impl Inner<E>) -> impl Inner<TimeLimiterError<E>> {
        TimeLimiterLayer::builder().timeout_duration(limit).build().layer(inner)
    }

    pub(crate) fn retry<E: Send + 'static>(inner: impl Inner<E>) -> impl Inner<E> {
        let budget = RetryBudgetBuilder::new().token_bucket().max_tokens(1_000).initial_tokens(1_000).build();
        let retry = RetryLayer::builder().max_attempts(3).fixed_backoff(Duration::ZERO).retry_on_response(has_failed);
        retry.budget(budget.expect("the budget is valid")).build().layer(inner)
    }

    pub(crate) fn stack(inner: impl Inner) -> impl Timed<Req, Body> {
        timeout(DEADLINE, retry(timeout(ATTEMPT_TIMEOUT, inner)))
    }

    pub(crate) fn fallback() -> impl Timed<Req, Body> {
        FallbackLayer::<Req, Res, Infallible>::tower_service(Upstream).handle_response(has_failed).layer(Upstream)
    }

    pub(crate) fn hedge(delay: Duration) -> impl Timed<Req, Body> {
        HedgeLayer::builder().delay(delay).max_hedged_attempts(2).build().layer(Upstream)
    }
}

pub(crate) mod belt {
    use seatbelt::hedging::Hedging;
    use seatbelt::retry::Retry;
    use seatbelt::timeout::Timeout;
    use seatbelt::{RecoveryInfo, ResilienceContext};
    use tick::Clock;
    use tower::{BoxError, ServiceExt};

    use super::*;

    type Answer = Result<Res, BoxError>;

    fn recovery(answer: &Answer) -> RecoveryInfo {
        if answer.as_ref().map_or(true, has_failed) { RecoveryInfo::retry() } else { RecoveryInfo::never() }
    }

    pub(crate) type Context = ResilienceContext<Req, Answer>;

    pub(crate) fn context() -> Context {
        ResilienceContext::new(Clock::new_tokio())
    }

    /// Its timeout's error must be of the service's own type.
    pub(crate) fn fallible(inner: impl Inner) -> impl Inner<BoxError> {
        inner.map_err(BoxError::from)
    }

    pub(crate) fn timeout<S>(context: &Context, limit: Duration, inner: S) -> Timeout<Req, Answer, S> {
        Timeout::layer("timeout", context).timeout(limit).timeout_error(|_| "timed out".into()).layer(inner)
    }

    pub(crate) fn retry<S>(context: &Context, inner: S) -> Retry<Req, Answer, S> {
        let retry = Retry::layer("retry", context).clone_input().recovery_with(|answer, _| recovery(answer));
        retry.max_retry_attempts(2).base_delay(Duration::ZERO).layer(inner)
    }

    pub(crate) fn stack(inner: impl Inner) -> impl Inner<BoxError> {
        let context = &context();
        timeout(context, DEADLINE, retry(context, timeout(context, ATTEMPT_TIMEOUT, fallible(inner))))
    }

    pub(crate) fn hedge(delay: Duration) -> impl Inner<BoxError> {
        let hedge = Hedging::layer("hedge", &context()).clone_input().recovery_with(|answer, _| recovery(answer));
        hedge.hedging_delay(delay).max_hedged_attempts(1).layer(fallible(Upstream))
    }
}

/// The bare service, `ours`, and each peer's timeout, retry and timeout, all given `request`.
pub(crate) fn beside_stacks(ours: Subject, request: &Req) -> Case {
    vec![
        ("bare", copies(Upstream, request)),
        ("surefoot", ours),
        ("tower", copies(tower_stack(Upstream), request)),
        ("tower-resilience", copies(resilience::stack(Upstream), request)),
        ("seatbelt", copies(belt::stack(Upstream), request)),
    ]
}
