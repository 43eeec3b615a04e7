//! Calls reuse what earlier ones on their thread have left. None of it may show.

use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use http::{HeaderValue, Request, Response};
use surefoot::transport::Dispatch;
use surefoot::{
    Body, DeadlineLayer, Error, ErrorKind, HedgeLayer, IdempotencyKeyLayer, InboundLayer, Outcome, Provider, Reason,
    Requests, RetryBudget, RetryPolicyLayer, Safety,
};
use surefoot_test::Script;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::support::{attempts, get, ms, post, report, timed, with};

fn retrying(upstream: &Script) -> impl Service<Request<Body>, Response = Response<Body>, Error = Error> + use<> {
    RetryPolicyLayer::gateway().layer(upstream.clone())
}

#[tokio::test(start_paused = true)]
async fn what_made_an_earlier_write_safe_does_not_repeat_this_one() {
    let declared = RetryPolicyLayer::gateway().declare(Safety::ReplaySafe, Requests::path("/charges"));
    let keys = IdempotencyKeyLayer::new(Provider::stripe_v1());
    let earlier_calls = [
        declared.layer(Script::new()).oneshot(post()).boxed(),
        keys.layer(Script::new()).oneshot(post()).boxed(),
        RetryPolicyLayer::gateway().layer(Script::new()).oneshot(with(post(), Safety::Read)).boxed(),
        RetryPolicyLayer::gateway().layer(Script::new()).oneshot(get()).boxed(),
    ];
    for earlier in earlier_calls {
        earlier.await.unwrap();
        let upstream = Script::new().apply_then_reset().ok();
        let report = report(&retrying(&upstream).oneshot(post()).await);
        assert_eq!((upstream.effects(), report.outcome(), report.key()), (1, Outcome::Uncertain, None));
    }
}

#[tokio::test(start_paused = true)]
async fn what_limited_an_earlier_call_does_not_limit_this_one() {
    let empty = RetryBudget::new(0.0, 0, ms(3_600_000)).unwrap();
    let mut marked = get();
    marked.headers_mut().insert("x-request-is-retry", HeaderValue::from_static("true"));
    let earlier_calls = [
        attempts(1).budget(empty).layer(Script::new()).oneshot(get()).map(drop).boxed(),
        DeadlineLayer::new(ms(20)).layer(Script::new().hang()).oneshot(get()).map(drop).boxed(),
        InboundLayer::new().layer(Script::new()).oneshot(marked).map(drop).boxed(),
    ];
    for earlier in earlier_calls {
        earlier.await;
        let upstream = Script::new().hang().ok().after(ms(50));
        let (answer, took) = timed(HedgeLayer::after(ms(10)).layer(upstream).oneshot(get())).await;
        assert_eq!((took, report(&answer).reason()), (ms(60), Reason::Answered));
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_calls_refusal_is_no_proof_for_this_one() {
    let refusal = DeadlineLayer::new(ms(500)).layer(Script::new().refuse()).oneshot(post()).await.unwrap_err();
    assert_eq!(refusal.report().outcome(), Outcome::NotProcessed);

    let mut refusal = Some(refusal);
    let handler = service_fn(move |_| std::future::ready(Err::<Response<Body>, _>(refusal.take().unwrap())));
    let error = DeadlineLayer::new(ms(500)).layer(handler).oneshot(post()).await.unwrap_err();
    assert_eq!(error.report().outcome(), Outcome::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn fields_of_every_length_are_replayed_exactly_after_longer_and_shorter_ones() {
    for length in (1..=140).chain((1..=140).rev()) {
        let field: String = ('a'..='z').cycle().skip(length).take(length).collect();
        let mut secret = HeaderValue::try_from(field.to_uppercase()).unwrap();
        secret.set_sensitive(true);
        let request = Request::get(format!("http://{field}/{field}")).header(&field, secret).header(&field, &field);
        let upstream = Script::new().refuse().ok();
        retrying(&upstream).oneshot(request.body(Body::empty()).unwrap()).await.unwrap();

        let [first, second] = &upstream.history()[..] else { panic!("it was not retried") };
        assert_eq!((&first.uri, &first.headers), (&second.uri, &second.headers));
        let sensitive: Vec<_> = second.headers.get_all(&field).iter().map(HeaderValue::is_sensitive).collect();
        assert_eq!(sensitive, [true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_transport_leaves_each_request_its_own_extensions_and_no_others() {
    let transport = service_fn(async |mut request: Request<Body>| {
        let time_left = Dispatch::take(&mut request).time_left();
        let seen = format!("{:?} {time_left:?}", request.extensions().get::<&str>());
        Ok::<_, Error>(Response::new(seen))
    });
    for (tenant, millis) in [(None, 100), (Some("acme"), 200), (None, 300), (Some("zeta"), 400), (None, 500)] {
        let request = tenant.into_iter().fold(get(), with);
        let seen = DeadlineLayer::new(ms(millis)).layer(transport).oneshot(request).await.unwrap();
        assert_eq!(seen.into_body().bytes(99).await.unwrap(), format!("{tenant:?} Some({millis}ms)"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_wakes_the_task_that_polled_last() {
    let quick = || DeadlineLayer::new(ms(100)).layer(Script::new().ok().after(ms(1))).oneshot(get());
    let hung = || DeadlineLayer::new(ms(300)).layer(Script::new().hang()).oneshot(get());
    let took = async |task| timed(tokio::time::timeout(ms(5_000), task)).await.1;

    quick().await.unwrap();
    assert_eq!(took(tokio::spawn(hung().boxed())).await, ms(300), "with another task's timer");

    let mut moved = hung().boxed();
    assert!(futures_util::future::poll_immediate(&mut moved).await.is_none());
    assert_eq!(took(tokio::spawn(moved)).await, ms(300), "after moving to another task");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_passes_for_a_call_that_is_polled_by_hand() {
    let mut call = DeadlineLayer::new(ms(300)).layer(Script::new().hang()).oneshot(get()).boxed();
    let mut poll = || call.poll_unpin(&mut Context::from_waker(Waker::noop())).map_err(|error| error.kind());
    assert!(poll().is_pending());
    tokio::time::sleep(ms(301)).await;
    assert!(matches!(poll(), Poll::Ready(Err(ErrorKind::Deadline))));
}

#[tokio::test(start_paused = true)]
async fn a_layer_on_a_clone_leaves_the_original_as_it_was() {
    let original = (DeadlineLayer::new(ms(900)), RetryPolicyLayer::gateway()).layer(Script::new().hang());
    let hurried = DeadlineLayer::new(ms(100)).layer(original.clone());
    assert_eq!(timed(hurried.oneshot(get())).await.1, ms(100));
    assert_eq!(timed(original.oneshot(get())).await.1, ms(900));
}

#[tokio::test(start_paused = true)]
async fn nothing_that_is_kept_for_reuse_keeps_a_service_alive() {
    let held = std::sync::Arc::new(());
    let upstream = Script::new().ok().after(ms(1)).map_request({
        let held = held.clone();
        move |request: Request<Body>| (request, &held).0
    });
    (DeadlineLayer::new(ms(900)), RetryPolicyLayer::gateway()).layer(upstream).oneshot(get()).await.unwrap();
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
}
