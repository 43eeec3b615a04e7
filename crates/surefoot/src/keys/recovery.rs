//! The recovery decision, which is the same within a call and on resuming an operation.

use std::time::Duration;

use crate::Outcome;

/// How confident we are that the upstream still knows a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Retention {
    /// The key is young enough, by the provider's stated rule and with a margin.
    LikelyRetained,
    /// The key is too old, or too near the end of its retention to be trusted.
    Expired,
    /// There is no key, no stated retention, or no clock to trust.
    Unknown,
}

impl Retention {
    /// Whether a key is retained when a request arrives, at which time it is `age` old.
    #[must_use]
    pub fn on_arrival(age: Option<Duration>, retention: Option<Duration>, margin: Duration) -> Self {
        match age.zip(retention) {
            Some((age, retention)) if age.saturating_add(margin) < retention => Self::LikelyRetained,
            Some(_) => Self::Expired,
            None => Self::Unknown,
        }
    }
}

/// The next step for a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recovery {
    /// Wait this long, as the upstream directed, and then decide again.
    Wait(Duration),
    /// Nothing was processed, so send it.
    Send,
    /// Send it again with the same key and parameters.
    Replay,
    /// Find out whether it was applied before sending anything.
    Reconcile,
    /// Stop. Going on takes [`Operation::accept_duplicate_risk`](crate::Operation::accept_duplicate_risk).
    DuplicateRisk,
}

impl Recovery {
    /// A pure function of the write's outcome so far, the wait still to go, the key's retention on
    /// arrival, and whether a look-up has already failed to tell.
    ///
    /// Timing and identity are separate: a wait proves nothing about the key, nor a key about the wait.
    #[must_use]
    pub fn decide(outcome: Outcome, wait: Duration, retention: Retention, lookup_cannot_tell: bool) -> Self {
        match (outcome, retention) {
            _ if !wait.is_zero() => Self::Wait(wait),
            (Outcome::NotProcessed, _) => Self::Send,
            (_, Retention::LikelyRetained) => Self::Replay,
            _ if lookup_cannot_tell => Self::DuplicateRisk,
            _ => Self::Reconcile,
        }
    }
}
