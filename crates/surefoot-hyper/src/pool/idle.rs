//! One host's connections that can take a request.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::connection::{Connection, Info};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) max_idle: usize,
    pub(crate) idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_idle: usize::MAX, idle_timeout: Duration::from_secs(90) }
    }
}

pub(super) struct Idle {
    /// Each with the time of its last use. The newest is last and goes first, so that a surplus expires.
    connections: VecDeque<(Connection, Instant)>,
    limits: Limits,
}

impl Idle {
    pub(super) fn new(limits: Limits) -> Self {
        Self { connections: VecDeque::new(), limits }
    }

    /// An HTTP/2 connection stays here while it is in use.
    pub(super) fn take(&mut self) -> Option<Connection> {
        let now = Instant::now();
        loop {
            let (connection, used) = self.connections.pop_back()?;
            // The idle timer is late in a process that was suspended.
            if connection.is_reusable() && now - used < self.limits.idle_timeout {
                if let Some(shared) = connection.share() {
                    self.connections.push_back((shared, now));
                }
                return Some(connection);
            }
        }
    }

    pub(super) fn put(&mut self, connection: Connection) {
        // Dials that began together can each negotiate HTTP/2, and one is enough.
        if connection.is_http2() && self.connections.iter().any(|(kept, _)| kept.is_http2() && kept.is_reusable()) {
            return;
        }
        self.connections.push_back((connection, Instant::now()));
        if self.connections.len() > self.limits.max_idle {
            self.connections.pop_front();
        }
    }

    /// Drops this connection if it is closed or has been idle too long. Returns the least time
    /// until it could expire.
    pub(super) fn review(&mut self, info: &Arc<Info>) -> Duration {
        let timeout = self.limits.idle_timeout;
        let Some(index) = self.connections.iter().position(|(kept, _)| Arc::ptr_eq(kept.info(), info)) else {
            return timeout;
        };
        let (connection, used) = &self.connections[index];
        let left = timeout.saturating_sub(used.elapsed());
        if left.is_zero() || !connection.is_reusable() {
            self.connections.remove(index);
        }
        left
    }

    /// Drops them all, and any that come later.
    pub(super) fn close(&mut self) {
        self.limits.max_idle = 0;
        self.connections.clear();
    }
}
