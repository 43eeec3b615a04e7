//! All 120 orders of the five layers, against every script of three steps.

use surefoot::service::Resend;
use surefoot::{DeadlineLayer, FallbackLayer, HttpService, RetryAfterLayer, RetryPolicyLayer, Safety};
use surefoot_test::Script;
use tower::{Layer, ServiceBuilder};

use crate::oracle::{ATTEMPT_TIMEOUT, Case, Step};
use crate::support::{Boxed, attempts, boxed, ms};

const DEADLINE_MS: u64 = 1_000;
const FAILURES: [Step; 7] = [
    Step::Refuse,
    Step::ApplyThenReset,
    Step::ApplyThenHang,
    Step::Status(500),
    Step::Status(503),
    Step::Wait(503, 300),
    Step::Wait(429, 700),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Deadline,
    Budget,
    Fallback,
    Policy,
    After,
}

/// The three layers that re-send make services of one type, so 20 types cover the 120 orders with
/// no box between any two layers.
struct Resender(Kind, Script);

impl<S: HttpService + Clone + Send + 'static> Layer<S> for Resender {
    type Service = Resend<S>;

    fn layer(&self, inner: S) -> Resend<S> {
        match self.0 {
            Kind::Fallback => FallbackLayer::new(self.1.clone()).layer(inner),
            Kind::Policy => RetryPolicyLayer::default().seed(1).layer(inner),
            _ => RetryAfterLayer::default().seed(1).layer(inner),
        }
    }
}

fn stack(order: [Kind; 5], primary: Script, backup: Script) -> Boxed {
    let mut kinds = order.into_iter();
    macro_rules! layer {
        (R) => {
            Resender(kinds.next().unwrap(), backup.clone())
        };
        (D) => {
            (kinds.next(), DeadlineLayer::new(ms(DEADLINE_MS)).attempt_timeout(ATTEMPT_TIMEOUT).unwrap()).1
        };
        (B) => {
            (kinds.next(), attempts(3)).1
        };
    }
    macro_rules! kind {
        (R) => {
            Kind::Fallback | Kind::Policy | Kind::After
        };
        (D) => {
            Kind::Deadline
        };
        (B) => {
            Kind::Budget
        };
    }
    macro_rules! shapes {
        ($([$($layer:ident)+])+) => {
            match order {
                $([$(kind!($layer)),+] => boxed(ServiceBuilder::new()$(.layer(layer!($layer)))+.service(primary)),)+
                _ => unreachable!("an order has each layer once"),
            }
        };
    }
    shapes! {
        [D B R R R] [D R B R R] [D R R B R] [D R R R B] [B D R R R] [R D B R R] [R D R B R]
        [R D R R B] [B R D R R] [R B D R R] [R R D B R] [R R D R B] [B R R D R] [R B R D R]
        [R R B D R] [R R R D B] [B R R R D] [R B R R D] [R R B R D] [R R R B D]
    }
}

fn orders() -> Vec<[Kind; 5]> {
    let kinds = [Kind::Deadline, Kind::Budget, Kind::Fallback, Kind::Policy, Kind::After];
    let all = (0..5usize.pow(5)).map(|number| [0, 1, 2, 3, 4].map(|digit| kinds[number / 5usize.pow(digit) % 5]));
    all.filter(|order| kinds.iter().all(|kind| order.contains(kind))).collect()
}

/// A script ends at its first success, since nothing can follow one.
fn scripts(length: usize) -> Vec<Vec<Step>> {
    if length == 0 {
        return vec![Vec::new()];
    }
    let rests = scripts(length - 1);
    let failing = FAILURES.iter().flat_map(|&step| rests.iter().map(move |rest| [&[step], &rest[..]].concat()));
    failing.chain([vec![Step::Ok]]).collect()
}

async fn check_every_order(safety: Safety) {
    let (orders, scripts) = (orders(), scripts(3));
    assert_eq!((orders.len(), scripts.len()), (120, 400));
    for order in orders {
        for primary in &scripts {
            // The fallback plays the script's last step, so that it too succeeds, fails and hangs.
            let backup = &primary[primary.len() - 1..];
            let case = Case {
                safety,
                primary,
                backup,
                deadline: ms(DEADLINE_MS),
                cap: 3,
                is_keyed: false,
                is_sequential: true,
            };
            if let Err(broken) = case.check(|primary, backup| stack(order, primary, backup)).await {
                panic!("{order:?} broke promise {broken}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_order_breaks_a_promise_for_a_read() {
    check_every_order(Safety::Read).await;
}

#[tokio::test(start_paused = true)]
async fn no_order_breaks_a_promise_for_a_write() {
    check_every_order(Safety::Write).await;
}

#[tokio::test(start_paused = true)]
async fn every_order_hides_a_blip() {
    use tower::ServiceExt;
    for order in orders() {
        for (blip, request) in [(Step::Refuse, crate::support::post()), (Step::Wait(429, 300), crate::support::get())] {
            let (primary, backup) = (crate::oracle::script(&[blip, Step::Ok]), Script::new());
            let response = stack(order, primary.clone(), backup.clone()).oneshot(request).await.unwrap();
            assert_eq!(response.status(), 200, "{order:?} {blip:?}");
            assert_eq!(primary.attempts() + backup.attempts(), 2, "{order:?} {blip:?}");
        }
    }
}
