use std::sync::Arc;

use parking_lot::Mutex;

use crate::nanos::Nanos;

/// The source of a layer's jitter: the thread's generator, or a seeded one for tests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Jitter(Option<Arc<Mutex<fastrand::Rng>>>);

impl Jitter {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self(Some(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)))))
    }

    pub(crate) fn up_to(&self, most: Nanos) -> Nanos {
        Nanos(self.0.as_ref().map_or_else(|| fastrand::u64(..=most.0), |seeded| seeded.lock().u64(..=most.0)))
    }
}
