use std::fmt;
use std::time::Duration;

/// What followed an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Send the request to the same upstream again.
    Retry {
        /// How long to wait first.
        wait: Duration,
        /// Why another attempt is safe and useful.
        reason: Reason,
    },
    /// Send the request to the fallback.
    FallBack(Reason),
    /// Start a second attempt while this one is still running.
    Hedge,
    /// Give the caller this attempt's response or error.
    Stop(Reason),
}

impl Decision {
    /// Why it was taken.
    #[must_use]
    pub fn reason(self) -> Reason {
        match self {
            Self::Retry { reason, .. } | Self::FallBack(reason) | Self::Stop(reason) => reason,
            Self::Hedge => Reason::Slow,
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { wait, .. } if wait.is_zero() => f.write_str("retry at once"),
            Self::Retry { wait, .. } => write!(f, "retry after {} ms", wait.as_millis()),
            Self::FallBack(_) => f.write_str("fall back"),
            Self::Hedge => f.write_str("hedge"),
            Self::Stop(_) => f.write_str("stop"),
        }?;
        write!(f, ": {}", self.reason())
    }
}

macro_rules! reasons {
    ($($name:ident, $label:literal, $text:literal;)+) => {
        /// Why a request was, or was not, sent again.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = concat!("Because ", $text, ".")] $name,)+
        }

        impl Reason {
            /// A stable `snake_case` name, as used in events and metrics.
            #[must_use]
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $label,)+
                }
            }
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)+
                })
            }
        }
    };
}

reasons! {
    NotProcessed, "not_processed", "the request was not processed";
    SafeToRepeat, "safe_to_repeat", "the request is safe to repeat";
    KeyRetained, "key_retained", "the upstream still retains the idempotency key";
    NotApplied, "not_applied", "a look-up showed that the write was not applied";
    WaitHonoured, "wait_honoured", "the upstream said when to try again";
    CustomRule, "custom_rule", "a custom rule asked for it";
    Slow, "slow", "the attempt is slower than the hedge delay";
    DuplicateRiskAccepted, "duplicate_risk_accepted", "the risk of a second effect was accepted";

    Answered, "answered", "the upstream answered";
    MayHaveBeenApplied, "may_have_been_applied", "the write may have been applied";
    NotRetryable, "not_retryable", "no rule retries this failure";
    WaitRequested, "wait_requested", "the upstream asked for a wait that no layer here takes";
    WaitTooLong, "wait_too_long", "the requested wait is above the maximum";
    NoTimeLeft, "no_time_left", "too little time is left for a useful attempt";
    RetryTimeSpent, "retry_time_spent", "the time allowed for retries is spent";
    AttemptsSpent, "attempts_spent", "the call has used the attempts it may";
    BudgetSpent, "budget_spent", "the destination's retry budget is spent";
    BodyNotReplayable, "body_not_replayable", "the request's body cannot be replayed";
    RequestBodyFailed, "request_body_failed", "the request's own body failed";
    ResponseBegun, "response_begun", "the response had begun";
    FellBack, "fell_back", "the call has moved to its fallback";
    NotReady, "not_ready", "the service failed while getting ready";
    RetriedElsewhere, "retried_elsewhere", "another hop owns the retries of this request";
    UpstreamForbids, "upstream_forbids", "the upstream said not to retry";
    DuplicateRisk, "duplicate_risk", "the write may have been applied, and no key or look-up rules out a second effect";
    Reconciled, "reconciled", "a look-up found that the write was applied";
    KeyMismatch, "key_mismatch", "the idempotency key was first used with other parameters";
}

impl Reason {
    /// When several layers stop a call, the reason that ranks highest tells the caller most.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::NotRetryable | Self::WaitRequested => 0,
            Self::DuplicateRisk => 2,
            Self::KeyMismatch | Self::Reconciled => 3,
            _ => 1,
        }
    }
}
