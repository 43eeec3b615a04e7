use axum::Router;
use http::{Request, Response};
use surefoot::{
    Body, Client, DEGRADED, DeadlineLayer, FallbackLayer, OriginLayer, Outcome, Reason, Requests, RetryAfterLayer,
    RetryPolicyLayer, Safety,
};
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

use crate::support::{attempts, get, ms, post, report, text, timed, with};

fn to(backup: &Script) -> FallbackLayer {
    FallbackLayer::new(backup.clone())
}

#[tokio::test(start_paused = true)]
async fn a_read_falls_back_after_errors_timeouts_and_5xx_only() {
    let status = |status| Script::new().status(status);
    for (primary, falls_back) in [
        (Script::new().refuse(), true),
        (Script::new().reset(), true),
        (Script::new().hang(), true),
        (status(500), true),
        (status(503).retry_after(60), true),
        (status(429), false),
        (status(404), false),
        (status(200), false),
    ] {
        let deadline = DeadlineLayer::new(ms(900)).attempt_timeout(ms(100)).unwrap();
        let answer = (deadline, to(&Script::new())).layer(primary).oneshot(get()).await;
        assert_eq!(report(&answer).is_degraded(), falls_back);
        assert_eq!(answer.unwrap().headers().get(DEGRADED).is_some_and(|value| value == "true"), falls_back);
    }
}

