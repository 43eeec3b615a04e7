//! What finished calls leave for the next on their thread.

use std::cell::RefCell;
use std::thread::LocalKey;

/// Enough for the calls that a busy thread ends before it starts others.
const MOST_SPARES: usize = 256;

/// Declare one with `thread_local!`. A thread that is exiting has none, and keeps none.
pub(crate) struct Spares<T>(RefCell<Vec<T>>);

impl<T> Spares<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// The one that was kept last.
    #[inline(always)]
    pub(crate) fn take(spares: &'static LocalKey<Self>) -> Option<T> {
        spares.try_with(|spares| spares.0.borrow_mut().pop()).ok().flatten()
    }

    #[inline(always)]
    pub(crate) fn keep(spares: &'static LocalKey<Self>, spare: T) {
        // One too many is returned, so that it is dropped once the list is free again.
        let _ = spares.try_with(|spares| {
            let mut spares = spares.0.borrow_mut();
            if spares.len() == MOST_SPARES {
                return Some(spare);
            }
            spares.push(spare);
            None
        });
    }
}
