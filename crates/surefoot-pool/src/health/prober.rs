//! The loop that probes one node.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use surefoot::ConfigError;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

use super::Source;
use crate::member::Member;
use crate::pool::Shared;
use crate::task::Task;
use crate::{ActiveChecks, Node};

/// How much of a probe's response is read so that its connection can be used again.
const DRAIN_LIMIT: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Prober {
    checks: Arc<ActiveChecks>,
    permits: Arc<Semaphore>,
    runtime: Handle,
}

impl Prober {
    pub(crate) fn new(checks: ActiveChecks, runtime: Handle) -> Result<Self, ConfigError> {
        checks.check()?;
        Ok(Self { permits: Arc::new(Semaphore::new(checks.concurrency.into())), checks: Arc::new(checks), runtime })
    }

    pub(crate) fn check_node(&self, node: &Node) -> Result<(), ConfigError> {
        self.checks.probe.check_node(node)
    }

    pub(crate) fn start(&self, pool: Weak<Shared>, member: &Arc<Member>) -> Task {
        let (prober, member) = (self.clone(), member.clone());
        Task::spawn(&self.runtime, async move {
            if let Err(error) = prober.check_node(&member.node) {
                return tracing::warn!(%error, "a discovered node is not probed");
            }
            loop {
                prober.probe(&pool, &member).await;
                let is_healthy = member.vitals.standing.lock().is_healthy();
                sleep(prober.checks.pause(is_healthy)).await;
            }
        })
    }

    async fn probe(&self, pool: &Weak<Shared>, member: &Member) {
        let _permit = self.permits.acquire().await;
        let era = member.vitals.standing.lock().era();
        let by = Instant::now() + self.checks.timeout;
        // Were a panic to end this task, an unhealthy node would never be readmitted.
        let probe = AssertUnwindSafe(self.checks.probe.run(&member.node, &self.checks, by)).catch_unwind();
        let Ok(Some((verdict, body))) = probe.await else { return };
        if let Some((pool, verdict)) = pool.upgrade().zip(verdict) {
            pool.record(member, era, Source::Probe(&self.checks), verdict);
        }
        _ = timeout_at(by, body.bytes(DRAIN_LIMIT)).await;
    }
}
