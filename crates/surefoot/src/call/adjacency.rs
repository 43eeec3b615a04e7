//! Tells a layer whether the service that it wraps is itself a Surefoot layer.
//!
//! Stacks are built from the inside out, so that service was usually the last one built. Only
//! Surefoot's own types are announced, so a yes is always right, and a wrong no costs only a second
//! timer and snapshot.

use std::any::TypeId;
use std::cell::Cell;

thread_local! {
    static LAST_BUILT: Cell<Option<TypeId>> = const { Cell::new(None) };
}

/// Notes that every service of this type passes its requests straight to `Visit::enter`.
pub(crate) fn announce<S: 'static>(service: S) -> S {
    LAST_BUILT.set(Some(TypeId::of::<S>()));
    service
}

pub(crate) fn is_surefoot<S: 'static>(_: &S) -> bool {
    LAST_BUILT.get() == Some(TypeId::of::<S>())
}
