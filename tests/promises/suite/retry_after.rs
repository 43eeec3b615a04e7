use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use surefoot::{
    Body, Client, DeadlineLayer, ErrorKind, HedgeLayer, Outcome, Reason, RetryAfterLayer, RetryPolicyLayer,
};
use surefoot_test::Script;
use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimit;
use tower::{Layer, ServiceExt};

use crate::support::{arrivals, attempts, get, ms, post, report, text, timed};

const DATE: (&str, &str) = ("date", "Sun, 06 Nov 2044 08:49:37 GMT");
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The wait that these headers ask for, as the report of a call that takes none gives it.
async fn hint(headers: &[(&str, &str)]) -> Option<Duration> {
    let upstream = headers.iter().fold(Script::new().status(429), |script, &(name, value)| script.header(name, value));
    let report = report(&(attempts(1), RetryAfterLayer::default()).layer(upstream).oneshot(get()).await);
    (report.reason() != Reason::Answered).then(|| report.retry_at().map_or(Duration::ZERO, |at| at - Instant::now()))
}

#[tokio::test(start_paused = true)]
async fn numbers_are_read_as_servers_write_them() {
    for (name, value, millis) in [
        ("retry-after", "2", 2_000),
        ("retry-after", "0", 0),
        ("retry-after", "002", 2_000),
        ("retry-after", " 2\t", 2_000),
        ("retry-after", "2.0", 2_000),
        ("retry-after", "0.25", 250),
        ("retry-after", "\"2\"", 2_000),
        ("retry-after", "2, 5", 5_000),
        ("retry-after-ms", "1500", 1_500),
        ("x-ms-retry-after-ms", "20", 20),
    ] {
        assert_eq!(hint(&[(name, value)]).await, Some(ms(millis)), "{name}: {value}");
    }
}

