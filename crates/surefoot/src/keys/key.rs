//! A write's identity within one call.

use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use tokio::time::Instant;

use super::age::Age;
use super::operation::{Attached, Wait};
use super::{Fingerprint, Operation, Provider, Recovery, Retention};
use crate::call::Entry;
use crate::events::{self, KeyEvent};
use crate::nanos::Nanos;
use crate::{Outcome, Reason};

pub(crate) struct Key {
    pub(super) provider: Provider,
    /// `None` for an operation at an upstream without keys.
    pub(crate) value: Option<HeaderValue>,
    /// Whether this call made it up, so that nobody else can have used it.
    pub(super) is_generated: bool,
    age: Age,
    /// What earlier calls of the same operation left.
    pub(crate) earlier: Outcome,
    pub(crate) quiet_since: Instant,
    risk_accepted: bool,
    /// Whether the caller had the operation before this call, and so may have stored it.
    pub(crate) is_stored: bool,
    /// The operation, and which of its calls this is.
    operation: Option<(Operation, u64)>,
}

/// Lets the call know of an operation that its request carries.
#[inline]
pub(crate) fn take_up_operation(entry: &mut Entry<'_>) {
    if let Some(attached) = entry.request.extensions.get::<Attached>().cloned() {
        take_up(entry, attached);
    }
}

/// Makes a copy of a write fit for a look-up: it shows its key, and sending it on resumes nothing.
pub(crate) fn prepare_for_lookup<B>(key: Option<&Key>, request: &mut Request<B>) {
    request.extensions_mut().remove::<Attached>();
    if let Some((header, value)) = key.and_then(Key::header) {
        drop(request.headers_mut().try_insert(header, value.clone()));
    }
}

#[cold]
fn take_up(entry: &mut Entry<'_>, Attached(operation, provider): Attached) {
    if entry.scope().key().is_some_and(|key| key.is_stored) {
        return;
    }
    let mut progress = operation.0.progress.lock();
    progress.calls += 1;
    progress.age = progress.age.observed(&provider);
    let not_before = entry.now() + progress.wait_left(&provider).into();
    let key = Key {
        earlier: std::mem::replace(&mut progress.outcome, Outcome::Uncertain),
        quiet_since: progress.quiet_since.take().unwrap_or_else(Instant::now),
        risk_accepted: std::mem::take(&mut progress.risk_accepted),
        is_stored: true,
        operation: Some((operation.clone(), progress.calls)),
        age: progress.age,
        ..Key::new(provider, operation.0.key.clone(), false, progress.age.anchor)
    };
    entry.record.mark_eventful();
    let rare = entry.scope().rare_mut();
    (rare.key, rare.not_before) = (Some(key), rare.not_before.max(not_before));
}

impl Key {
    #[inline]
    pub(super) fn new(provider: Provider, value: Option<HeaderValue>, is_generated: bool, now: Instant) -> Self {
        Self {
            age: Age::zero(&provider, now),
            provider,
            value,
            is_generated,
            earlier: Outcome::NotProcessed,
            quiet_since: now,
            risk_accepted: false,
            is_stored: false,
            operation: None,
        }
    }

    fn header(&self) -> Option<(&HeaderName, &HeaderValue)> {
        self.provider.0.header.as_ref().zip(self.value.as_ref())
    }

    /// The next step, for a write with this much doubt that would leave `delay` from now.
    #[inline]
    pub(crate) fn recovery(&self, doubt: Outcome, wait: Nanos, delay: Nanos) -> Recovery {
        // Reading the clocks is the costly part, and a first send does not need them.
        let matters = self.value.is_some() && doubt != Outcome::NotProcessed;
        let retention = if matters { self.age.retention(&self.provider, delay.duration()) } else { Retention::Unknown };
        Recovery::decide(doubt, wait.duration(), retention, false)
    }

    /// The doubt from earlier calls that still stands in this one's way.
    pub(crate) fn unwaived_doubt(&self) -> Outcome {
        if self.risk_accepted { Outcome::NotProcessed } else { self.earlier }
    }

    /// Whether only the user's consent lets this call be sent.
    #[inline]
    pub(crate) fn relies_on_waiver(&self) -> bool {
        self.risk_accepted && self.recovery(self.earlier, Nanos::ZERO, Nanos::ZERO) == Recovery::Reconcile
    }

    /// A look-up has shown that nothing was applied, so the next send is the first again.
    pub(crate) fn start_over(&mut self) {
        (self.earlier, self.age) = (Outcome::NotProcessed, Age::zero(&self.provider, Instant::now()));
    }

    /// A key that we generated means nothing to a fallback.
    pub(crate) fn withdraw_from(&self, headers: &mut HeaderMap) {
        if let Some((header, _)) = self.header().filter(|_| self.is_generated) {
            headers.remove(header);
        }
    }

    pub(crate) fn operation(&self) -> Option<&Operation> {
        self.operation.as_ref().map(|(operation, _)| operation)
    }

    pub(super) fn become_operation(&mut self, fingerprint: Fingerprint) {
        self.operation = Some((Operation::new(&self.provider, self.value.clone(), fingerprint, self.age), 0));
    }

    pub(crate) fn update_operation(&self, outcome: Outcome, wait: Nanos, has_sent: bool) {
        let Some((operation, call)) = &self.operation else { return };
        let mut progress = operation.0.progress.lock();
        if Nanos::from(progress.wait_left(&self.provider)) < wait {
            progress.wait = Wait::of(wait, &self.provider);
        }
        if progress.calls == *call {
            (progress.outcome, progress.age) = (outcome, self.age.observed(&self.provider));
            progress.quiet_since = Some(if has_sent { Instant::now() } else { self.quiet_since });
        }
    }

    fn is_replay(&self, headers: &HeaderMap) -> bool {
        flag(headers, self.provider.0.replayed.as_ref()) == Some(true)
    }

    /// The same status on a key's very first use is the application's own.
    fn is_still_running(&self, status: StatusCode, headers: &HeaderMap, was_sent_before: bool) -> bool {
        let profile = &self.provider.0;
        let invited = !profile.retries_only_when_told || flag(headers, profile.should_retry.as_ref()) == Some(true);
        (was_sent_before || !self.is_generated)
            && self.value.is_some()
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
        if self.is_replay(headers) {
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
        let profile = self.value.as_ref().map(|_| &self.provider.0)?;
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

fn flag(headers: &HeaderMap, name: Option<&HeaderName>) -> Option<bool> {
    let value = headers.get(name?)?.as_bytes().trim_ascii();
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, flag)| value.eq_ignore_ascii_case(word.as_bytes()).then_some(flag))
}
