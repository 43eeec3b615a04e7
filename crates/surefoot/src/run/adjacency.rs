//! How a layer finds out that the service which it wraps is a Surefoot layer too.
//!
//! `Any` cannot ask whether a type is `Limit<_>`, so each such type says how to read it when one is built.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Run;

type Recognise = fn(&mut dyn Any) -> Option<&mut Arc<Run>>;

static BUILT: RwLock<BTreeMap<TypeId, Recognise>> = RwLock::new(BTreeMap::new());

pub(super) fn announce<S: 'static>(recognise: Recognise) {
    if !BUILT.read().contains_key(&TypeId::of::<S>()) {
        BUILT.write().insert(TypeId::of::<S>(), recognise);
    }
}

/// The run that `service` is the top of, if it is one of ours.
pub(super) fn run_of<S: 'static>(service: &mut S) -> Option<&mut Arc<Run>> {
    let recognise = *BUILT.read().get(&TypeId::of::<S>())?;
    recognise(service)
}
