use std::time::Duration;

use surefoot::{ConfigError, Ending};

use super::{Counts, Pauses, check_span, check_statuses, setters};
use crate::{Verdict, require};

/// Settings for judging nodes by the traffic that they serve.
///
/// Each count is of verdicts with none of the opposite sense in between, and a count of 0 ignores
/// that verdict. A caller's deadline, its cancellation and a failure of its request body are never
/// held against a node; an attempt timeout is. A gRPC status counts as the HTTP status that means
/// the same.
///
/// In a pool without active checks, an unhealthy node gets one request as a trial after a pause. If
/// it answers with anything but an unhealthy status it is back, and otherwise the pause doubles.
///
/// In a file, every field is optional and named after its method:
/// `{ "http_failures": 3, "first_pause": "500ms" }`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(default, deny_unknown_fields))]
#[must_use]
pub struct PassiveChecks {
    healthy_statuses: Option<Vec<u16>>,
    unhealthy_statuses: Vec<u16>,
    successes: u32,
    http_failures: u32,
    tcp_failures: u32,
    timeouts: u32,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    first_pause: Duration,
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    max_pause: Duration,
}

impl Default for PassiveChecks {
    fn default() -> Self {
        Self {
            healthy_statuses: None,
            unhealthy_statuses: vec![500, 502, 503, 504],
            successes: 5,
            http_failures: 5,
            tcp_failures: 2,
            timeouts: 7,
            first_pause: Duration::from_secs(5),
            max_pause: Duration::from_secs(300),
        }
    }
}

impl PassiveChecks {
    setters! {
        /// How many successes restore a node that is used because the pool fails open. The default is 5.
        successes: u32,
        /// How many unhealthy statuses make a node unhealthy. The default is 5.
        http_failures: u32,
        /// How many failed connections do. The default is 2.
        tcp_failures: u32,
        /// How many timeouts do. The default is 7.
        timeouts: u32,
        /// The pause before an unhealthy node's first trial. The default is 5 s.
        first_pause: Duration,
        /// The longest that the pause grows. The default is 5 minutes.
        max_pause: Duration,
    }

    /// The statuses that are a success. One in neither list then counts for nothing. By default
    /// every status that is not unhealthy is a success.
    pub fn healthy_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { healthy_statuses: Some(statuses.into_iter().collect()), ..self }
    }

    /// The statuses that are a failure, even if also listed as healthy. The default is 500, 502, 503
    /// and 504.
    pub fn unhealthy_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { unhealthy_statuses: statuses.into_iter().collect(), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Pauses { first, max } = self.pauses();
        check_span("first_pause", first)?;
        check_span("max_pause", max)?;
        require!(first <= max, "first_pause ({first:?}) is above max_pause ({max:?}); raise max_pause");
        check_statuses(self.unhealthy_statuses.iter().chain(self.healthy_statuses.iter().flatten()))
    }

    pub(crate) fn pauses(&self) -> Pauses {
        Pauses { first: self.first_pause, max: self.max_pause }
    }

    pub(crate) fn judge(&self, ending: Ending, is_trial: bool) -> Option<Verdict> {
        Verdict::of(ending, |status| match &self.healthy_statuses {
            _ if self.http_failures > 0 && self.unhealthy_statuses.contains(&status) => Some(Verdict::Unhealthy),
            Some(healthy) if !is_trial && !healthy.contains(&status) => None,
            _ => Some(Verdict::Healthy),
        })
    }

    pub(super) fn thresholds(&self) -> Counts {
        [self.successes, self.http_failures, self.tcp_failures, self.timeouts]
    }
}
