//! One request's dealings with the store: getting a key, keeping it and giving it up.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use crate::{
    builder::Settings,
    problem::Problem,
    store::{Change, Claim, Owner, State, StoreError},
};

/// How long a response is held in the hope that the store comes back to take it.
const PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_secs(1);

/// What a request may do with its key.
pub(crate) enum Turn {
    /// The key is ours and nothing has been applied under it.
    Run,
    /// The key is ours, but an earlier run may have been applied.
    Resolve,
    Replay(Bytes),
    Refuse(Problem),
    /// The claim got no answer, so the key may be ours or not.
    Unanswered,
}

pub(crate) struct Lease<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) claim: Claim,
}

impl<'a> Lease<'a> {
    pub(crate) fn new(settings: &'a Settings, id: [u8; 32], fingerprint: [u8; 32]) -> Self {
        let claim = Claim {
            id,
            fingerprint,
            owner: Owner::random(settings.is_transactional()),
            lease: settings.lease,
            retention: settings.retention,
        };
        Self { settings, claim }
    }

    /// Answers "may this request run?".
    pub(crate) async fn acquire(&mut self) -> Turn {
        let Ok(record) = self.ask(self.settings.store.claim(&self.claim)).await else {
            return Turn::Unanswered;
        };
        if record.fingerprint != self.claim.fingerprint {
            return Turn::Refuse(Problem::KeyReused);
        }
        match record.state {
            State::Done(outcome) => Turn::Replay(outcome),
            _ if record.owner == self.claim.owner => Turn::Run,
            State::Running => Turn::Refuse(Problem::KeyInUse),
            // Nothing was committed, and once the owner has changed nothing can be.
            State::Lapsed if record.owner.is_transactional() => self.take_over(record.owner, Turn::Run).await,
            State::Lapsed if self.settings.resolve.is_some() => {
                // The doubt is inherited: should we lapse too, the key must not look safe to run.
                self.claim.owner = Owner::random(false);
                self.take_over(record.owner, Turn::Resolve).await
            }
            State::Lapsed => Turn::Refuse(Problem::Uncertain),
        }
    }

    async fn take_over(&self, from: Owner, turn: Turn) -> Turn {
        match self.update(&Change::TakeOver { from }).await {
            Ok(true) => turn,
            Ok(false) => Turn::Refuse(Problem::KeyInUse),
            Err(_) => Turn::Refuse(Problem::StoreUnavailable),
        }
    }

    /// Runs `work` to its end and renews the lease meanwhile. Losing the lease does not stop it:
    /// half an effect is worse than a whole one.
    pub(crate) async fn keep_during<T>(&self, work: impl Future<Output = T>) -> T {
        let renewals = async {
            let period = self.claim.lease / 3;
            let mut ticks = interval_at(Instant::now() + period, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                let _ = self.update(&Change::Renew).await;
            }
        };
        tokio::select! {
            biased;
            output = work => output,
            never = renewals => never,
        }
    }

    /// Makes the last change to the record, and returns whether the store answered.
    pub(crate) async fn settle(&self, change: &Change) -> bool {
        let answer = self.update(change).await;
        if matches!((change, &answer), (Change::Complete(_), Ok(false))) {
            tracing::warn!("the key was no longer this request's when its response came");
        }
        answer.is_ok()
    }

    /// Repeats a [`settle`](Self::settle) that failed, so that a brief outage of the store does
    /// not leave a finished request uncertain.
    pub(crate) async fn settle_later(&self, change: &Change) {
        let attempts = async {
            sleep(PAUSE / 10).await;
            while !self.settle(change).await {
                sleep(PAUSE).await;
            }
        };
        if timeout(PATIENCE, attempts).await.is_err() {
            tracing::error!("the store stayed down; the outcome of a request was not recorded");
        }
    }

    async fn update(&self, change: &Change) -> Result<bool, StoreError> {
        self.ask(self.settings.store.update(&self.claim, change)).await
    }

    /// Bounds a store operation in time and logs its failure.
    pub(crate) async fn ask<T>(&self, operation: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        timeout(self.settings.store_timeout, operation)
            .await
            .unwrap_or_else(|_| Err(StoreError::new("no answer within the store timeout")))
            .inspect_err(|error| tracing::warn!(%error, "idempotency store failed"))
    }
}
