//! The key and reconcile layers in every position among the five, alone and between other middleware.

use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use surefoot::service::Resend;
use surefoot::{
    AttemptBudgetLayer, Body, DeadlineLayer, Error, ErrorKind, FallbackLayer, Finding, HttpService,
    IdempotencyKeyLayer, Outcome, Reason, ReconcileLayer, RetryAfterLayer, RetryPolicyLayer,
};
use surefoot_test::Script;
use tokio::time::{Instant, advance};
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::{Layer, ServiceExt};

use crate::bank::{Bank, Fault};
use crate::support::*;

const DEADLINE: Duration = Duration::from_secs(100);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Deadline,
    Budget,
    Fallback,
    Retry,
    RetryAfter,
    Keys,
    Reconcile,
}

/// Layers from the outside in.
#[derive(Debug)]
struct Order {
    kinds: Vec<Kind>,
    /// Whether other middleware stands between each two of them.
    is_split: bool,
}

struct Parts<'a> {
    bank: &'a Bank,
    lookup: ReconcileLayer,
    backup: Script,
}

impl Parts<'_> {
    fn resend<S: HttpService + Clone + Send + 'static>(&self, kind: Kind, inner: S) -> Resend<S> {
        match kind {
            Kind::Fallback => FallbackLayer::new(self.backup.clone()).layer(inner),
            Kind::Retry => RetryPolicyLayer::default().layer(inner),
            Kind::RetryAfter => RetryAfterLayer::default().layer(inner),
            Kind::Keys => IdempotencyKeyLayer::new(self.bank.provider()).layer(inner),
            Kind::Reconcile => self.lookup.layer(inner),
            Kind::Deadline | Kind::Budget => unreachable!("{kind:?} sends nothing"),
        }
    }
}

/// Nests layers: `d` is the deadline, `b` the budget, and `r` the next of the other five.
macro_rules! nest {
    ($parts:ident, $kinds:ident, $inner:expr;) => { $inner };
    ($parts:ident, $kinds:ident, $inner:expr; d $($rest:tt)*) => {
        DeadlineLayer::new(DEADLINE).layer(nest!($parts, $kinds, $inner; $($rest)*))
    };
    ($parts:ident, $kinds:ident, $inner:expr; b $($rest:tt)*) => {
        AttemptBudgetLayer::new(3).unwrap().layer(nest!($parts, $kinds, $inner; $($rest)*))
    };
    ($parts:ident, $kinds:ident, $inner:expr; r $($rest:tt)*) => {
        $parts.resend($kinds.next().unwrap(), nest!($parts, $kinds, $inner; $($rest)*))
    };
}

/// Layers that touch must be nested as concrete types, and each shape is a type to compile. These put
/// the limits at every depth, and cover every place for two more layers in the standard order.
macro_rules! shapes {
    ($([$($slot:tt)+])+) => {
        const SHAPES: &[&str] = &[$(concat!($(stringify!($slot)),+)),+];

        fn nested(parts: &Parts<'_>, order: &[Kind]) -> Stack {
            let mut kinds = order.iter().copied().filter(|&kind| slot(kind) == 'r');
            let shape = shape(order);
            $(if shape == concat!($(stringify!($slot)),+) {
                return Stack::new(nest!(parts, kinds, parts.bank.transport(); $($slot)+));
            })+
            unreachable!("{shape} is not compiled")
        }
    };
}

shapes! {
    [d b r r r r r] [r d b r r r r] [r r d b r r r] [r r r d b r r] [r r r r d b r] [r r r r r d b]
    [d r b r r r r] [d r r b r r r] [r d r b r r r]
}

fn slot(kind: Kind) -> char {
    match kind {
        Kind::Deadline => 'd',
        Kind::Budget => 'b',
        _ => 'r',
    }
}

fn shape(order: &[Kind]) -> String {
    order.iter().copied().map(slot).collect()
}

fn split(parts: &Parts<'_>, order: &[Kind]) -> Stack {
    order.iter().rev().enumerate().fold(parts.bank.transport(), |inner, (depth, &kind)| {
        let inner = match depth % 3 {
            0 => Stack::new(ConcurrencyLimit::new(inner, 1)),
            1 => Stack::new(inner.map_request(|request: Request<Body>| request.map(|body| Body::new(body.boxed())))),
            _ => Stack::new(Buffer::new(inner, 1).map_err(|error| *error.downcast::<Error>().unwrap())),
        };
        match kind {
            Kind::Deadline => Stack::new(DeadlineLayer::new(DEADLINE).layer(inner)),
            Kind::Budget => Stack::new(AttemptBudgetLayer::new(3).unwrap().layer(inner)),
            _ => Stack::new(parts.resend(kind, inner)),
        }
    })
}

