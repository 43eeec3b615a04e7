//! The deadline that running code is under.
//!
//! It is set around each poll, like a task-local. Unlike tokio's, this one is set with a guard and
//! not a closure, through which every request and future would be copied.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use super::Deadline;

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

/// Puts the previous deadline back when dropped. Never hold it across an `await`.
pub(crate) struct Ambient(Option<Deadline>);

impl Ambient {
    #[inline]
    pub(super) fn get() -> Option<Deadline> {
        CURRENT.get()
    }

    #[inline(always)]
    pub(crate) fn set(deadline: Option<Deadline>) -> Self {
        Self(CURRENT.replace(deadline))
    }
}

impl Drop for Ambient {
    #[inline(always)]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

impl Deadline {
    pub(crate) async fn scope<F: Future>(deadline: Option<Self>, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let _ambient = Ambient::set(deadline);
            future.as_mut().poll(cx)
        })
        .await
    }
}