#[tokio::test(start_paused = true)]
async fn a_router_a_closure_and_another_origin_all_get_the_same_request() {
    let router = Router::new().route("/charges", axum::routing::post(async |body: String| body));
    let closure = FallbackLayer::from_fn(async |request: Request<Body>| Response::new(request.into_body()));
    for fallback in [FallbackLayer::new(router), closure] {
        let response = fallback.layer(Script::new().refuse()).oneshot(post()).await.unwrap();
        assert_eq!(text(response).await, "amount=5");
    }

    let backup = Script::new();
    let standby = OriginLayer::new("https://standby.test:8443").unwrap().layer(backup.clone());
    FallbackLayer::new(standby).layer(Script::new().refuse()).oneshot(post()).await.unwrap();
    assert_eq!(backup.history()[0].uri, "https://standby.test:8443/charges");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_been_applied_stays_even_if_replay_safe() {
    for request in [post(), with(post(), Safety::ReplaySafe)] {
        let backup = Script::new();
        let stack = (to(&backup), RetryPolicyLayer::default()).layer(Script::new().apply_then_reset().refuse());
        let answer = stack.oneshot(request).await;
        assert_eq!((backup.attempts(), report(&answer).outcome()), (0, Outcome::Uncertain));
    }
}

#[tokio::test(start_paused = true)]
async fn declarations_decide_what_counts_as_a_read() {
    let policy = |safety, requests| RetryPolicyLayer::default().declare(safety, requests);
    for (policy, request, falls_back) in [
        (policy(Safety::Read, Requests::path("/charges")), post(), true),
        (policy(Safety::ReplaySafe, Requests::idempotent()), get(), true),
        (policy(Safety::Write, Requests::path("/items")), get(), false),
    ] {
        let answer = (to(&Script::new()), policy).layer(Script::new().status(500)).oneshot(request).await;
        assert_eq!(report(&answer).is_degraded(), falls_back);
    }
}

#[tokio::test(start_paused = true)]
async fn the_opt_in_reports_the_duplicate_risk_and_keeps_the_doubt() {
    let fallback = to(&Script::new()).accept_duplicate_risk();
    let risky = report(&fallback.layer(Script::new().apply_then_reset()).oneshot(post()).await);
    assert_eq!((risky.is_degraded(), risky.has_duplicate_risk(), risky.outcome()), (true, true, Outcome::Uncertain));

    let safe = report(&fallback.layer(Script::new().refuse()).oneshot(post()).await);
    assert_eq!((safe.is_degraded(), safe.has_duplicate_risk(), safe.outcome()), (true, false, Outcome::Answered));
}

#[tokio::test(start_paused = true)]
async fn the_reserve_cuts_off_a_hung_read_but_not_a_write_that_could_not_fall_back() {
    let layers =
        (DeadlineLayer::new(ms(1_000)), to(&Script::new()).reserve(ms(200)).unwrap(), RetryPolicyLayer::default());
    let (answer, took) = timed(layers.layer(Script::new().hang()).oneshot(get())).await;
    assert_eq!((report(&answer).is_degraded(), took), (true, ms(800)));

    let response = layers.layer(Script::new().ok().after(ms(900))).oneshot(post()).await.unwrap();
    assert!(!response.headers().contains_key(DEGRADED));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_shorter_than_the_reserve_is_shared() {
    let stack = (DeadlineLayer::new(ms(100)), to(&Script::new()).reserve(ms(500)).unwrap()).layer(Script::new().hang());
    let (answer, took) = timed(stack.oneshot(get())).await;
    assert_eq!((report(&answer).is_degraded(), took), (true, ms(50)));
}

#[tokio::test(start_paused = true)]
async fn chained_fallbacks_each_add_one_attempt() {
    let (primary, first, second) = (Script::new().status(503), Script::new().reset(), Script::new());
    let stack = (to(&second), to(&first), RetryPolicyLayer::default()).layer(primary.clone());
    assert_eq!(stack.oneshot(get()).await.unwrap().status(), 200);
    assert_eq!([primary.attempts(), first.attempts(), second.attempts()], [2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_held_back_for_the_fallback_only_if_it_would_take_the_failure() {
    let stack = |primary: &Script| {
        (attempts(2), to(&Script::new()), RetryPolicyLayer::default(), RetryAfterLayer::default())
            .layer(primary.clone())
    };
    let down = Script::new().status(503);
    assert!(report(&stack(&down).oneshot(get()).await).is_degraded());
    assert_eq!(down.attempts(), 1);

    let throttled = Script::new().status(429).retry_after(1).ok();
    assert_eq!(stack(&throttled).oneshot(get()).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn the_switch_is_final() {
    let (primary, backup) = (Script::new().status(503).ok(), Script::new().status(503));
    let answer = (attempts(9), RetryPolicyLayer::default(), to(&backup)).layer(primary.clone()).oneshot(get()).await;
    assert_eq!((primary.attempts(), backup.attempts(), report(&answer).reason()), (1, 1, Reason::FellBack));
}

#[tokio::test(start_paused = true)]
async fn a_backups_own_layers_stay_within_the_calls_cap_and_bind_only_the_backup() {
    let (hung, last) = (Script::new().hang(), Script::new().ok().after(ms(500)));
    let quick = DeadlineLayer::new(ms(300)).attempt_timeout(ms(50)).unwrap();
    let backup = Client::builder().deadline(quick).attempts(9).build(hung.clone()).unwrap();
    let stack = (DeadlineLayer::new(ms(2_000)), attempts(4), to(&last), FallbackLayer::new(backup))
        .layer(Script::new().refuse());
    assert_eq!(stack.oneshot(get()).await.unwrap().status(), 200);
    assert_eq!((hung.attempts(), last.attempts()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_requests_replay_safety_does_not_let_the_backup_repeat_it() {
    let backup = Script::new().apply_then_reset().ok();
    let stack = FallbackLayer::new(Client::builder().build(backup.clone()).unwrap()).layer(Script::new().refuse());
    stack.oneshot(with(post(), Safety::ReplaySafe)).await.unwrap_err();
    assert_eq!(backup.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_reserve_holds_while_middleware_reads_a_stalled_body() {
    let stalled = RetryAfterLayer::default().layer(Script::new().ok().slow_body(["a"], ms(5_000)));
    let reading = crate::support::boxed(stalled)
        .and_then(async |response: Response<Body>| Ok(Response::new(text(response).await)));
    let stack = (DeadlineLayer::new(ms(1_000)), to(&Script::new()).reserve(ms(300)).unwrap())
        .layer(reading.map_err(|error: tower::BoxError| error));
    let (answer, took) = timed(stack.oneshot(get())).await;
    assert_eq!((report(&answer).is_degraded(), took), (true, ms(700)));
}

#[tokio::test(start_paused = true)]
async fn the_primarys_response_is_whole_if_the_backup_never_gets_ready() {
    let never_ready = FallbackLayer::new(tower::limit::ConcurrencyLimit::new(Script::new(), 0));
    let primary = Script::new().status(500).slow_body(["why"], ms(1));
    let response = (DeadlineLayer::new(ms(1_000)), never_ready).layer(primary).oneshot(get()).await.unwrap();
    assert_eq!(text(response).await, "why");
}

#[tokio::test(start_paused = true)]
async fn a_fallback_for_reads_neither_takes_a_write_nor_holds_back_its_retry() {
    let layers = (attempts(2), to(&Script::new()).reads_only(), RetryPolicyLayer::default());
    let report = report(&layers.layer(Script::new().refuse()).oneshot(post()).await);
    assert_eq!((report.is_degraded(), report.attempts().len()), (false, 2));
    assert!(layers.layer(Script::new().refuse()).oneshot(get()).await.unwrap().headers().contains_key(DEGRADED));
}

#[tokio::test(start_paused = true)]
async fn a_fallbacks_answer_with_no_room_for_the_mark_is_still_reported_as_degraded() {
    let backup = tower::service_fn(async |_| {
        let mut response = Response::new(Body::empty());
        let mut names = (0..).map(|number| http::HeaderName::try_from(format!("x-{number}")).unwrap());
        while response.headers_mut().try_insert(names.next().unwrap(), 1.into()).is_ok() {}
        Ok::<_, surefoot::Error>(response)
    });
    let answer = FallbackLayer::new(backup).layer(Script::new().refuse()).oneshot(get()).await;
    assert!(answer.is_ok() && report(&answer).is_degraded());
}
