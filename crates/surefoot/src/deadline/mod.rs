//! One clock for a whole call.

mod layer;

use std::time::Duration;

use tokio::time::Instant;

pub use self::layer::DeadlineLayer;
use crate::inbound::Hop;
use crate::nanos::Nanos;

tokio::task_local! {
    static CURRENT: Option<Deadline>;
}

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
    covers_body: bool,
}

impl Deadline {
    /// A deadline this long from now.
    #[must_use]
    pub fn after(duration: Duration) -> Self {
        Self { origin: Instant::now(), after: duration.into(), covers_body: true }
    }

    /// Stops the clock when the response's headers arrive.
    #[must_use]
    pub fn headers_only(self) -> Self {
        Self { covers_body: false, ..self }
    }

    /// The deadline that a call made here would inherit: that of the layers that this code runs
    /// under, less their reserve.
    #[must_use]
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.try_get().ok().flatten()
    }

    /// The time until the deadline, or zero if it has passed.
    #[must_use]
    pub fn time_left(self) -> Duration {
        (self.after - Nanos::since(self.origin)).duration()
    }

    pub(crate) fn covers_body(self) -> bool {
        self.covers_body
    }

    #[inline]
    pub(crate) fn within(origin: Instant, after: Nanos, covers_body: bool) -> Option<Self> {
        (after != Nanos::NEVER).then_some(Self { origin, after, covers_body })
    }

    /// The limits for a response's head and body, on the clock of a call that began at `start`.
    pub(crate) fn counted_from(self, start: Instant) -> (Nanos, Nanos) {
        let head = match start.checked_duration_since(self.origin) {
            Some(spent) => self.after - spent.into(),
            None => self.after + (self.origin - start).into(),
        };
        (head, if self.covers_body { head } else { Nanos::NEVER })
    }

    pub(crate) fn scope<F: Future>(deadline: Option<Self>, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(deadline, future)
    }

    #[inline]
    pub(crate) fn sync_scope<T>(deadline: Option<Self>, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(deadline, work)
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

/// Runs `future` as if no request were being served: its calls inherit nothing. To let it outlive
/// the handler, spawn it instead, which inherits nothing either.
pub fn detach<F: Future>(future: F) -> impl Future<Output = F::Output> {
    Deadline::scope(None, Hop::scope(None, future))
}
