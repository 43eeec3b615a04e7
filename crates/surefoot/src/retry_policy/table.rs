//! The default decisions: which failures another attempt can cure.

use http::StatusCode;

use crate::{ErrorKind, Facts, Outcome, Reason, Safety};

/// Returns why to retry, or why not. `patient` is the `client` preset, and `custom` says whether
/// one of the user's rules asks for a retry.
pub(super) fn classify(facts: &Facts<'_>, patient: bool, custom: impl Fn() -> bool) -> Result<Reason, Reason> {
    if let Some(reason) = facts.hopeless().or(facts.veto) {
        return Err(reason);
    }
    let status = facts.ending.status();
    let grounds = facts.grounds();
    if facts.wait_hint.is_some() && facts.ending.is_throttling() {
        return Err(Reason::WaitRequested);
    }

    // A key makes a write as safe as a read, and is pointless unless a lost reply is retried.
    let patient = patient || (facts.keyed && facts.safety == Safety::Write);
    let curable = match (facts.ending.kind(), status) {
        (Some(ErrorKind::Deadline), _) => return Err(Reason::NoTimeLeft),
        _ if facts.outcome == Outcome::NotProcessed || facts.invited => true,
        (Some(ErrorKind::Timeout), _) => patient,
        (Some(_), _) => true,
        (_, Some(StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT)) => patient,
        _ => false,
    };
    match grounds {
        Some(reason) if curable => Ok(reason),
        Some(_) if custom() => Ok(Reason::CustomRule),
        None if facts.outcome == Outcome::Uncertain || custom() => Err(Reason::MayHaveBeenApplied),
        _ => Err(Reason::NotRetryable),
    }
}
