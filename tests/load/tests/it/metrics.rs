use std::collections::BTreeSet;

use futures_util::FutureExt;
use http::{Request, Response};
use metrics_exporter_prometheus::PrometheusBuilder;
use surefoot::{
    Body, Client, DeadlineLayer, FallbackLayer, HedgeLayer, InboundLayer, Provider, RetryBudget, RetryPolicyLayer,
};
use surefoot_test::Script;
use tokio::time::timeout;
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

/// What Prometheus would read after `work`, without comments and quotes.
async fn scrape(work: impl Future) -> Vec<String> {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    work.await;
    let text = recorder.handle().render();
    text.lines().filter(|line| line.starts_with("surefoot_")).map(|line| line.replace('"', "")).collect()
}

/// Checks every counter, so that one which moves when it should not is found too.
#[track_caller]
fn assert_counters(scraped: &[String], expected: &[&str]) {
    let counters = scraped.iter().filter(|line| line.contains("_total")).map(|line| &line["surefoot_".len()..]);
    assert_eq!(counters.collect::<BTreeSet<_>>(), expected.iter().copied().collect());
}

#[track_caller]
fn assert_has(scraped: &[String], line: &str) {
    assert!(scraped.iter().any(|scraped| scraped == line), "no {line} in {scraped:#?}");
}

fn cache() -> FallbackLayer {
    FallbackLayer::from_fn(|_| async { Response::new(Body::empty()) })
}

const SERVED: &str = "calls_total{outcome=answered,result=served} 1";

#[tokio::test(start_paused = true)]
async fn a_plain_success_is_one_call_and_one_attempt() {
    let client = over(three_attempts().fallback(cache()), &Script::new().ok().after(ms(250)));
    let scraped = scrape(async { client.send(get()).await }).await;

    assert_counters(&scraped, &[SERVED, "attempts_total 1"]);
    assert_has(&scraped, "surefoot_call_duration_seconds_sum 0.25");
    assert_has(&scraped, "surefoot_attempt_duration_seconds_sum 0.25");
}

