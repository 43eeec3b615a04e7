//! One node's health, as a function of the verdicts on it.

use std::time::Duration;

use tokio::time::Instant;

use super::Counts;
use crate::{ActiveChecks, PassiveChecks, Verdict};

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Probe(&'a ActiveChecks),
    Traffic(&'a PassiveChecks),
    Trial,
}

#[derive(Clone, Copy)]
pub(crate) struct Pauses {
    pub(super) first: Duration,
    pub(super) max: Duration,
}

#[derive(Default)]
pub(crate) struct Standing {
    /// Counts the changes of health. Work that began before the latest says nothing about now.
    era: u64,
    /// Kept apart, so that a node which serves traffic can still be drained through its probe.
    probes: Counts,
    traffic: Counts,
    ejection: Option<Ejection>,
}

struct Ejection {
    pause_began: Instant,
    failed_trials: u32,
}

impl Ejection {
    fn trial_due(&self, pauses: Pauses) -> Instant {
        self.pause_began + pauses.first.saturating_mul(2_u32.saturating_pow(self.failed_trials)).min(pauses.max)
    }
}

impl Standing {
    pub(crate) fn era(&self) -> u64 {
        self.era
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.ejection.is_none()
    }

    pub(crate) fn trial_due(&self, pauses: Pauses) -> Option<Instant> {
        self.ejection.as_ref().map(|ejection| ejection.trial_due(pauses))
    }

    /// Starts the pause again, and returns its end.
    pub(crate) fn start_trial(&mut self, now: Instant, pauses: Pauses) -> Option<Instant> {
        self.ejection.iter_mut().for_each(|ejection| ejection.pause_began = now);
        self.trial_due(pauses)
    }

    /// Returns whether the node's health, or the time of its next trial, has changed.
    pub(crate) fn record(&mut self, era: u64, source: Source<'_>, verdict: Verdict) -> bool {
        if era != self.era {
            return false;
        }
        let is_success = verdict == Verdict::Healthy;
        let is_decisive = match (source, &mut self.ejection) {
            (Source::Probe(checks), _) => count(&mut self.probes, checks.thresholds(), verdict),
            (Source::Traffic(checks), _) => count(&mut self.traffic, checks.thresholds(), verdict),
            (Source::Trial, Some(ejection)) if !is_success => {
                ejection.failed_trials = ejection.failed_trials.saturating_add(1);
                ejection.pause_began = Instant::now();
                return true;
            }
            (Source::Trial, _) => is_success,
        };
        let flips = is_decisive && is_success != self.is_healthy();
        if flips {
            let ejection = (!is_success).then(|| Ejection { pause_began: Instant::now(), failed_trials: 0 });
            *self = Self { era: era + 1, ejection, ..Self::default() };
        }
        flips
    }
}

/// Returns whether the verdict's run has reached its threshold. Failures of different kinds do not
/// break each other's runs, or a node that fails in two ways would never be ejected.
fn count(runs: &mut Counts, thresholds: Counts, verdict: Verdict) -> bool {
    let (successes, failures) = runs.split_at_mut(1);
    if verdict == Verdict::Healthy { failures } else { successes }.fill(0);
    let kind = verdict as usize;
    runs[kind] = runs[kind].saturating_add(1);
    thresholds[kind] > 0 && runs[kind] >= thresholds[kind]
}
