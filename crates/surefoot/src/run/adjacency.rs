//! How a layer finds out that the service which it wraps is a Surefoot layer too.
//!
//! Stacks are built from the inside out, so that service is usually the last one built. Its type is
//! checked, so a yes is always right. A wrong no only splits a run in two, which costs time.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use super::Run;

type Recognise = fn(&dyn Any) -> Option<Arc<Run>>;

thread_local! {
    static LAST_BUILT: Cell<Recognise> = const { Cell::new(|_| None) };
}

pub(super) fn announce(recognise: Recognise) {
    LAST_BUILT.set(recognise);
}

pub(super) fn run_of(service: &dyn Any) -> Option<Arc<Run>> {
    LAST_BUILT.get()(service)
}