#[tokio::test(start_paused = true)]
async fn stacked_layers_count_each_attempt_once() {
    let stack = ServiceBuilder::new()
        .layer(DeadlineLayer::new(ms(5_000)).attempt_timeout(ms(100)).unwrap())
        .layer(surefoot::AttemptBudgetLayer::new(4).unwrap())
        .layer(RetryPolicyLayer::default())
        .concurrency_limit(8)
        .layer(RetryPolicyLayer::default())
        .service(Script::new().refuse().hang().status(503));

    let expected = [
        "calls_total{outcome=answered,result=failed} 1",
        "attempts_total 4",
        "retries_total{reason=not_processed} 1",
        "retries_total{reason=safe_to_repeat} 2",
        "refusals_total{reason=attempts_spent} 1",
        "failures_total{kind=network,phase=connect} 1",
        "failures_total{kind=timeout,phase=read} 1",
        "failures_total{kind=status,phase=response} 2",
        "timeouts_total{phase=read} 1",
    ];
    assert_counters(&scrape(stack.oneshot(get())).await, &expected);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_shows() {
    let budget = RetryBudget::new(0.1, 3, std::time::Duration::MAX).unwrap();
    let scraped = scrape(together(&over(three_attempts().budget(budget), &Script::new().status(503)), 20)).await;

    assert_has(&scraped, "surefoot_attempts_total 23");
    assert_has(&scraped, "surefoot_refusals_total{reason=budget_spent} 20");
    assert_has(&scraped, "surefoot_retry_budget_tokens 0");
}

#[tokio::test(start_paused = true)]
async fn a_hedge_s_loser_is_not_a_failure() {
    let client = over(Client::builder().hedge(HedgeLayer::after(ms(10))), &Script::new().hang().ok());
    assert_counters(&scrape(in_turn(&client, 1)).await, &[SERVED, "attempts_total 2", "hedges_total 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_refused_has_a_reason() {
    let builder = Client::builder().attempts(1).hedge(HedgeLayer::after(ms(10)));
    let scraped = scrape(in_turn(&over(builder, &Script::new().ok().after(ms(50))), 20)).await;

    assert_has(&scraped, "surefoot_hedge_refusals_total{reason=attempts_spent} 14");
    assert_has(&scraped, "surefoot_hedge_refusals_total{reason=upstream_slow} 6");
}

#[tokio::test(start_paused = true)]
async fn a_write_dropped_in_flight_is_uncertain_and_a_read_is_not_a_write() {
    let client = over(three_attempts(), &Script::new().apply_then_hang());
    let cancelled = ["calls_total{outcome=uncertain,result=cancelled} 1", "attempts_total 1"];

    let scraped = scrape(timeout(ms(5), client.send(post()))).await;
    assert_counters(&scraped, &[cancelled[0], cancelled[1], "uncertain_writes_total 1"]);
    assert_counters(&scrape(timeout(ms(5), client.send(get()))).await, &cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_risky_fallback_counts_as_duplicate_risk() {
    let builder = Client::builder().fallback(cache().accept_duplicate_risk());
    let scraped = scrape(over(builder, &Script::new().apply_then_reset()).send(post())).await;

    assert_has(&scraped, "surefoot_fallbacks_total 1");
    assert_has(&scraped, "surefoot_duplicate_risk_total 1");
}

#[tokio::test(start_paused = true)]
async fn key_conflicts_and_replays_are_counted() {
    let keyed = || three_attempts().keys(Provider::stripe_v1());
    let recovered = Script::new().apply_then_reset().status(409).status(200).header("idempotent-replayed", "true");
    let scraped = scrape(over(keyed(), &recovered).send(post())).await;
    assert_has(&scraped, "surefoot_key_conflicts_total{kind=still_running} 1");
    assert_has(&scraped, "surefoot_key_replays_total 1");

    let scraped = scrape(over(keyed(), &Script::new().apply_then_reset().status(409)).send(post())).await;
    assert_has(&scraped, "surefoot_calls_total{outcome=uncertain,result=failed} 1");

    let reused = Request::post("http://upstream.test/").header("idempotency-key", "k").body(Body::empty()).unwrap();
    let scraped = scrape(over(keyed(), &Script::new().status(400).body("idempotency_error")).send(reused)).await;
    assert_has(&scraped, "surefoot_key_conflicts_total{kind=parameters_differ} 1");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_outlasts_the_deadline_is_a_timeout() {
    let client = over(Client::builder().deadline(ms(100)), &Script::new().ok().slow_body(["late"], ms(200)));
    let read = client.send(get()).then(|answer| answer.unwrap().into_body().bytes(64));

    let late = ["failures_total{kind=deadline,phase=body} 1", "timeouts_total{phase=body} 1"];
    assert_counters(&scrape(read).await, &[SERVED, "attempts_total 1", late[0], late[1]]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_we_serve_is_not_a_call() {
    let client = over(three_attempts(), &Script::new().ok());
    let server = ServiceBuilder::new()
        .layer((InboundLayer::new(), DeadlineLayer::new(ms(500))))
        .service_fn(move |_: Request<Body>| client.send(get()));
    assert_counters(&scrape(server.oneshot(get())).await, &[SERVED, "attempts_total 1"]);
}

#[tokio::test(start_paused = true)]
async fn more_hosts_and_statuses_make_no_more_series() {
    let series = async |hosts: u16| {
        let upstream = (0..hosts).fold(Script::new(), |script, host| script.status(505 + host));
        let client = over(three_attempts(), &upstream);
        let calls = (0..hosts).map(|host| client.send(get_from(&format!("host-{host}.test"))));
        scrape(futures_util::future::join_all(calls)).await.len()
    };
    assert_eq!(series(90).await, series(1).await);
}
