//! A *run* is a series of Surefoot layers with nothing between them.
//!
//! Each layer is a [`Rule`]. On a first attempt the services of a run pass the request straight down,
//! and the last one applies all their rules at once: one record, one snapshot, one timer. Only after
//! a failure does each rule get its own turn, from the bottom up, as nested services would.

mod adjacency;
mod future;
mod passage;
mod service;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub use self::future::ResponseFuture;
pub use self::service::{Limit, Resend};
use crate::call::{Entry, Limits, Position, State};
use crate::hedge::Delay;
use crate::http_service::{Answer, BoxedService};
use crate::resend::{Plan, Resending};
use crate::{Error, Facts, Reason};

/// What sets one layer apart from the others.
pub(crate) trait Rule: fmt::Debug + Send + Sync + 'static {
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Whether `register` has anything to do.
    fn reads_requests(&self) -> bool {
        true
    }

    /// Notes what depends on the request. It runs on every pass through the layer, so doing it twice
    /// must equal doing it once.
    fn register(&self, _entry: &mut Entry<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// What to do about a failure, or `None` if it is not this layer's to decide.
    fn plan(&self, _facts: &Facts<'_>, _state: &State, _at: Position) -> Option<Result<Plan, Reason>> {
        None
    }

    /// Finds out more before a decision, and may replace the answer.
    fn examine<'a>(&'a self, _call: &'a Resending, _answer: &'a mut Answer) -> Option<BoxFuture<'a, ()>> {
        None
    }

    /// Whether a resumed operation that cannot be replayed is held here for `examine`.
    fn reconciles(&self) -> bool {
        false
    }

    /// The fallbacks that this layer adds for those below it.
    fn descent(&self) -> Position {
        Position::default()
    }

    /// How long an attempt may run before a second is started beside it.
    fn hedge(&self) -> Option<&Arc<Delay>> {
        None
    }
}

/// One layer as it was applied to a service.
pub(crate) struct Level {
    pub(crate) rule: Box<dyn Rule>,
    /// `None` for a layer that never sends a request again.
    pub(crate) target: Option<Target>,
}

/// What a layer's later attempts go to.
pub(crate) struct Target {
    /// Cloned only for such an attempt, and the clone is readied by itself.
    pub(crate) service: Mutex<BoxedService>,
    pub(crate) kind: TargetKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TargetKind {
    RestOfRun,
    ForeignInner,
    Fallback,
}

/// A layer and those below it in its run, with what can be known of them before any call.
pub(crate) struct Run {
    pub(crate) levels: Vec<Arc<Level>>,
    /// What passing through all of them adds to a position.
    descent: Position,
    resends: bool,
    hedges: Vec<Arc<Delay>>,
    limits: Limits,
    readers: Vec<Arc<Level>>,
}

impl Run {
    fn new(top: Level, below: Option<&Self>) -> Arc<Self> {
        let below = below.into_iter().flat_map(|run| run.levels.iter().cloned());
        let levels: Vec<_> = std::iter::once(Arc::new(top)).chain(below).collect();
        Arc::new(Self {
            descent: descent(&levels),
            resends: levels.iter().any(|level| level.target.is_some()),
            hedges: levels.iter().filter_map(|level| level.rule.hedge()).cloned().collect(),
            limits: levels.iter().fold(Limits::default(), |above, level| above.and(&level.rule.limits())),
            readers: levels.iter().filter(|level| level.rule.reads_requests()).cloned().collect(),
            levels,
        })
    }
}

pub(crate) fn descent(levels: &[Arc<Level>]) -> Position {
    levels.iter().fold(Position::default(), |at, level| at.after(Position { depth: 1, ..level.rule.descent() }))
}
