use http::Response;
use surefoot::{Body, Ending, Error, ErrorKind, Phase, Report};
use tower::BoxError;

/// A stack's own word on what a node cannot see: dials that failed, and which timeout expired.
///
/// The drills take it from Surefoot's [`Report`]. Any other stack can put one in its responses'
/// extensions. With neither, only the attempts that reach a node are counted, and a timeout is
/// known only by how long it took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub(super) attempts: usize,
    pub(super) expired: Option<Phase>,
}

impl Account {
    /// A call of this many attempts, and the phase in which one first timed out, if any did.
    #[must_use]
    pub fn new(attempts: usize, expired: Option<Phase>) -> Self {
        Self { attempts, expired }
    }

    pub(super) fn of(answer: &Result<Response<Body>, BoxError>) -> Self {
        match answer {
            Ok(response) => response.extensions().get().copied().unwrap_or_else(|| Self::read(&Report::of(response))),
            Err(error) => error.downcast_ref().map(Error::report).map(Self::read).unwrap_or_default(),
        }
    }

    fn read(report: &Report) -> Self {
        let expired = report.attempts().iter().find_map(|attempt| match attempt.ending {
            Ending::Failed { kind: ErrorKind::Timeout | ErrorKind::Deadline, phase } => Some(phase),
            _ => None,
        });
        Self::new(report.attempts().len(), expired)
    }
}