#[tokio::test(start_paused = true)]
async fn dates_are_measured_against_the_responses_own() {
    for value in [
        "Sun, 06 Nov 2044 08:49:47 GMT",
        "Sunday, 06-Nov-44 08:49:47 GMT",
        "Sun Nov  6 08:49:47 2044",
        "Sun, 06-Nov-2044 08:49:47 GMT",
        "Sunday, 06 Nov 2044 08:49:47 GMT",
        "Wed, 06 Nov 2044 08:49:47 GMT",
        "sun, 6 nov 2044 08:49:47 gmt",
        "Sun, 06 Nov 2044 08:49:47 UTC",
        "Sun, 06 Nov 2044 08:49:47 +0000",
        "Sun, 06 Nov 2044 09:49:47 +0100",
        "Sun, 06 Nov 2044 03:49:47 EST",
        "Sun, 06 Nov 2044 08:49:47",
        "06 Nov 2044 08:49:47 GMT",
        "2044-11-06T08:49:47Z",
    ] {
        assert_eq!(hint(&[DATE, ("retry-after", value)]).await, Some(ms(10_000)), "{value}");
    }
    assert_eq!(hint(&[DATE, ("retry-after", "Sun, 06 Nov 2044 08:49:60 GMT")]).await, Some(ms(23_000)));
    assert_eq!(hint(&[DATE, ("retry-after", "Sun, 06 Nov 2044 08:00:00 GMT")]).await, Some(Duration::ZERO));
    assert!(hint(&[DATE, ("retry-after", "Friday, 06-Nov-72 08:49:47 GMT")]).await.unwrap() > 27 * YEAR);
    assert_eq!(hint(&[DATE, ("retry-after", "Friday, 06-Nov-98 08:49:47 GMT")]).await, Some(Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn without_a_usable_date_the_local_clock_is_used() {
    assert_eq!(hint(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]).await, Some(Duration::ZERO));
    assert!(hint(&[("date", "today"), ("retry-after", "Sat, 06 Nov 2994 08:49:37 GMT")]).await.unwrap() > YEAR);
}

#[tokio::test(start_paused = true)]
async fn of_several_hints_the_longest_holds() {
    assert_eq!(hint(&[("retry-after", "1"), ("retry-after", "3"), ("retry-after-ms", "2000")]).await, Some(ms(3_000)));
    assert_eq!(hint(&[("retry-after", "soon"), ("retry-after-ms", "20")]).await, Some(ms(20)));
}

#[tokio::test(start_paused = true)]
async fn junk_is_no_hint() {
    for value in [
        "",
        "soon",
        "-1",
        "+5",
        "1e3",
        "inf",
        "NaN",
        ".",
        "1.2.3",
        "1,000",
        "0x10",
        "Sun, 31 Feb 2044 08:49:47 GMT",
        "Sun, 06-Nov--32768 1 1",
    ] {
        assert_eq!(hint(&[DATE, ("retry-after", value)]).await, None, "{value:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_value_is_too_long_under_any_maximum() {
    for value in ["18446744073709551616", &"9".repeat(400)] {
        let upstream = Script::new().status(503).header("retry-after", value);
        let (answer, took) =
            timed(RetryAfterLayer::default().max_wait(Duration::MAX).layer(upstream).oneshot(get())).await;
        assert_eq!((report(&answer).reason(), took), (Reason::WaitTooLong, Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn jitter_only_adds() {
    let mut waits = Vec::new();
    for seed in 0..50 {
        let upstream = Script::new().status(429).retry_after(2).ok();
        RetryAfterLayer::default().seed(seed).layer(upstream.clone()).oneshot(get()).await.unwrap();
        waits.push(arrivals(&upstream)[1]);
    }
    assert!(waits.iter().all(|wait| (2_000..=2_200).contains(wait)), "{waits:?}");
    assert!(waits.iter().max().unwrap() - waits.iter().min().unwrap() > 100);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_does_not_fit_returns_the_response_at_once() {
    for (seconds, reason) in [(3_600, Reason::WaitTooLong), (31, Reason::WaitTooLong), (5, Reason::NoTimeLeft)] {
        let upstream = Script::new().status(429).retry_after(seconds).body("slow down");
        let stack =
            (DeadlineLayer::new(ms(5_000)), RetryPolicyLayer::default(), RetryAfterLayer::default()).layer(upstream);
        let (answer, took) = timed(stack.oneshot(get())).await;
        let report = report(&answer);
        assert_eq!((took, report.reason()), (Duration::ZERO, reason));
        assert_eq!(report.retry_at(), Some(Instant::now() + Duration::from_secs(seconds)));
        assert_eq!(text(answer.unwrap()).await, "slow down");
    }
}

fn by_host() -> RetryAfterLayer {
    RetryAfterLayer::default().seed(3).cool_down(|request| request.uri.authority().cloned())
}

fn to(host: &str) -> Request<Body> {
    Request::get(format!("http://{host}/")).body(Body::empty()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn one_429_holds_back_its_scope_and_releases_it_spread_out() {
    let upstream = Script::new().status(429).retry_after(5).ok();
    // One permit for all: a held call that kept it would block the other scope.
    let stack = by_host().layer(ConcurrencyLimit::new(upstream.clone(), 1));
    let first = tokio::spawn(stack.clone().oneshot(to("a.test")));
    sleep(ms(10)).await;
    let held = tokio::spawn(join_all((0..50).map(|_| stack.clone().oneshot(to("a.test")))));
    sleep(ms(10)).await;

    assert_eq!(timed(stack.oneshot(to("b.test"))).await.1, Duration::ZERO);
    assert!(
        held.await
            .unwrap()
            .iter()
            .chain([&first.await.unwrap()])
            .all(|answer| answer.as_ref().unwrap().status() == 200)
    );

    let mut released = arrivals(&upstream).split_off(2);
    assert_eq!(released.len(), 51);
    assert!(released.iter().all(|at| (5_000..=6_000).contains(at)), "{released:?}");
    released.dedup();
    assert!(released.len() > 40, "{released:?}");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_wait_out_the_cool_down_fails_unsent_in_either_order() {
    let deadline = || DeadlineLayer::new(ms(2_000));
    let upstream = Script::new().status(429).retry_after(5);
    let stacks = [
        crate::support::boxed((deadline(), RetryPolicyLayer::default(), by_host()).layer(upstream.clone())),
        crate::support::boxed((by_host(), deadline()).layer(upstream.clone())),
    ];
    for stack in stacks {
        stack.clone().oneshot(to("a.test")).await.unwrap();
        let (answer, took) = timed(stack.oneshot(to("a.test"))).await;
        let error = answer.unwrap_err().downcast::<surefoot::Error>().unwrap();
        assert_eq!(
            (took, error.kind(), error.report().outcome()),
            (Duration::ZERO, ErrorKind::Overloaded, Outcome::NotProcessed)
        );
        assert_eq!(error.report().retry_at(), Some(Instant::now() + ms(5_000)));
    }
    assert_eq!(upstream.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_is_backing_off_heeds_a_cool_down_that_began_meanwhile() {
    let upstream = Script::new().reset().status(429).retry_after(5).ok();
    let stack = (by_host(), RetryPolicyLayer::default()).layer(upstream.clone());
    let second = async {
        sleep(ms(10)).await;
        stack.clone().oneshot(to("a.test")).await
    };
    let (first, second) = tokio::join!(stack.clone().oneshot(to("a.test")), second);
    assert_eq!((first.unwrap().status().as_u16(), second.unwrap().status().as_u16()), (200, 200));
    assert!(arrivals(&upstream)[2..].iter().all(|&at| at >= 5_010), "{:?}", arrivals(&upstream));
}

#[tokio::test(start_paused = true)]
async fn the_cool_down_is_bounded_in_scopes_and_in_time() {
    let upstream = Script::new().status(429).retry_after(1_000_000);
    let stack = by_host().layer(upstream.clone());
    let is_sent = async |host: usize| stack.clone().oneshot(to(&format!("h{host}.test"))).await.is_ok();
    for host in 0..=10_000 {
        assert!(is_sent(host).await);
    }
    assert!(!is_sent(9_999).await);
    assert!(is_sent(10_000).await, "a scope past the limit is not tracked");

    sleep(ms(3_600_000)).await;
    assert!(is_sent(10_000).await && !is_sent(10_000).await, "expired scopes make room");
}

#[tokio::test(start_paused = true)]
async fn clients_that_share_a_cool_down_keep_their_own_deadlines() {
    let (upstream, shared) = (Script::new().status(429).retry_after(2).ok().after(ms(1_500)), by_host());
    let client =
        |millis| Client::builder().deadline(ms(millis)).retry_after(shared.clone()).build(upstream.clone()).unwrap();
    assert_eq!(client(3_000).send(post()).await.unwrap().status(), 429);
    assert_eq!(client(30_000).send(post()).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn the_maximum_bounds_a_wait_whichever_layer_would_take_it() {
    let layers = (
        attempts(3),
        RetryPolicyLayer::default(),
        RetryAfterLayer::default().max_wait(ms(1_000)),
        HedgeLayer::after(ms(10)),
    );
    let on_a_502 = Script::new().status(502).retry_after(20).ok();
    let outlived_by_a_hedge = Script::new().status(429).retry_after(20).after(ms(50)).reset().after(ms(100)).ok();
    for upstream in [on_a_502, outlived_by_a_hedge] {
        let (answer, took) = timed(layers.layer(upstream).oneshot(get())).await;
        assert_eq!((report(&answer).reason(), took < ms(200)), (Reason::WaitTooLong, true));
    }
}
