//! A timer that is reused from call to call.
//!
//! Registering a `Sleep` and removing it again each take the runtime's timer lock. So finished
//! calls leave theirs registered for the next. A spare
//! that nobody takes wakes its last task once, which futures must tolerate anyway.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::runtime::{Handle, Id};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

const MOST_SPARES: usize = 256;

thread_local! {
    static SPARES: RefCell<Vec<Armed>> = const { RefCell::new(Vec::new()) };
}

struct Armed {
    /// A `Sleep` fires only in the runtime that made it.
    runtime: Id,
    sleep: Pin<Box<Sleep>>,
}

#[derive(Default)]
pub(crate) struct Timer(Option<Armed>);

impl Timer {
    #[inline]
    pub(crate) fn is_armed(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = &mut self.0.get_or_insert_with(|| arm(when)).sleep;
        // Most calls end long before a spare fires, so one that is set too early is moved only if it does.
        if sleep.deadline() > when {
            sleep.as_mut().reset(when);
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

fn arm(when: Instant) -> Armed {
    let runtime = Handle::current().id();
    let spare = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        std::iter::from_fn(|| spares.pop()).find(|spare| spare.runtime == runtime)
    });
    spare.ok().flatten().unwrap_or_else(|| Armed { runtime, sleep: Box::pin(sleep_until(when)) })
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        if let Some(armed) = self.0.take() {
            keep(armed);
        }
    }
}

fn keep(armed: Armed) {
    // A fired timer is no longer registered, so keeping it saves nothing.
    if armed.sleep.is_elapsed() {
        return;
    }
    let _ = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        if spares.len() < MOST_SPARES {
            spares.push(armed);
        }
    });
}
