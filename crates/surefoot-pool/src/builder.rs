use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use surefoot::ConfigError;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tower::BoxError;
use tower::discover::Discover;

use crate::health::{Prober, Publisher};
use crate::pool::Shared;
use crate::roster::Roster;
use crate::task::Task;
use crate::{ActiveChecks, Balance, Node, PassiveChecks, Pool, discover, require};

/// Builds a [`Pool`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PoolBuilder {
    balance: Balance,
    active: Option<ActiveChecks>,
    passive: Option<PassiveChecks>,
    fails_fast: bool,
}

impl PoolBuilder {
    /// How to choose among the nodes of one priority.
    pub fn balance(self, balance: Balance) -> Self {
        Self { balance, ..self }
    }

    /// Probes every node in the background, starting at once.
    pub fn active(self, checks: ActiveChecks) -> Self {
        Self { active: Some(checks), ..self }
    }

    /// Judges nodes by the traffic that they serve.
    pub fn passive(self, checks: PassiveChecks) -> Self {
        Self { passive: Some(checks), ..self }
    }

    /// Makes the pool a circuit breaker: while every node is unhealthy it refuses requests, as
    /// [`Overloaded`](surefoot::ErrorKind::Overloaded) and not processed. Without this it fails
    /// open, and uses them all.
    pub fn fail_fast(self) -> Self {
        Self { fails_fast: true, ..self }
    }

    /// A pool of these nodes.
    ///
    /// # Errors
    ///
    /// If no node has any weight, two share a name, or the checks cannot work. Active checks need a
    /// tokio runtime to be running.
    pub fn build(self, nodes: impl IntoIterator<Item = Node>) -> Result<Pool, ConfigError> {
        let nodes: Vec<Node> = nodes.into_iter().collect();
        require!(nodes.iter().any(|node| node.weight > 0), "a pool needs at least one node with a weight above 0");
        let (shared, mut names) = (self.share()?, HashSet::new());
        for node in &nodes {
            require!(names.insert(node.name()), "two nodes are named {:?}; list it once, with a weight", node.name());
            shared.prober.iter().try_for_each(|prober| prober.check_node(node))?;
        }
        shared.change_nodes(nodes.into_iter().map(|node| (node.name().into(), Some(node))));
        Ok(Pool(shared))
    }

    /// A pool whose nodes come and go as `discover` says.
    ///
    /// Requests wait for the first node. Inserting a name again replaces that node and keeps its
    /// health. A removed node finishes the requests that it has. If discovery fails or ends, the
    /// pool keeps the nodes that it knows.
    ///
    /// # Errors
    ///
    /// If the checks cannot work, or no tokio runtime is running.
    pub fn discover<D>(self, discover: D) -> Result<Pool, ConfigError>
    where
        D: Discover<Service = Node, Key: Hash + Send, Error: Into<BoxError> + Send> + Send + 'static,
    {
        let (runtime, shared) = (runtime("discovery")?, self.share()?);
        shared.discovery.get_or_init(|| Task::spawn(&runtime, discover::follow(Arc::downgrade(&shared), discover)));
        Ok(Pool(shared))
    }

    fn share(self) -> Result<Arc<Shared>, ConfigError> {
        require!(
            !self.fails_fast || self.active.is_some() || self.passive.is_some(),
            "fail_fast acts on node health, so it needs active or passive checks"
        );
        self.passive.iter().try_for_each(PassiveChecks::check)?;
        let prober = self.active.map(|checks| Prober::new(checks, runtime("an active check")?)).transpose()?;
        // Probes readmit a node at no cost to any caller, so trials are for pools that have none.
        let pauses = self.passive.as_ref().filter(|_| prober.is_none()).map(PassiveChecks::pauses);
        Ok(Arc::new(Shared {
            roster: Mutex::new(Roster::new(self.balance, self.fails_fast, pauses)),
            changed: Notify::new(),
            publisher: Publisher::default(),
            balance: self.balance,
            passive: self.passive,
            prober,
            discovery: OnceLock::new(),
        }))
    }
}

fn runtime(user: &str) -> Result<Handle, ConfigError> {
    Handle::try_current()
        .map_err(|_| ConfigError::new(format!("{user} runs in the background; build the pool inside a tokio runtime")))
}
