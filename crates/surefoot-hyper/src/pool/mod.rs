//! Open connections, by origin.
//!
//! hyper-util's pools do not fit. Its legacy client costs a third of a call, and hides the moment
//! of checkout. Of its composable parts, `cache` has no cap or idle timeout and takes back
//! connections that are still busy, `negotiate` allocates an error for each HTTP/1 request, and the
//! types of those two and of `map` cannot be named, so every use would be boxed.

mod host;
mod idle;
mod lease;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use self::host::Host;
pub(crate) use self::{idle::Limits, lease::Lease};
use crate::{dialer::Dialer, origin::Origin};

/// Dropping it closes the idle connections, and each of the others when its exchange ends.
pub(crate) struct Pool(Arc<Common>);

struct Common {
    /// A host lives as long as its connections and requests do, and then removes itself.
    hosts: Mutex<HashMap<Origin, Weak<Host>>>,
    dialer: Dialer,
    limits: Limits,
}

impl Pool {
    pub(crate) fn new(dialer: Dialer, limits: Limits) -> Self {
        Self(Arc::new(Common { hosts: Mutex::default(), dialer, limits }))
    }

    pub(crate) fn host(&self, origin: Origin) -> Arc<Host> {
        let mut hosts = self.0.hosts.lock();
        hosts.get(&origin).and_then(Weak::upgrade).unwrap_or_else(|| {
            let host = Arc::new(Host::new(origin.clone(), self.0.clone()));
            hosts.insert(origin, Arc::downgrade(&host));
            host
        })
    }
}

impl Common {
    fn forget(&self, origin: &Origin) {
        let mut hosts = self.hosts.lock();
        // A new host may have taken the place already.
        if hosts.get(origin).is_some_and(|host| host.strong_count() == 0) {
            hosts.remove(origin);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let hosts = std::mem::take(&mut *self.0.hosts.lock());
        hosts.values().filter_map(Weak::upgrade).for_each(|host| host.close());
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = self.0.hosts.lock().len();
        f.debug_struct("Pool").field("hosts", &hosts).field("limits", &self.0.limits).finish_non_exhaustive()
    }
}
