//! A write's identity within one call.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Request};
use tokio::time::Instant;

use super::age::Age;
use super::operation::Attached;
use super::turn::Turn;
use super::value::Value;
use super::{Fingerprint, Operation, Provider, Recovery, Retention};
use crate::Outcome;
use crate::call::Entry;
use crate::nanos::Nanos;
use crate::spares::Spares;

thread_local! {
    static SPARES: Spares<Box<Key>> = const { Spares::new() };
}

pub(crate) struct Key {
    pub(super) provider: Provider,
    /// `None` for an operation at an upstream without keys.
    value: Option<Value>,
    /// Whether Surefoot made it up and no earlier call has sent it.
    pub(super) is_fresh: bool,
    age: Age,
    /// What other calls of the same operation left.
    pub(crate) earlier: Outcome,
    /// When the last of them that may have sent it ended.
    pub(crate) quiet_since: Instant,
    risk_accepted: bool,
    /// Whether the caller had the operation before this call, and so may have stored it.
    pub(crate) is_stored: bool,
    turn: Option<Turn>,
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
        drop(request.headers_mut().try_insert(header, value));
    }
}

#[cold]
fn take_up(entry: &mut Entry<'_>, Attached(operation, provider): Attached) {
    if let Some(Key { is_stored: true, turn: Some(turn), earlier, .. }) = entry.scope().key_mut() {
        *earlier = turn.go_on().max(*earlier);
        return;
    }
    let mut progress = operation.0.progress.lock();
    let not_before = entry.now() + progress.observe(&provider).into();
    let (turn, earlier) = Turn::begin(&operation, &mut progress);
    let key = Key {
        provider,
        value: operation.0.key.clone().map(Value::Known),
        is_fresh: operation.0.is_generated && earlier == Outcome::NotProcessed,
        age: progress.age,
        earlier,
        quiet_since: progress.quiet_since,
        risk_accepted: std::mem::take(&mut progress.risk_accepted),
        is_stored: true,
        turn: Some(turn),
    };
    entry.state.is_eventful = true;
    entry.scope().key = Some(Box::new(key));
    let rare = entry.scope().rare_mut();
    rare.not_before = rare.not_before.max(not_before);
}

impl Key {
    #[inline]
    pub(super) fn new(provider: &Provider, value: Value, now: Instant) -> Box<Self> {
        match Spares::take(&SPARES).filter(|spare| Arc::ptr_eq(&spare.provider.0, &provider.0)) {
            Some(mut spare) => {
                *spare = Self::unsent(spare.provider, value, now);
                spare
            }
            None => Box::new(Self::unsent(provider.clone(), value, now)),
        }
    }

    /// Leaves its room and its provider to a later key. An operation's turn must end now.
    pub(crate) fn keep_as_spare(mut self: Box<Self>) {
        (self.value, self.turn) = (None, None);
        Spares::keep(&SPARES, self);
    }

    #[inline(always)]
    fn unsent(provider: Provider, value: Value, now: Instant) -> Self {
        Self {
            age: Age::zero(provider.0.clock.just_before(now), now),
            provider,
            is_fresh: value.is_generated(),
            value: Some(value),
            earlier: Outcome::NotProcessed,
            quiet_since: now,
            risk_accepted: false,
            is_stored: false,
            turn: None,
        }
    }

    pub(crate) fn has_value(&self) -> bool {
        self.value.is_some()
    }

    pub(crate) fn value(&self) -> Option<HeaderValue> {
        self.value.as_ref().map(|value| value.header(&self.provider))
    }

    fn header(&self) -> Option<(&HeaderName, HeaderValue)> {
        self.provider.0.header.as_ref().zip(self.value())
    }

    /// The next step, for a write with this much doubt that would leave `delay` from now.
    #[inline]
    pub(crate) fn recovery(&self, doubt: Outcome, wait: Nanos, delay: Nanos) -> Recovery {
        // Reading the clocks is the costly part, and a first send does not need them.
        let retention = if doubt == Outcome::NotProcessed { Retention::Unknown } else { self.retention(delay) };
        Recovery::decide(doubt, wait.duration(), retention, false)
    }

    /// The retention when a request arrives that leaves `delay` from now.
    pub(crate) fn retention(&self, delay: Nanos) -> Retention {
        if self.value.is_some() { self.age.retention(&self.provider, delay.duration()) } else { Retention::Unknown }
    }

    /// The doubt from other calls that still stands in this one's way.
    pub(crate) fn unwaived_doubt(&self) -> Outcome {
        if self.risk_accepted { Outcome::NotProcessed } else { self.earlier }
    }

    /// Whether only the user's consent lets this call be sent.
    #[inline]
    pub(crate) fn relies_on_waiver(&self) -> bool {
        self.risk_accepted && self.recovery(self.earlier, Nanos::ZERO, Nanos::ZERO) == Recovery::Reconcile
    }

    /// Whether another call may have sent the operation while this one was running.
    pub(crate) fn is_contested(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| !turn.is_alone())
    }

    /// A look-up has shown that nothing was applied. The key keeps its age, because an upstream may
    /// count its retention from a request that failed.
    pub(crate) fn start_over(&mut self) {
        self.earlier = Outcome::NotProcessed;
    }

    /// A key that we generated means nothing to a fallback.
    pub(crate) fn withdraw_from(&self, headers: &mut HeaderMap) {
        if let Some((header, _)) = self.header().filter(|_| self.is_fresh) {
            headers.remove(header);
        }
    }

    pub(crate) fn operation(&self) -> Option<&Operation> {
        self.turn.as_ref().map(|turn| &turn.operation)
    }

    pub(super) fn become_operation(&mut self, fingerprint: Fingerprint) {
        let operation = Operation::new(&self.provider, self.value(), self.is_fresh, fingerprint, self.age);
        self.turn = Some(Turn::begin(&operation, &mut operation.0.progress.lock()).0);
    }

    pub(crate) fn update_operation(&self, outcome: Outcome, wait: Nanos, has_sent: bool) {
        if let Some(turn) = &self.turn {
            turn.end(&self.provider, outcome, wait, has_sent);
        }
    }
}
