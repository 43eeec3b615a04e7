use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::Client;
use super::when_ready::WhenReady;
use crate::config_error::require;
use crate::run::Resend;
use crate::{
    AttemptBudgetLayer, ConfigError, DeadlineLayer, FallbackLayer, HedgeLayer, HttpService, IdempotencyKeyLayer,
    Provider, ReconcileLayer, RetryAfterLayer, RetryBudget, RetryPolicyLayer,
};

pub(super) const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);

/// Builds a [`Client`]. From the outside in, its layers are: deadline, attempt budget, fallback,
/// reconciliation, keys, retry policy, Retry-After, hedge.
///
/// Clients built from clones of one builder share its retry budget.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    deadline: DeadlineLayer,
    attempts: Option<u32>,
    budget: RetryBudget,
    fallback: Option<FallbackLayer>,
    reconcile: Option<ReconcileLayer>,
    keys: Option<IdempotencyKeyLayer>,
    retry: RetryPolicyLayer,
    retry_after: RetryAfterLayer,
    hedge: Option<HedgeLayer>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            deadline: DEFAULT_DEADLINE.into(),
            attempts: None,
            budget: RetryBudget::default(),
            fallback: None,
            reconcile: None,
            keys: None,
            retry: RetryPolicyLayer::default(),
            retry_after: RetryAfterLayer::default(),
            hedge: None,
        }
    }
}

impl ClientBuilder {
    /// Takes a `Duration`, or a [`DeadlineLayer`] for an attempt timeout, a reserve or headers only.
    /// Any of those that it leaves unset keeps its earlier value.
    pub fn deadline(self, deadline: impl Into<DeadlineLayer>) -> Self {
        Self { deadline: deadline.into().or(&self.deadline), ..self }
    }

    /// The most attempts of a call, counting the first and any fallback.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// Replaces the default retry budget.
    pub fn budget(self, budget: RetryBudget) -> Self {
        Self { budget, ..self }
    }

    /// Replaces the retry policy. Requests that the earlier one declared writes stay writes.
    pub fn retry(self, retry: RetryPolicyLayer) -> Self {
        Self { retry: retry.with_writes_of(self.retry), ..self }
    }

    /// Replaces the default handling of Retry-After.
    pub fn retry_after(self, retry_after: RetryAfterLayer) -> Self {
        Self { retry_after, ..self }
    }

    /// Sets the fallback. For a chain, fall back to a `Client` that has a fallback of its own.
    pub fn fallback(self, fallback: FallbackLayer) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// Gives writes an idempotency key, which this provider honours.
    pub fn keys(self, provider: Provider) -> Self {
        Self { keys: Some(IdempotencyKeyLayer::new(provider)), ..self }
    }

    /// Looks up writes whose outcome is uncertain.
    pub fn reconcile(self, reconcile: ReconcileLayer) -> Self {
        Self { reconcile: Some(reconcile), ..self }
    }

    /// Hedges slow reads.
    pub fn hedge(self, hedge: HedgeLayer) -> Self {
        Self { hedge: Some(hedge), ..self }
    }

    /// Puts the layers over `transport`: an adapter such as `surefoot_hyper::transport()`, a pool,
    /// or any other Tower service.
    ///
    /// # Errors
    ///
    /// If the settings leave no attempt possible, or none for the fallback.
    pub fn build(self, transport: impl HttpService + Clone + Send + Sync + 'static) -> Result<Client, ConfigError> {
        let reserved = self.fallback.as_ref().map(FallbackLayer::reserved);
        let deadline = self.deadline.checked(reserved)?;
        require!(
            self.attempts != Some(1) || reserved.is_none(),
            "1 attempt leaves none for the fallback; allow at least 2"
        );
        let attempts = self.attempts.map_or_else(|| Ok(AttemptBudgetLayer::uncapped()), AttemptBudgetLayer::new)?;

        let transport = WhenReady(transport);
        let mut stack = match self.hedge {
            Some(hedge) => hedge.layer(transport.clone()).absorb(self.retry_after),
            None => self.retry_after.layer(transport.clone()),
        };
        stack = stack.absorb(self.retry);
        stack = self.keys.into_iter().fold(stack, Resend::absorb);
        stack = self.reconcile.into_iter().fold(stack, Resend::absorb);
        stack = self.fallback.into_iter().fold(stack, Resend::absorb);
        let run = stack.absorb(attempts.budget(self.budget)).absorb(&deadline).into_run();
        // The transport is always ready, so calls can share it.
        let send = move |request| run.clone().start(request, |request| transport.send(request), || {});
        Ok(Client { send: Arc::new(send), deadline })
    }
}
