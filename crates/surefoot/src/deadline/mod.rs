//! One clock for a whole call.

mod ambient;
mod layer;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use self::ambient::Ambient;
pub use self::layer::DeadlineLayer;
use crate::inbound::Hop;
use crate::nanos::Nanos;

/// The moment by which a call must be over.
///
/// In a request's extensions it replaces, for that request, both the [`DeadlineLayer`]'s duration
/// and an inherited deadline:
///
/// ```
/// # use std::time::Duration;
/// let export = http::Request::get("http://reports.internal/export")
///     .extension(surefoot::Deadline::after(Duration::from_secs(120)))
///     .body(surefoot::Body::empty())?;
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    origin: Instant,
    after: Nanos,
    /// The limit for the response's body, which is never the earlier.
    body_after: Nanos,
    pub(crate) keeps_inherited: bool,
}

impl Deadline {
    /// A deadline this long from now.
    #[must_use]
    pub fn after(duration: Duration) -> Self {
        Self { origin: Instant::now(), after: duration.into(), body_after: duration.into(), keeps_inherited: false }
    }

    /// Stops the clock when the response's headers arrive.
    #[must_use]
    pub fn headers_only(self) -> Self {
        Self { body_after: Nanos::NEVER, ..self }
    }

    /// Still replaces the layer's duration, but gives way to an inherited deadline that is earlier.
    #[must_use]
    pub fn or_inherited(self) -> Self {
        Self { keeps_inherited: true, ..self }
    }

    /// The deadline that a call made here would inherit: that of the layers that this code runs
    /// under, less their reserve.
    #[must_use]
    #[inline]
    pub fn current() -> Option<Self> {
        Ambient::get()
    }

    /// The time until the deadline, or zero if it has passed.
    #[must_use]
    pub fn time_left(self) -> Duration {
        (self.after - Nanos::since(self.origin)).duration()
    }

    /// The deadline of a request that passes no layer.
    pub(crate) fn in_force(explicit: Option<Self>) -> Option<Self> {
        let inherited = Self::current().filter(|_| explicit.is_none_or(|explicit| explicit.keeps_inherited));
        explicit.into_iter().chain(inherited).min_by_key(|deadline| deadline.after.after(deadline.origin))
    }

    pub(crate) fn covers_body(self) -> bool {
        self.body_after != Nanos::NEVER
    }

    #[inline]
    pub(crate) fn within(origin: Instant, after: Nanos, body_after: Nanos) -> Option<Self> {
        (after != Nanos::NEVER).then_some(Self { origin, after, body_after, keeps_inherited: false })
    }

    /// The limits for a response's head and body, on the clock of a call that began at `start`.
    pub(crate) fn counted_from(self, start: Instant) -> (Nanos, Nanos) {
        let shift = |after: Nanos| match start.checked_duration_since(self.origin) {
            Some(spent) => after - spent.into(),
            None => after + (self.origin - start).into(),
        };
        (shift(self.after), shift(self.body_after))
    }
}

/// Carries the current deadline, and what the caller said about retries, into a spawned task.
///
/// ```
/// # async fn look_up_stock() {}
/// # async fn handler() {
/// let stock = tokio::spawn(surefoot::inherit(look_up_stock()));
/// # }
/// ```
pub fn inherit<F: Future>(future: F) -> impl Future<Output = F::Output> {
    Deadline::scope(Deadline::current(), Hop::scope(Hop::current(), future))
}

/// Frees `future` from the current deadline, for work that must finish even if the caller has gone.
/// What the caller said about retries still holds, also in a spawned task.
pub fn detach<F: Future>(future: F) -> impl Future<Output = F::Output> {
    Deadline::scope(None, Hop::scope(Hop::current(), future))
}
