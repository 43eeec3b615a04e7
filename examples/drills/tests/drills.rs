//! Surefoot passes every drill, and every drill catches the stack that deserves it.

use std::net::SocketAddr;
use std::time::Duration;

use http::{Request, Response};
use surefoot::{Body, Client, HttpService, Phase, RetryBudget, RetryPolicyLayer};
use surefoot_drills::{connect, naive, surefoot};
use surefoot_pool::{ActiveChecks, PassiveChecks, Pool, Probe};
use surefoot_test::drills::{Account, Drills, Policy, Table, Verdict};
use tower::{BoxError, service_fn};

/// No timeout expires by accident, however busy the machine.
fn patient() -> Policy {
    let (mut policy, minute) = (Policy::default(), Duration::from_secs(60));
    (policy.deadline, policy.connect, policy.send, policy.read, policy.slack) =
        (minute, minute, minute, minute, minute);
    policy
}

/// For the one drill that waits for its timeouts.
fn timed() -> Policy {
    let mut policy = patient();
    [policy.connect, policy.send, policy.read] = [500, 1000, 2000].map(Duration::from_millis);
    policy
}

fn with(mut policy: Policy, change: impl FnOnce(&mut Policy)) -> Policy {
    change(&mut policy);
    policy
}

fn drills<S>(policy: Policy, stack: fn(&Policy, [SocketAddr; 2]) -> Result<S, BoxError>) -> Drills
where
    S: HttpService + Clone + Send + 'static,
{
    Drills::new(policy.clone(), async move |nodes| stack(&policy, nodes))
}

fn breaker(policy: &Policy, nodes: [SocketAddr; 2]) -> Result<Client, BoxError> {
    let checks = PassiveChecks::default().first_pause(Duration::from_secs(300));
    Ok(Client::builder().build(Pool::builder().passive(checks).fail_fast().build(connect(policy, nodes)?)?)?)
}

#[track_caller]
fn passes(verdict: Result<Verdict, BoxError>) -> String {
    let verdict = verdict.unwrap();
    assert!(verdict.passed(), "{verdict}");
    verdict.measured
}

#[track_caller]
fn fails(verdict: Result<Verdict, BoxError>, expected: &[&str]) {
    let verdict = verdict.unwrap();
    assert!(!verdict.passed(), "{verdict}");
    for expected in expected {
        assert!(verdict.violations.iter().any(|found| found.contains(expected)), "no {expected:?} in {verdict}");
    }
}

#[tokio::test]
async fn surefoot_passes_all_six() {
    let ours = drills(patient(), surefoot);
    assert_eq!(passes(ours.refused_node().await), "served 4/4 reads, 16/16 writes; most attempts 2");
    passes(drills(timed(), surefoot).slow_phases().await);
    assert_eq!(passes(ours.server_errors().await), "reads retried on 502 503 504; 0/20 writes repeated");
    assert_eq!(passes(ours.lost_reply().await), "0/16 writes repeated");
    passes(ours.all_unhealthy().await);
    passes(ours.retry_storm().await);
}

#[tokio::test]
async fn retrying_everything_repeats_writes_and_feeds_the_outage() {
    let theirs = drills(patient(), naive);
    fails(theirs.server_errors().await, &["GET was retried on 500", "POST was delivered 4 times"]);
    fails(theirs.lost_reply().await, &["POST was delivered 4 times", "DELETE was delivered 4 times"]);
    fails(theirs.all_unhealthy().await, &["4 attempts, over the limit of 2"]);
    fails(theirs.retry_storm().await, &["over the capacity"]);
}

#[tokio::test]
async fn a_stack_that_stays_on_one_node_is_caught() {
    let stuck = drills(patient(), |policy, nodes| {
        let retry = RetryPolicyLayer::default().backoff(Duration::from_millis(1), Duration::from_millis(1))?;
        Ok(Client::builder().attempts(3).retry(retry).build(connect(policy, nodes)?[0].service())?)
    });
    // No node sees a refused dial, so those three attempts come from the report.
    fails(stuck.refused_node().await, &["GET failed although a node was up", "POST took 3 attempts"]);
    fails(stuck.server_errors().await, &["went back to the node"]);
}