/// All 5,040 orders split by other middleware, and the 1,080 that have a shape.
fn orders() -> impl Iterator<Item = Order> {
    use Kind::*;
    let all = [Deadline, Budget, Fallback, Retry, RetryAfter, Keys, Reconcile].into_iter().fold(
        vec![Vec::new()],
        |orders: Vec<Vec<Kind>>, kind| {
            let with = |order: &[Kind], at| [&order[..at], &[kind], &order[at..]].concat();
            orders.iter().flat_map(|order| (0..=order.len()).map(move |at| with(order, at))).collect()
        },
    );
    let touching: Vec<_> = all.iter().filter(|kinds| SHAPES.contains(&&*shape(kinds))).cloned().collect();
    assert_eq!((all.len(), touching.len()), (5_040, 1_080));
    let touching = touching.into_iter().map(|kinds| Order { kinds, is_split: false });
    touching.chain(all.into_iter().map(|kinds| Order { kinds, is_split: true }))
}

impl Order {
    /// Returns the answer and the fallback.
    async fn send(&self, bank: &Bank, lookup: ReconcileLayer, request: Request<Body>) -> (Answer, Script) {
        let parts = Parts { bank, lookup, backup: Script::new() };
        let stack = if self.is_split { split(&parts, &self.kinds) } else { nested(&parts, &self.kinds) };
        (stack.oneshot(request).await, parts.backup)
    }
}

fn down() -> ReconcileLayer {
    finds(|| Finding::CannotTell)
}

#[tokio::test(start_paused = true)]
async fn in_any_order_a_lost_reply_is_replayed_after_the_wait_under_one_key() {
    for order in orders() {
        let bank = Bank::new([Fault::LoseReply, Fault::Throttle(5 * SECOND)]);
        let (answer, backup) = order.send(&bank, down(), charge()).await;
        let attempts = bank.books().attempts.clone();
        assert_eq!((bank.charges(), backup.attempts()), (1, 0), "{order:?}");
        assert!(attempts.iter().all(|attempt| attempt.1.is_some() && attempt.1 == attempts[0].1), "{order:?}");
        assert_eq!((attempts.len(), report(&answer).outcome()), (3, Outcome::Answered), "{order:?}");
        assert!(attempts[2].0 - attempts[1].0 >= 5 * SECOND, "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_any_order_an_expired_key_is_not_replayed() {
    for order in orders() {
        let bank = Bank::new([Fault::LoseReplyThenSuspend(DAY)]);
        let (answer, backup) = order.send(&bank, down(), charge()).await;
        let report = report(&answer);
        assert_eq!((bank.attempts(), backup.attempts()), (1, 0), "{order:?}");
        assert_eq!((report.outcome(), report.reason()), (Outcome::Uncertain, Reason::DuplicateRisk), "{order:?}");
        assert_eq!(report.operation().map(|it| it.outcome()), Some(Outcome::Uncertain), "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_any_order_a_look_up_finds_the_write_or_frees_it() {
    for order in orders() {
        for (fault, result) in
            [(Fault::LoseReplyThenSuspend(DAY), "found"), (Fault::LoseRequestThenSuspend(DAY), "charged")]
        {
            let bank = Bank::new([fault]);
            let (answer, backup) = order.send(&bank, bank.lookup(), charge()).await;
            assert_eq!(report(&answer).outcome(), Outcome::Answered, "{order:?}");
            assert_eq!((text(answer).await.as_str(), bank.charges(), backup.attempts()), (result, 1, 0), "{order:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn in_any_order_attempts_add_and_a_generated_key_stays_with_the_primary() {
    for order in orders() {
        let bank = Bank::new([Fault::Refuse; 9]);
        let (_, backup) = order.send(&bank, bank.lookup(), charge()).await;
        assert!(bank.attempts() <= 2 && backup.attempts() == 1, "{order:?}");
        assert!(!backup.history()[0].headers.contains_key(KEY), "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_any_order_an_operation_resumed_too_late_is_not_sent() {
    for order in orders() {
        let (bank, operation) = after(Fault::LoseReply).await;
        bank.books().suspended += DAY;
        let (answer, backup) = order.send(&bank, bank.lookup(), resumed(&operation, &bank.provider()).await).await;
        assert_eq!((bank.attempts(), backup.attempts()), (1, 0), "{order:?}");
        // It is kept from other middleware, which could be a transport, so a look-up below that is not reached.
        let looks_up = !order.is_split || order.kinds[0] == Kind::Reconcile;
        let refusal = answer.err().map(|error| error.kind());
        assert_eq!(refusal, (!looks_up).then_some(ErrorKind::DuplicateRisk), "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_any_order_of_touching_layers_the_deadline_bounds_a_resumed_operations_wait_and_look_up() {
    for order in orders().filter(|order| !order.is_split) {
        let (bank, operation) = after(Fault::Throttle(20 * SECOND)).await;
        bank.books().suspended += DAY;
        advance(SECOND).await;
        let (hangs, began) = (ReconcileLayer::new(|_| std::future::pending()), Instant::now());
        let call = order.send(&bank, hangs, resumed(&operation, &bank.provider()).await);
        let (answer, _) = tokio::time::timeout(DAY, call).await.unwrap_or_else(|_| panic!("{order:?} never ends"));
        assert_eq!((began.elapsed(), bank.attempts()), (DEADLINE, 1), "{order:?}");
        assert_eq!(report(&answer).reason(), Reason::DuplicateRisk, "{order:?}");
    }
}
