use http::Request;
use surefoot::{Body, FallbackLayer, Reason, RetryBudget, RetryPolicyLayer};
use surefoot_test::Script;
use tower::{Layer, ServiceExt};

use crate::support::{attempts, get, ms, report};

fn budget(reserve: u32) -> RetryBudget {
    RetryBudget::new(0.5, reserve, ms(3_600_000)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn stacked_retry_layers_add_up_to_the_smallest_cap() {
    let upstream = Script::new().status(503);
    let retry = RetryPolicyLayer::default;
    (retry(), retry(), retry()).layer(upstream.clone()).oneshot(get()).await.unwrap();
    assert_eq!(upstream.attempts(), 2);

    let upstream = Script::new().status(503);
    (attempts(9), retry(), retry(), attempts(4), retry()).layer(upstream.clone()).oneshot(get()).await.unwrap();
    assert_eq!(upstream.attempts(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_budget_is_on_by_default_and_common_to_all_clones() {
    let upstream = Script::new().reset();
    let stack = RetryPolicyLayer::gateway().layer(upstream.clone());
    let answers = futures_util::future::join_all((0..1_000).map(|_| stack.clone().oneshot(get()))).await;
    assert!((1_001..=1_020).contains(&upstream.attempts()), "{}", upstream.attempts());
    assert_eq!(report(&answers[999]).reason(), Reason::BudgetSpent);
}

#[tokio::test(start_paused = true)]
async fn each_destination_earns_and_spends_its_own_tokens() {
    let layers = (attempts(2).budget(budget(1)), RetryPolicyLayer::gateway());
    let is_retried = async |host: &str| {
        let request = Request::get(format!("http://{host}/")).body(Body::empty()).unwrap();
        report(&layers.layer(Script::new().reset()).oneshot(request).await).attempts().len() == 2
    };
    assert_eq!(
        [is_retried("shop.test").await, is_retried("shop.test").await, is_retried("other.test").await],
        [true, false, true]
    );

    for _ in 0..2 {
        layers.layer(Script::new()).oneshot(get()).await.unwrap();
    }
    assert_eq!(
        [is_retried("other.test").await, is_retried("shop.test").await, is_retried("shop.test").await],
        [false, true, false]
    );
}

#[tokio::test(start_paused = true)]
async fn falling_back_takes_no_token() {
    let layers = (attempts(3).budget(budget(0)), FallbackLayer::new(Script::new()), RetryPolicyLayer::default());
    let primary = Script::new().status(503);
    assert_eq!(layers.layer(primary.clone()).oneshot(get()).await.unwrap().status(), 200);
    assert_eq!(primary.attempts(), 1);
}
