//! Which nodes are fit to serve.

mod active;
mod passive;
mod probe;
mod prober;
mod publish;
mod standing;

use std::time::Duration;

use surefoot::{ConfigError, Ending, ErrorKind, Phase};

pub use self::active::ActiveChecks;
pub use self::passive::PassiveChecks;
pub use self::probe::Probe;
pub(crate) use self::prober::Prober;
pub use self::publish::Health;
pub(crate) use self::publish::{News, Publisher};
pub(crate) use self::standing::{Pauses, Source, Standing};
use crate::require;

/// What one probe, or one attempt, shows about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It is serving. Counts towards `successes`.
    Healthy,
    /// It answered that it is not serving. Counts towards `http_failures`.
    Unhealthy,
    /// The connection could not be made, or broke. Counts towards `tcp_failures`.
    Unreachable,
    /// It did not answer in time. Counts towards `timeouts`.
    TimedOut,
}

impl Verdict {
    /// `None` if the ending is the caller's doing or this process's, or `by_status` has no view.
    fn of(ending: Ending, by_status: impl FnOnce(u16) -> Option<Self>) -> Option<Self> {
        match ending {
            Ending::Failed { phase: Phase::Queue, .. } => None,
            Ending::Failed { kind: ErrorKind::Timeout, .. } => Some(Self::TimedOut),
            Ending::Failed { kind: ErrorKind::Network | ErrorKind::Other, .. } => Some(Self::Unreachable),
            _ => by_status(ending.status()?.as_u16()),
        }
    }
}

/// How many of each verdict, in the order of its variants.
type Counts = [u32; 4];

fn check_statuses<'a>(statuses: impl IntoIterator<Item = &'a u16>) -> Result<(), ConfigError> {
    for status in statuses {
        require!((100..600).contains(status), "{status} is not an HTTP status");
    }
    Ok(())
}

fn check_span(name: &str, span: Duration) -> Result<(), ConfigError> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    require!(
        !span.is_zero() && span <= YEAR,
        "a health check's {name} must be above 0 and at most a year, not {span:?}"
    );
    Ok(())
}

/// Builder methods that each set the field of the same name.
macro_rules! setters {
    ($($(#[$doc:meta])+ $field:ident: $type:ty,)+) => {
        $($(#[$doc])+
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $field.into(), ..self }
        })+
    };
}
use setters;
