use std::time::Duration;

use surefoot::{Client, HedgeLayer, Reason, RetryBudget, RetryPolicyLayer};
use surefoot_test::Script;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
/// Enough successes to fill a bucket.
const HEALTHY: usize = 500;

async fn full_bucket_then_down() -> (Client, Script) {
    let upstream = Script::new().ok().times(HEALTHY).status(503);
    let client = over(three_attempts(), &upstream);
    assert_eq!(in_turn(&client, HEALTHY).await, HEALTHY);
    (client, upstream)
}

#[tokio::test(start_paused = true)]
async fn a_thousand_failures_at_once_retry_only_as_far_as_the_reserve() {
    let upstream = Script::new().status(503);
    let answers = together(&over(three_attempts(), &upstream), 1_000).await;

    assert_eq!(upstream.attempts(), 1_010, "retries that are still backing off count too");
    assert!(answers.iter().all(|answer| report(answer).reason() == Reason::BudgetSpent));
}

#[tokio::test(start_paused = true)]
async fn savings_serve_one_burst() {
    let (client, upstream) = full_bucket_then_down().await;
    together(&client, 1_000).await;
    assert_eq!(upstream.attempts(), HEALTHY + 1_000 + 50);
}

#[tokio::test(start_paused = true)]
async fn savings_do_not_feed_an_outage() {
    let (client, upstream) = full_bucket_then_down().await;
    in_turn(&client, 100).await;
    let retries = upstream.attempts() - HEALTHY - 100;
    assert!((10..=13).contains(&retries), "{retries} retries");
}

#[tokio::test(start_paused = true)]
async fn a_blip_that_was_earned_back_leaves_the_savings_whole() {
    let upstream = Script::new().ok().times(HEALTHY).status(503).ok().times(20).status(503);
    let client = over(three_attempts(), &upstream);
    in_turn(&client, HEALTHY + 20).await;
    sleep(MINUTE).await;

    let before = upstream.attempts();
    together(&client, 100).await;
    assert_eq!(upstream.attempts() - before, 100 + 50);
}

#[tokio::test(start_paused = true)]
async fn an_outage_at_one_call_a_second_adds_at_most_two_percent() {
    let (client, upstream) = full_bucket_then_down().await;
    let mut seconds = tokio::time::interval(ms(1_000));
    for _ in 0..5_000 {
        seconds.tick().await;
        client.send(get()).await.unwrap();
    }
    assert!(upstream.attempts() - HEALTHY <= 5_100, "{} attempts", upstream.attempts() - HEALTHY);
}

#[tokio::test(start_paused = true)]
async fn one_call_a_minute_is_retried_even_after_an_outage() {
    let upstream = (0..200).fold(Script::new().status(503).times(110), |script, _| script.status(503).ok());
    let client = over(three_attempts(), &upstream);
    together(&client, 100).await;
    assert_eq!(upstream.attempts(), 110);

    for minute in 0..200 {
        sleep(MINUTE).await;
        assert!(is_ok(&client.send(get()).await), "minute {minute}");
    }
}

#[tokio::test(start_paused = true)]
async fn ten_successes_earn_one_retry() {
    for (successes, retries) in [(9, 0), (10, 1), (25, 2)] {
        let upstream = Script::new().ok().times(successes).status(503);
        let client = over(three_attempts().budget(RetryBudget::new(0.1, 0, MINUTE).unwrap()), &upstream);
        in_turn(&client, successes + 5).await;
        assert_eq!(upstream.attempts(), successes + 5 + retries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_error_earns_and_a_throttled_call_does_not() {
    for (status, retries) in [(404, 1), (429, 0), (500, 0)] {
        let upstream = Script::new().status(status).times(10).status(503);
        let client = over(three_attempts().budget(RetryBudget::new(0.1, 0, MINUTE).unwrap()), &upstream);
        in_turn(&client, 11).await;
        assert_eq!(upstream.attempts(), 11 + retries, "after {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_destination_cannot_spend_the_tokens_of_another() {
    let client = over(three_attempts(), &Script::new().status(503));
    together(&client, 100).await;

    assert_eq!(report(&client.send(get()).await).attempts().len(), 1);
    assert_eq!(report(&client.send(get_from("other.test")).await).attempts().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_destinations_does_not_refill_a_spent_bucket() {
    let upstream = Script::new().status(503).times(110).ok().times(10_000).status(503);
    let client = over(three_attempts(), &upstream);
    together(&client, 100).await;
    for host in 0..10_000 {
        client.send(get_from(&format!("host-{host}.test"))).await.unwrap();
        sleep(ms(1)).await;
    }

    assert_eq!(report(&client.send(get()).await).reason(), Reason::BudgetSpent);
    assert_eq!(report(&client.send(get_from("new.test")).await).attempts().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_retry_layer_alone_has_a_budget_that_its_clones_share() {
    let upstream = Script::new().status(503);
    let service = RetryPolicyLayer::default().layer(upstream.clone());
    for _ in 0..100 {
        service.clone().oneshot(get()).await.unwrap();
    }
    assert_eq!(upstream.attempts(), 110);
}

#[tokio::test(start_paused = true)]
async fn hedges_leave_tokens_for_retries() {
    let upstream = Script::new().ok().after(ms(100)).times(15).status(503);
    let client = over(three_attempts().hedge(HedgeLayer::after(ms(10))), &upstream);
    together(&client, 10).await;
    assert_eq!(upstream.attempts(), 15);

    together(&client, 10).await;
    assert_eq!(upstream.attempts(), 15 + 10 + 6, "half of the reserve, and what ten successes earned");
}

#[test]
fn a_budget_that_cannot_work_is_an_error() {
    for ratio in [-0.1, f64::NAN, f64::INFINITY] {
        assert!(RetryBudget::new(ratio, 10, MINUTE).is_err(), "{ratio}");
    }
    assert!(RetryBudget::new(0.1, 10, Duration::ZERO).is_err());
}

#[tokio::test(start_paused = true)]
async fn the_largest_settings_work() {
    for refill in [Duration::from_nanos(1), Duration::MAX] {
        let budget = RetryBudget::new(1000.0, u32::MAX, refill).unwrap();
        let client = over(three_attempts().budget(budget), &Script::new().status(503).ok().cycle());
        assert_eq!(in_turn(&client, 20).await, 20);
    }
}
