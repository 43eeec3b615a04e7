//! What a caller learns about a call.

mod decision;
mod ending;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Response};
use tokio::time::Instant;

pub use self::decision::{Decision, Reason};
pub use self::ending::{Ending, Phase};
use crate::{ErrorKind, Operation};

/// What is known about a request's effect at the upstream, from least doubt to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    /// No attempt was processed. Sending the request again cannot repeat an effect.
    NotProcessed,
    /// The upstream answered, and its response says what happened.
    Answered,
    /// An attempt may have been applied, and no answer settles whether it was.
    Uncertain,
}

impl Outcome {
    /// A stable `snake_case` name, as used in events and metrics.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotProcessed => "not_processed",
            Self::Answered => "answered",
            Self::Uncertain => "uncertain",
        }
    }

    /// What one attempt's ending shows, with nothing declared about the upstream.
    pub(crate) fn of(ending: Ending, is_read: bool) -> Self {
        match (ending, ending.status()) {
            (Ending::Failed { phase, .. }, _) if phase.is_unprocessed() => Self::NotProcessed,
            // Some servers answer 408 after their handler has started.
            (_, Some(status)) if is_read || !(status.is_server_error() || status == 408) => Self::Answered,
            _ => Self::Uncertain,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.as_str().replace('_', " "))
    }
}

/// A call's outcome, its attempts and why it stopped.
///
/// Get it with [`Report::of`] or [`Error::report`](crate::Error::report). Its `Display` is a
/// timeline with one line for each attempt.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) outcome: Outcome,
    pub(crate) reason: Reason,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) retry_at: Option<Instant>,
    pub(crate) duplicate_risk: bool,
    pub(crate) is_read: bool,
    pub(crate) key: Option<HeaderValue>,
    pub(crate) operation: Option<Operation>,
}

/// One send of a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// When it started, counted from the start of the call.
    pub started: Duration,
    /// How it ended, with the phase of a failure.
    pub ending: Ending,
    /// What it alone shows about the request's effect.
    pub outcome: Outcome,
    /// The node that a pool sent it to.
    pub node: Option<Arc<str>>,
    /// Whether it went to a fallback.
    pub is_fallback: bool,
    /// What followed it, if a layer decided anything.
    pub decision: Option<Decision>,
}

impl Report {
    /// The report of the call that gave this response.
    ///
    /// A call that succeeds at its first attempt stores nothing, and its report is made here. Any
    /// other keeps its `Report` in the response's extensions.
    pub fn of<B>(response: &Response<B>) -> Self {
        let stored = response.extensions().get().cloned();
        stored.unwrap_or_else(|| Self::single(Ending::of_response(response)))
    }

    /// The report of a call, whether it ended in a response or in an error.
    pub fn of_result<B>(result: &Result<Response<B>, crate::Error>) -> Self {
        result.as_ref().map_or_else(|error| error.report().clone(), Self::of)
    }

    /// What is known about the request's effect. Doubt about one attempt stays until the same
    /// upstream settles it: with a success, a key's stored result, or a look-up.
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Why the call stopped.
    #[must_use]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Every attempt, in the order started.
    #[must_use]
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// Whether the call moved to a fallback.
    #[must_use]
    pub fn is_degraded(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.is_fallback)
    }

    /// Whether a write that may have been applied was sent again with no protection, as its
    /// sender had explicitly allowed.
    #[must_use]
    pub fn has_duplicate_risk(&self) -> bool {
        self.duplicate_risk
    }

    /// The earliest time to try again, if the upstream asked for a wait that the call did not take.
    #[must_use]
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// The idempotency key as it was sent. Absent if the first attempt succeeded.
    #[must_use]
    pub fn key(&self) -> Option<&HeaderValue> {
        self.key.as_ref()
    }

    /// What to store in order to resume a keyed write that failed. Absent if the call fell back, or
    /// if its body was not all in memory: for those, use [`Operation::begin`].
    #[must_use]
    pub fn operation(&self) -> Option<&Operation> {
        self.operation.as_ref()
    }

    /// The report of two calls as one, such as a request and the redirect that it led to.
    #[must_use]
    pub fn preceded_by(self, earlier: &Self) -> Self {
        Self {
            outcome: self.outcome.max(earlier.outcome),
            attempts: earlier.attempts.iter().cloned().chain(self.attempts).collect(),
            duplicate_risk: self.duplicate_risk || earlier.duplicate_risk,
            is_read: self.is_read && earlier.is_read,
            key: earlier.key.clone().or(self.key),
            operation: earlier.operation.clone().or(self.operation),
            ..self
        }
    }

    pub(crate) fn is_read(&self) -> bool {
        self.is_read
    }

    pub(crate) fn single(ending: Ending) -> Self {
        let outcome = Outcome::of(ending, false);
        let attempt =
            Attempt { started: Duration::ZERO, ending, outcome, node: None, is_fallback: false, decision: None };
        Self {
            outcome,
            reason: Self::plain_reason(ending),
            attempts: vec![attempt],
            retry_at: None,
            duplicate_risk: false,
            is_read: false,
            key: None,
            operation: None,
        }
    }

    /// Why a call stopped when no layer had anything to decide.
    pub(crate) fn plain_reason(ending: Ending) -> Reason {
        match ending {
            Ending::Failed { phase: Phase::Body, .. } => Reason::ResponseBegun,
            Ending::Failed { kind: ErrorKind::Deadline, .. } => Reason::NoTimeLeft,
            Ending::Failed { kind: ErrorKind::DuplicateRisk, .. } => Reason::DuplicateRisk,
            Ending::Failed { .. } => Reason::NotRetryable,
            Ending::Status(_) | Ending::Grpc(_) => Reason::Answered,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, attempt) in (1..).zip(&self.attempts) {
            write!(f, "{:>5} ms  attempt {number}", attempt.started.as_millis())?;
            if attempt.is_fallback {
                f.write_str(" (fallback)")?;
            }
            if let Some(node) = &attempt.node {
                write!(f, " to {}", node.escape_debug())?;
            }
            write!(f, ": {}", attempt.ending)?;
            match attempt.decision {
                Some(decision) => writeln!(f, " -> {decision}")?,
                None => writeln!(f)?,
            }
        }
        write!(f, "outcome: {}", self.outcome)?;
        if self.is_degraded() {
            f.write_str(", degraded")?;
        }
        if self.duplicate_risk {
            f.write_str(", duplicate risk")?;
        }
        Ok(())
    }
}
