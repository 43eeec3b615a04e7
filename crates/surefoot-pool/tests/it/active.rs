use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use surefoot_pool::{ActiveChecks, Node, PassiveChecks, Pool, Probe, Verdict};
use surefoot_test::Script;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn checks() -> ActiveChecks {
    ActiveChecks::new(Probe::http("/health"))
}

/// The milliseconds until the node "a" has this health.
async fn until(pool: &Pool, is_healthy: bool) -> u128 {
    let (start, mut health) = (Instant::now(), pool.health());
    let reached = health.wait_for(|health| health.is_healthy("a") == Some(is_healthy));
    tokio::time::timeout(ms(60_000), reached).await.unwrap().unwrap();
    start.elapsed().as_millis()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_has_its_own_count() {
    let cases = [(Script::new().status(404), 5), (Script::new().refuse(), 2), (Script::new().hang(), 3)];
    for (script, count) in cases {
        until(&pool_of(Pool::builder().active(checks()), [&script]), false).await;
        assert_eq!(script.attempts(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn consecutive_successes_at_the_unhealthy_interval_readmit_a_node() {
    let node = Script::new().refuse().times(2).ok().status(500).status(204);
    let pool = pool_of(Pool::builder().active(checks().interval(ms(5_000)).unhealthy_interval(ms(2_000))), [&node]);
    assert_eq!(until(&pool, false).await, 5_000);
    assert_eq!(until(&pool, true).await, 8_000);
}

#[tokio::test(start_paused = true)]
async fn a_status_in_neither_list_counts_for_nothing() {
    let node = Script::new().status(503).status(401).times(3).status(503);
    let checks = checks().healthy_statuses([200]).unhealthy_statuses([503]).http_failures(2);
    assert_eq!(until(&pool_of(Pool::builder().active(checks), [&node]), false).await, 4_000);
}

#[tokio::test(start_paused = true)]
async fn a_probe_has_its_own_path_port_and_headers() {
    let transport = Script::new();
    let probe = Probe::http("/ready?deep=1").port(9090).header("Host", "orders.example");
    let node = Node::uri("https://[::1]:8443", transport.clone()).unwrap();
    let _pool = Pool::builder().active(ActiveChecks::new(probe)).build([node]).unwrap();
    sleep(ms(1)).await;
    let seen = &transport.history()[0];
    assert_eq!(seen.uri, "https://[::1]:9090/ready?deep=1");
    assert_eq!(seen.headers["host"], "orders.example");
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_judged_by_its_status_however_slow_its_body() {
    let node = Script::new().ok().slow_body(["o", "k"], ms(5_000));
    let pool = pool_of(Pool::builder().active(checks().timeouts(1)), [&node]);
    sleep(ms(9_500)).await;
    assert_eq!((node.attempts(), pool.health().borrow().is_healthy("a")), (5, Some(true)));
}

#[tokio::test(start_paused = true)]
async fn a_failing_probe_drains_a_node_that_serves_its_traffic_well() {
    let probe =
        Probe::custom(async |node: Node| if node.name() == "a" { Verdict::Unhealthy } else { Verdict::Healthy });
    let pool = Pool::builder().active(ActiveChecks::new(probe)).passive(PassiveChecks::default());
    let client = attempts(1).build(pool.build([up("a"), up("b")]).unwrap()).unwrap();
    for _ in 0..10 {
        routes(&client, 2).await;
        sleep(ms(500)).await;
    }
    // Long enough for a trial, which a pool with probes does not make.
    sleep(ms(60_000)).await;
    assert_eq!(routes(&client, 4).await.concat(), "bbbb");
}

#[tokio::test(start_paused = true)]
async fn probing_goes_on_after_a_custom_probe_panics() {
    let runs = Arc::new(AtomicUsize::new(0));
    let probe = Probe::custom(move |_| {
        assert!(runs.fetch_add(1, Ordering::Relaxed) > 0, "the first run panics");
        async { Verdict::Unreachable }
    });
    let pool = Pool::builder().active(ActiveChecks::new(probe)).build([up("a")]).unwrap();
    assert_eq!(until(&pool, false).await, 2_000);
}

#[tokio::test(start_paused = true)]
async fn no_more_probes_run_at_once_than_allowed() {
    let hanging = Script::new().hang();
    let _pool = pool_of(Pool::builder().active(checks().concurrency(2)), [&hanging; 5]);
    sleep(ms(500)).await;
    assert_eq!(hanging.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn probers_stop_when_the_last_clone_is_dropped() {
    let node = Script::new();
    let pool = pool_of(Pool::builder().active(checks()), [&node]);
    let (clone, mut health) = (pool.clone(), pool.health());
    drop(pool);
    sleep(ms(2_500)).await;
    drop(clone);
    sleep(ms(60_000)).await;

    assert_eq!(node.attempts(), 3);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    assert!(health.changed().await.is_err());
}
