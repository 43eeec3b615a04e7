//! A timer that is reused from call to call.
//!
//! Registering a `Sleep` and removing it again each take the runtime's timer lock. So finished
//! calls leave theirs registered for the next, which is often made by the same task. A spare that
//! nobody takes wakes its last task once, which futures must tolerate anyway.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use tokio::runtime::{Handle, Id};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::spares::Spares;

thread_local! {
    static SPARES: Spares<Pin<Box<Armed>>> = const { Spares::new() };
}

pin_project_lite::pin_project! {
    struct Armed {
        // A `Sleep` fires only in the runtime that made it.
        runtime: Id,
        #[pin]
        sleep: Sleep,
        // What it was last polled with.
        waker: Option<Waker>,
    }
}

#[derive(Default)]
pub(crate) struct Timer(Option<Pin<Box<Armed>>>);

impl Timer {
    #[inline]
    pub(crate) fn is_armed(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let armed = self.0.get_or_insert_with(|| arm(when)).as_mut().project();
        let mut sleep = armed.sleep;
        let wakes_us = armed.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker()));
        if !wakes_us {
            *armed.waker = Some(cx.waker().clone());
        }
        // Most calls end long before a spare fires, so one that is set too early is moved only if it does.
        if sleep.deadline() > when {
            sleep.as_mut().reset(when);
        } else if wakes_us && !sleep.is_elapsed() {
            return Poll::Pending;
        }
        loop {
            // Work that uses up the task's cooperative budget on every poll must not starve its timer.
            ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
            if sleep.deadline() == when {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(when);
        }
    }
}

fn arm(when: Instant) -> Pin<Box<Armed>> {
    let runtime = Handle::current().id();
    let spare = std::iter::from_fn(|| Spares::take(&SPARES)).find(|spare| spare.runtime == runtime);
    spare.unwrap_or_else(|| Box::pin(Armed { runtime, sleep: sleep_until(when), waker: None }))
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        // A fired timer is no longer registered, so keeping it saves nothing.
        if let Some(armed) = self.0.take().filter(|armed| !armed.sleep.is_elapsed()) {
            Spares::keep(&SPARES, armed);
        }
    }
}
