//! How a layer finds out that the service which it wraps is a Surefoot layer too.
//!
//! `Any` cannot ask whether a type is `Limit<_>`, so each such type says how to read it when one is built.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Run;

type Recognise = fn(&dyn Any) -> Option<Arc<Run>>;

static BUILT: RwLock<BTreeMap<TypeId, Recognise>> = RwLock::new(BTreeMap::new());

pub(super) fn announce<S: 'static>(recognise: Recognise) {
    if !BUILT.read().contains_key(&TypeId::of::<S>()) {
        BUILT.write().insert(TypeId::of::<S>(), recognise);
    }
}

pub(super) fn run_of<S: 'static>(service: &S) -> Option<Arc<Run>> {
    BUILT.read().get(&TypeId::of::<S>())?(service)
}
