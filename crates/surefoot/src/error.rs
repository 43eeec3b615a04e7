use std::fmt;

use http::StatusCode;
use tower::BoxError;

use crate::call::CallId;
use crate::cast::cast;
use crate::{Ending, Outcome, Phase, Report};

/// The one error type of every layer and transport.
///
/// [`kind`](Self::kind) says what went wrong, [`report`](Self::report) whether the request may
/// have been applied, and [`source`](std::error::Error::source) is the underlying error, unchanged.
///
/// Its message says whether the request is safe to send again. To pass it on to your own caller,
/// whose request may have had other effects, format it with `{:#}`, which never says so.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    phase: Phase,
    source: Option<BoxError>,
    report: Report,
    /// The call that `phase` is about. `None` means whichever call receives the error.
    call: Option<CallId>,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The connection could not be made, or broke.
    Network,
    /// A connect, send, read or attempt timeout expired.
    Timeout,
    /// The call ran out of time.
    Deadline,
    /// The request was turned away locally: by load shedding, a cool-down or an open circuit.
    Overloaded,
    /// The request's own body failed.
    RequestBody,
    /// The request cannot be sent as it is, such as one with no host.
    InvalidRequest,
    /// A body is longer than the limit given to [`Body::bytes`](crate::Body::bytes).
    BodyTooLarge,
    /// A resumed [`Operation`](crate::Operation) was not sent, because it may already have been
    /// applied and nothing rules out a second effect.
    DuplicateRisk,
    /// The attempt's future was dropped. Appears in reports and events only.
    Cancelled,
    /// An error that Surefoot does not recognise.
    Other,
}

impl ErrorKind {
    /// The status that a server answers with when its work fails this way. Never 408, which
    /// invites clients to repeat a request.
    #[must_use]
    pub fn status(self) -> StatusCode {
        match self {
            Self::Timeout | Self::Deadline => StatusCode::GATEWAY_TIMEOUT,
            Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::RequestBody => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Network => "the connection failed",
            Self::Timeout => "the attempt timed out",
            Self::Deadline => "the call ran out of time",
            Self::Overloaded => "the request was turned away",
            Self::RequestBody => "the request's body failed",
            Self::InvalidRequest => "the request cannot be sent as it is",
            Self::BodyTooLarge => "the body is too long",
            Self::DuplicateRisk => "the risk of a second effect stopped the request",
            Self::Cancelled => "the attempt was cancelled",
            Self::Other => "the service failed",
        }
    }
}

impl Error {
    /// An error of a service that knows how far its request got.
    ///
    /// Name a phase that [proves nothing was processed](Phase::is_unprocessed) only with proof:
    /// writes are sent again on it.
    pub fn new(kind: ErrorKind, phase: Phase, source: impl Into<BoxError>) -> Self {
        let mut error = Self::bare(kind, phase);
        error.0.source = Some(source.into());
        error
    }

    /// Marks an error as proof that the request was not processed, so that even a write is retried.
    pub fn not_processed(source: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Network, Phase::Connect, source)
    }

    /// What went wrong.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// How far the last attempt got. Earlier attempts may have got further, so take the call's
    /// outcome from [`report`](Self::report).
    #[must_use]
    pub fn phase(&self) -> Phase {
        self.0.phase
    }

    /// The call's outcome, its attempts and why it stopped.
    #[must_use]
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// Gives up the underlying error.
    #[must_use]
    pub fn into_source(self) -> Option<BoxError> {
        self.0.source
    }

    /// Makes this the error of a call that followed another, such as a redirect's second leg. It
    /// then no longer proves that nothing was processed.
    #[must_use]
    pub fn preceded_by(mut self, earlier: &Report) -> Self {
        self.0.report = self.0.report.preceded_by(earlier);
        self.about(CallId::OTHER)
    }

    pub(crate) fn bare(kind: ErrorKind, phase: Phase) -> Self {
        let report = Report::single(Ending::Failed { kind, phase });
        Self(Box::new(Inner { kind, phase, source: None, report, call: None }))
    }

    /// Takes over the error of any service's call, as the layers do. One of ours is not nested, and
    /// tower's load shedding and timeouts are recognised. Any other counts as possibly sent.
    #[inline]
    pub fn adopt(error: impl Into<BoxError> + 'static) -> Self {
        cast(error).unwrap_or_else(|error| Self::from_boxed(error.into()))
    }

    /// Only the outermost error counts: one further down the chain may be about another request.
    fn from_boxed(error: BoxError) -> Self {
        match error.downcast() {
            Ok(ours) => *ours,
            Err(error) if error.is::<tower::load_shed::error::Overloaded>() => {
                Self::new(ErrorKind::Overloaded, Phase::Queue, error)
            }
            Err(error) if error.is::<tower::timeout::error::Elapsed>() || error.is::<tokio::time::error::Elapsed>() => {
                Self::new(ErrorKind::Timeout, Phase::Unknown, error)
            }
            Err(error) => Self::new(ErrorKind::Other, Phase::Unknown, error),
        }
    }

    /// An error from `poll_ready`, which comes before any request is handed over.
    pub fn unready(error: impl Into<BoxError> + 'static) -> Self {
        let mut error = Self::adopt(error).in_phase(Phase::Queue);
        error.0.call = None;
        error
    }

    pub(crate) fn in_phase(mut self, phase: Phase) -> Self {
        self.0.phase = phase;
        self.0.report = Report::single(self.ending());
        self
    }

    pub(crate) fn ending(&self) -> Ending {
        Ending::Failed { kind: self.0.kind, phase: self.0.phase }
    }

    pub(crate) fn about(mut self, call: CallId) -> Self {
        self.0.call = Some(call);
        self
    }

    /// Makes this an error of the call `ours`. That another call was not processed (a handler's
    /// own, or the second leg of a redirect) proves nothing about this one.
    pub(crate) fn claim(&mut self, ours: CallId) {
        if self.0.call.replace(ours).is_some_and(|call| call != ours) {
            self.0.phase = Phase::Unknown;
        }
    }

    pub(crate) fn set_report(&mut self, report: Report) {
        self.0.report = report;
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (report, is_for_another) = (self.report(), f.alternate());
        // The mistake is the caller's own, and no advice on sending it again can help.
        if let ErrorKind::InvalidRequest | ErrorKind::BodyTooLarge = self.kind() {
            f.write_str(self.kind().describe())?;
            let cause = std::iter::successors(std::error::Error::source(self), |error| error.source()).last();
            return cause.filter(|_| !is_for_another).map_or(Ok(()), |cause| write!(f, ": {cause}"));
        }
        write!(f, "{}", self.ending())?;
        if let attempts @ 2.. = report.attempts().len() {
            write!(f, " (attempt {attempts})")?;
        }
        f.write_str(match report.outcome() {
            Outcome::Uncertain if !report.is_read() => {
                "; the request may have been applied, so check before sending it again"
            }
            _ if is_for_another => "",
            Outcome::NotProcessed => "; the request was not processed, so it is safe to send again",
            Outcome::Answered => "; the upstream had answered, so the request did reach it",
            Outcome::Uncertain => "; it was a read, so it is safe to send again",
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("phase", &self.0.phase)
            .field("outcome", &self.0.report.outcome())
            .field("reason", &self.0.report.reason())
            .field("attempts", &self.0.report.attempts().len())
            .field("source", &self.0.source)
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Lets `?` pass on a request that could not be built.
impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        Self::new(ErrorKind::InvalidRequest, Phase::Queue, error).about(CallId::OTHER)
    }
}
