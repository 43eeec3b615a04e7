use std::time::Duration;

use surefoot::ConfigError;

use super::{Counts, check_span, check_statuses, setters};
use crate::{Probe, Verdict, require};

/// Settings for probing nodes in the background.
///
/// Nodes start healthy. Each count is of verdicts with none of the opposite sense in between, and a
/// failure count of 0 ignores that kind of failure.
///
/// In a file, every field is optional and named after its method:
/// `{ "probe": { "http": { "path": "/health" } }, "interval": "500ms", "timeouts": 2 }`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(default, deny_unknown_fields))]
#[must_use]
pub struct ActiveChecks {
    pub(super) probe: Probe,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    interval: Duration,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    unhealthy_interval: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub(super) timeout: Duration,
    pub(super) concurrency: u16,
    healthy_statuses: Vec<u16>,
    unhealthy_statuses: Option<Vec<u16>>,
    successes: u32,
    http_failures: u32,
    tcp_failures: u32,
    timeouts: u32,
}

impl Default for ActiveChecks {
    /// Probes with `GET /`.
    fn default() -> Self {
        Self::new(Probe::http("/"))
    }
}

impl ActiveChecks {
    /// Runs this probe against each node.
    pub fn new(probe: Probe) -> Self {
        Self {
            probe,
            interval: Duration::from_secs(1),
            unhealthy_interval: None,
            timeout: Duration::from_secs(1),
            concurrency: 10,
            healthy_statuses: (200..400).collect(),
            unhealthy_statuses: None,
            successes: 2,
            http_failures: 5,
            tcp_failures: 2,
            timeouts: 3,
        }
    }

    setters! {
        /// The pause between two probes of a node. The default is 1 s.
        interval: Duration,
        /// The pause while the node is unhealthy, if it differs.
        unhealthy_interval: Duration,
        /// How long a probe may take. The default is 1 s.
        timeout: Duration,
        /// How many probes may run at once. The default is 10.
        concurrency: u16,
        /// How many successes make a node healthy again. The default is 2.
        successes: u32,
        /// How many unhealthy answers make a node unhealthy. The default is 5.
        http_failures: u32,
        /// How many failed connections do. The default is 2.
        tcp_failures: u32,
        /// How many timeouts do. The default is 3.
        timeouts: u32,
    }

    /// The statuses that are a success for an HTTP probe. The default is 200 to 399.
    pub fn healthy_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { healthy_statuses: statuses.into_iter().collect(), ..self }
    }

    /// The statuses that are a failure, even if also listed as healthy. One in neither list then
    /// counts for nothing. By default every status that is not healthy is a failure.
    pub fn unhealthy_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { unhealthy_statuses: Some(statuses.into_iter().collect()), ..self }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        check_span("interval", self.pause(true))?;
        check_span("unhealthy_interval", self.pause(false))?;
        check_span("timeout", self.timeout)?;
        require!(self.concurrency > 0, "a concurrency of 0 would let no probe run");
        require!(
            self.successes > 0 && !self.healthy_statuses.is_empty(),
            "no probe could readmit a node; set successes to at least 1, and list a healthy status"
        );
        check_statuses(self.healthy_statuses.iter().chain(self.unhealthy_statuses.iter().flatten()))?;
        self.probe.check()
    }

    pub(super) fn pause(&self, is_healthy: bool) -> Duration {
        self.unhealthy_interval.filter(|_| !is_healthy).unwrap_or(self.interval)
    }

    pub(super) fn judge(&self, status: u16) -> Option<Verdict> {
        match &self.unhealthy_statuses {
            Some(unhealthy) if unhealthy.contains(&status) => Some(Verdict::Unhealthy),
            _ if self.healthy_statuses.contains(&status) => Some(Verdict::Healthy),
            Some(_) => None,
            None => Some(Verdict::Unhealthy),
        }
    }

    pub(super) fn thresholds(&self) -> Counts {
        [self.successes, self.http_failures, self.tcp_failures, self.timeouts]
    }
}
