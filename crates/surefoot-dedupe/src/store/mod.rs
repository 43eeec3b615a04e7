//! What a store must do. Needed only to write a store of your own.
//!
//! A store holds one [`Record`] for each id. It never interprets the bytes in it, and it measures
//! time by its own clock, so that replicas need not agree on one.

pub(crate) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "redis")]
pub(crate) mod redis;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::BoxError;

/// Keeps records, and changes each atomically with respect to every process that shares it.
///
/// A record lives for [`Claim::retention`] after its lease ends or its outcome is stored. It is
/// never dropped sooner, and it counts as absent afterwards.
///
/// Implement it with [`async_trait`](https://docs.rs/async-trait).
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Returns the record for the claim's id. If there is none, first creates one that is
    /// [`Running`](State::Running) with the claim's fingerprint, owner and lease.
    async fn claim(&self, claim: &Claim) -> Result<Record, StoreError>;

    /// Changes the record if it is not [`Done`](State::Done) and the claim's owner holds it (but
    /// see [`Change::TakeOver`]). Returns whether it did.
    async fn update(&self, claim: &Claim, change: &Change) -> Result<bool, StoreError>;
}

/// One request's bid for a key.
#[derive(Clone, Debug)]
pub struct Claim {
    /// A hash of the caller and the key.
    pub id: [u8; 32],
    /// A hash of the request.
    pub fingerprint: [u8; 32],
    /// Who bids.
    pub owner: Owner,
    /// How long the owner counts as alive after each sign of life.
    pub lease: Duration,
    /// How long the record is kept once its request has ended.
    pub retention: Duration,
}

/// The token of one request, which keeps a stale owner from changing its successor's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub [u8; 17]);

impl Owner {
    /// The first byte is 1 if the owner's effects commit only with its record. That is kept in the
    /// store, since the replica that finds a lapsed claim may be configured differently.
    pub(crate) fn random(transactional: bool) -> Self {
        let mut token: [u8; 17] = rand::random();
        token[0] = transactional.into();
        Self(token)
    }

    pub(crate) fn is_transactional(self) -> bool {
        self.0[0] == 1
    }
}

/// What a store knows about a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The fingerprint of the request that created the record.
    pub fingerprint: [u8; 32],
    /// The latest owner.
    pub owner: Owner,
    /// How far that owner got.
    pub state: State,
}

/// How far a record's owner got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// There is no outcome yet, and the lease has time left.
    Running,
    /// There is no outcome, and the lease has run out.
    Lapsed,
    /// The outcome, as given to [`Change::Complete`].
    Done(Bytes),
}

impl State {
    fn new(outcome: Option<Bytes>, leased: bool) -> Self {
        match outcome {
            Some(outcome) => Self::Done(outcome),
            None if leased => Self::Running,
            None => Self::Lapsed,
        }
    }
}

/// A change to a record that is not yet done.
#[derive(Clone, Debug)]
pub enum Change {
    /// Starts the lease afresh, even if it has lapsed.
    Renew,
    /// Ends the lease now.
    Abandon,
    /// Stores the outcome.
    Complete(Bytes),
    /// Deletes the record.
    Release,
    /// Makes the claim's owner the record's, with a fresh lease, if the record is
    /// [`Lapsed`](State::Lapsed) and still held by `from`.
    TakeOver {
        /// The owner that lapsed.
        from: Owner,
    },
}

/// Every change but a release, in the form in which the stores of this crate apply it.
struct Write<'a> {
    /// Who must hold the record. If that is not the claim's owner, the lease must have lapsed.
    holder: Owner,
    lease: Duration,
    outcome: Option<&'a Bytes>,
}

impl Change {
    fn to_write(&self, claim: &Claim) -> Option<Write<'_>> {
        let (holder, lease, outcome) = match self {
            Self::Renew => (claim.owner, claim.lease, None),
            Self::Abandon => (claim.owner, Duration::ZERO, None),
            Self::Complete(outcome) => (claim.owner, Duration::ZERO, Some(outcome)),
            Self::TakeOver { from } => (*from, claim.lease, None),
            Self::Release => return None,
        };
        Some(Write { holder, lease, outcome })
    }
}

/// A store could not be opened, could not be reached, or is full.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(BoxError);

impl StoreError {
    /// Wraps a cause, which is logged but never shown to a client.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        Self(cause.into())
    }
}

/// Rebuilds a record from the columns of a remote store.
#[cfg(any(feature = "postgres", feature = "redis"))]
fn record_from(
    (fingerprint, owner, outcome, leased): (Vec<u8>, Vec<u8>, Option<Vec<u8>>, bool),
) -> Result<Record, StoreError> {
    let damaged = |_| StoreError::new("a stored record is damaged");
    Ok(Record {
        fingerprint: fingerprint.try_into().map_err(damaged)?,
        owner: Owner(owner.try_into().map_err(damaged)?),
        state: State::new(outcome.map(Bytes::from), leased),
    })
}