#[tokio::test]
async fn a_timeout_that_expires_early_is_caught() {
    let hasty_reader = drills(with(timed(), |policy| policy.read = Duration::from_secs(30)), |_, nodes| {
        let hasty = with(timed(), |policy| policy.read = Duration::from_millis(100));
        surefoot(&hasty, nodes)
    });
    fails(hasty_reader.slow_phases().await, &["stalled read ended after"]);
}

#[tokio::test]
async fn a_timeout_of_the_wrong_phase_is_caught() {
    async fn blame_the_read(_: Request<Body>) -> Result<Response<Body>, http::Error> {
        Response::builder().status(504).extension(Account::new(1, Some(Phase::Read))).body(Body::empty())
    }
    let verdict = drills(timed(), |_, _| Ok(service_fn(blame_the_read))).slow_phases().await;
    fails(verdict, &["a stalled connect timed out in Read", "a stalled send timed out in Read"]);
}

#[tokio::test]
async fn a_stack_that_outlives_the_deadline_is_caught() {
    let brief = with(timed(), |policy| (policy.deadline, policy.slack) = (Duration::from_millis(200), Duration::ZERO));
    fails(drills(brief, |_, nodes| surefoot(&patient(), nodes)).slow_phases().await, &["outlived the deadline"]);
}

#[tokio::test]
async fn a_status_that_should_be_retried_and_is_not_is_caught() {
    let gateway = |policy: &Policy, nodes| {
        let pool = Pool::builder().build(connect(policy, nodes)?)?;
        Ok(Client::builder().retry(RetryPolicyLayer::gateway()).build(pool)?)
    };
    fails(drills(patient(), gateway).server_errors().await, &["GET was not retried on 503"]);
    passes(drills(with(patient(), |policy| policy.retried_statuses.clear()), gateway).server_errors().await);
}

#[tokio::test]
async fn failing_open_and_failing_fast_are_told_apart() {
    let fast = || with(patient(), |policy| policy.fails_open = false);
    passes(drills(fast(), breaker).all_unhealthy().await);
    fails(drills(patient(), breaker).all_unhealthy().await, &["the policy is to fail open"]);
    fails(drills(fast(), surefoot).all_unhealthy().await, &["the policy is to fail fast"]);
}

#[tokio::test]
async fn one_retry_with_no_budget_doubles_the_storm() {
    let unbudgeted = drills(patient(), |policy, nodes| {
        Ok(Client::builder().budget(RetryBudget::unlimited()).build(Pool::builder().build(connect(policy, nodes)?)?)?)
    });
    let verdict = unbudgeted.retry_storm().await.unwrap();
    assert_eq!(verdict.measured, "600 requests became 1200 (2.00x)");
    assert_eq!(verdict.violations, ["the load was over the capacity of 1.2x"]);
}

#[tokio::test]
async fn health_probes_are_not_taken_for_attempts() {
    let probed = drills(patient(), |policy, nodes| {
        let checks = ActiveChecks::new(Probe::http("/drill")).interval(Duration::from_millis(1));
        Ok(Client::builder().build(Pool::builder().active(checks).build(connect(policy, nodes)?)?)?)
    });
    passes(probed.all_unhealthy().await);
    passes(probed.retry_storm().await);
}

#[tokio::test]
async fn a_stack_that_sends_nothing_passes_nothing() {
    let idle = drills(patient(), |_, _| {
        Ok(service_fn(async |_: Request<Body>| Ok::<_, BoxError>(Response::new(Body::empty()))))
    });
    let verdicts = idle.all().await.unwrap();
    assert_eq!(verdicts.iter().filter(|verdict| !verdict.passed()).count(), 6);

    let mut table = Table::default();
    table.add("a|b", &verdicts);
    table.add("c", &verdicts);
    let table = table.to_string();
    let rows: Vec<&str> = table.lines().collect();
    assert!(rows[2].starts_with(r"| refused node  | a\|b  | FAIL   |"), "{table}");
    assert!(rows[3].starts_with("| refused node  | c     | FAIL   |"), "{table}");
}
