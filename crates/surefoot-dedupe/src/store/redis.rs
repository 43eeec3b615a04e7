use std::{fmt, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use redis::{
    InfoDict, IntoConnectionInfo, RedisError, Script, ScriptInvocation,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

use super::{Change, Claim, Record, Store, StoreError, record_from};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("redis.lua")));

/// A store in Redis 5 or later, under keys that start with `surefoot:dedupe:`.
///
/// Records are as durable as the server makes them. They survive its restart only with
/// `appendonly yes` and `appendfsync always`, and a failover can lose the newest. For TLS, enable
/// one of the `redis` crate's TLS features in your own manifest.
#[derive(Clone)]
pub struct RedisStore {
    connection: ConnectionManager,
}

impl RedisStore {
    /// Connects to `server`, such as `redis://127.0.0.1/`, and reconnects whenever needed.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached, or is set to evict keys when its memory is full.
    pub async fn connect(server: impl IntoConnectionInfo) -> Result<Self, StoreError> {
        // The layer's store timeout bounds each command. A request that finds the connection
        // broken starts the next dial, so there is no need to keep requests waiting for many.
        let config = ConnectionManagerConfig::new()
            .set_response_timeout(None)
            .set_connection_timeout(Some(Duration::from_secs(5)))
            .set_number_of_retries(1);
        let client = redis::Client::open(server)?;
        let mut connection = client.get_connection_manager_with_config(config).await?;

        let mut info = redis::cmd("INFO");
        let memory: InfoDict = info.arg("memory").query_async(&mut connection).await?;
        let limited = memory.get::<u64>("maxmemory").is_some_and(|max| max > 0);
        match memory.get::<String>("maxmemory_policy") {
            Some(policy) if limited && policy != "noeviction" => Err(StoreError::new(format!(
                "Redis has maxmemory-policy {policy}, which forgets keys early and so lets \
                 requests run twice: set it to noeviction"
            ))),
            _ => Ok(Self::with_connection(connection)),
        }
    }

    /// Uses a connection that you configured. Nothing is checked: see to it that the server never
    /// evicts keys.
    #[must_use]
    pub fn with_connection(connection: ConnectionManager) -> Self {
        Self { connection }
    }
}

fn invocation(operation: &str, claim: &Claim, lease: Duration) -> ScriptInvocation<'static> {
    let mut invocation = SCRIPT.key(format!("surefoot:dedupe:{}", hex::encode(claim.id)));
    let milliseconds = |duration: Duration| duration.as_nanos().div_ceil(1_000_000);
    invocation.arg(operation).arg(&claim.owner.0[..]).arg(milliseconds(lease)).arg(milliseconds(claim.retention));
    invocation
}

#[async_trait]
impl Store for RedisStore {
    async fn claim(&self, claim: &Claim) -> Result<Record, StoreError> {
        let mut call = invocation("claim", claim, claim.lease);
        call.arg(&claim.fingerprint[..]);
        record_from(call.invoke_async(&mut self.connection.clone()).await?)
    }

    async fn update(&self, claim: &Claim, change: &Change) -> Result<bool, StoreError> {
        let mut call;
        if let Some(write) = change.to_write(claim) {
            call = invocation("write", claim, write.lease);
            call.arg(&write.holder.0[..]).arg(write.outcome.map(|outcome| &outcome[..]));
        } else {
            call = invocation("release", claim, Duration::ZERO);
            call.arg(&claim.owner.0[..]);
        }
        Ok(call.invoke_async(&mut self.connection.clone()).await?)
    }
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        Self::new(error)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
