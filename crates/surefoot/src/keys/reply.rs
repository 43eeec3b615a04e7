//! What a provider's response says about a key.

use http::{HeaderMap, HeaderName, Response, StatusCode};

use super::Key;
use crate::events::{self, KeyEvent};
use crate::http_service::Answer;
use crate::resend::Resending;
use crate::{Body, Decision, Outcome, Provider, Reason};

impl Key {
    #[inline]
    fn is_replay(&self, headers: &HeaderMap) -> bool {
        flag(headers, self.provider.0.replayed.as_ref()) == Some(true)
    }

    /// The same status on a key's very first use is the application's own.
    fn is_still_running(&self, status: StatusCode, headers: &HeaderMap, was_sent_before: bool) -> bool {
        let profile = &self.provider.0;
        let invited = !profile.retries_only_when_told || flag(headers, profile.should_retry.as_ref()) == Some(true);
        (was_sent_before || !self.is_fresh)
            && self.has_value()
            && invited
            && !self.is_replay(headers)
            && profile.still_running.iter().any(|sign| sign.fits_head(status, headers))
    }

    /// Refines a failure's outcome, and says whether it is the operation's final result.
    pub(crate) fn judge(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        outcome: Outcome,
        was_sent_before: bool,
    ) -> (Outcome, bool) {
        if self.is_still_running(status, headers, was_sent_before) {
            events::key(KeyEvent::StillRunning);
            return (Outcome::Uncertain, false);
        }
        (outcome, self.is_replay(headers) && status.is_client_error())
    }

    #[inline]
    pub(crate) fn note_response(&self, headers: &HeaderMap) {
        // Only a metric is at stake, and every success comes through here.
        if cfg!(feature = "metrics") && self.is_replay(headers) {
            events::key(KeyEvent::Replayed);
        }
    }

    /// What the provider says about trying again, if anything.
    pub(crate) fn advice(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        was_sent_before: bool,
    ) -> Option<Result<(), Reason>> {
        let profile = self.has_value().then_some(&self.provider.0)?;
        let is_stored =
            self.is_replay(headers) || (profile.stores_errors && status == StatusCode::INTERNAL_SERVER_ERROR);
        match flag(headers, profile.should_retry.as_ref()) {
            Some(true) => Some(Ok(())),
            Some(false) => Some(Err(Reason::UpstreamForbids)),
            None if profile.retries_only_when_told => Some(Err(Reason::UpstreamForbids)),
            None if is_stored => Some(Err(Reason::NotRetryable)),
            None => self.is_still_running(status, headers, was_sent_before).then_some(Ok(())),
        }
    }
}

/// Stops the call, and says so, if the answer is that its key was first used with other parameters.
pub(crate) async fn stop_on_mismatch(call: &Resending, answer: &mut Answer) -> bool {
    let Ok(response) = answer else { return false };
    let provider = {
        let state = call.record().lock();
        if state.attempts.last().and_then(|attempt| attempt.decision) == Some(Decision::Stop(Reason::KeyMismatch)) {
            return true;
        }
        // A fresh key has had no other parameters, and a fallback's answer is not about this key.
        let scope = state.scope(call.at);
        let is_suspect = |key: &&Key| key.has_value() && !key.is_fresh && !key.is_replay(response.headers());
        let Some(key) = scope.key().filter(is_suspect).filter(|_| scope.left_at.is_none()) else { return false };
        key.provider.clone()
    };
    let is_mismatch = says_parameters_differ(&provider, call, response).await;
    if is_mismatch {
        events::key(KeyEvent::Mismatch);
        call.record().lock().decide(Decision::Stop(Reason::KeyMismatch));
    }
    is_mismatch
}

async fn says_parameters_differ(provider: &Provider, call: &Resending, response: &mut Response<Body>) -> bool {
    for sign in &provider.0.parameters_differ {
        if !sign.fits_head(response.status(), response.headers()) {
            continue;
        }
        let Some(text) = &sign.text else { return true };
        let body = call.in_time(response.body_mut().read_ahead()).await.flatten();
        if String::from_utf8_lossy(body.unwrap_or_default()).to_ascii_lowercase().contains(text) {
            return true;
        }
    }
    false
}

#[inline]
fn flag(headers: &HeaderMap, name: Option<&HeaderName>) -> Option<bool> {
    let value = headers.get(name?)?.as_bytes().trim_ascii();
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, flag)| value.eq_ignore_ascii_case(word.as_bytes()).then_some(flag))
}
