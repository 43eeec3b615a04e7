//! Lets a hedge race a first attempt whose future cannot move.
//!
//! That future shares its allocation with the passage, so the layers get a stand-in that ends as it does.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;

use crate::call::Guard;
use crate::http_service::Answer;

pub(super) struct Relay {
    pub(super) guard: Guard,
    to_stand_in: oneshot::Sender<Answer>,
}

impl Relay {
    /// Also returns the stand-in, which must not outlive the relay unless it has been given its answer.
    pub(super) fn new(guard: Guard) -> (Self, BoxFuture<'static, Answer>) {
        let (to_stand_in, answer) = oneshot::channel();
        // A task that has used up its cooperative budget must not hedge an attempt that has ended.
        let stand_in = unconstrained(answer).map(|answer| answer.expect("the relay outlives its stand-in"));
        (Self { guard, to_stand_in }, stand_in.boxed())
    }

    /// Whether the layers have dropped the stand-in, because the hedge has won.
    pub(super) fn is_abandoned(&self) -> bool {
        self.to_stand_in.is_closed()
    }

    pub(super) fn pass_on(self, answer: Answer) {
        _ = self.to_stand_in.send(answer);
    }
}
