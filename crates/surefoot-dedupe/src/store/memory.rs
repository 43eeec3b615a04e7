use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Change, Claim, Owner, Record, State, Store, StoreError};

/// Expired records removed for each new one: enough to catch up, too few to stall a request.
const SWEEP: usize = 4;

type Id = [u8; 32];

/// The default store, in this process's memory. A restart forgets every key.
///
/// When it is full, new keys get 503 until old ones expire; no key is dropped early. Clones share
/// their records.
#[derive(Clone)]
pub struct MemoryStore {
    table: Arc<Mutex<Table>>,
    max_keys: usize,
    max_bytes: usize,
}

impl MemoryStore {
    /// A store that refuses new keys while it holds `max_keys` keys or `max_bytes` of responses.
    /// Requests that are already running are still recorded.
    #[must_use]
    pub fn with_limits(max_keys: usize, max_bytes: usize) -> Self {
        Self { table: Arc::default(), max_keys, max_bytes }
    }

    fn is_full(&self, table: &Table) -> bool {
        table.entries.len() >= self.max_keys || table.bytes >= self.max_bytes
    }
}

/// Holds up to 1,000,000 keys and 512 MiB of responses.
impl Default for MemoryStore {
    fn default() -> Self {
        Self::with_limits(1_000_000, 512 << 20)
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("max_keys", &self.max_keys)
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, claim: &Claim) -> Result<Record, StoreError> {
        let mut table = self.table.lock();
        let now = Instant::now();
        if let Some(entry) = table.live(&claim.id, now) {
            return Ok(entry.record(now));
        }
        let mut swept = 0;
        while (swept < SWEEP || self.is_full(&table)) && table.remove_one_expired(now) {
            swept += 1;
        }
        if self.is_full(&table) {
            return Err(StoreError::new("the memory store is full: raise its limits or shorten the retention"));
        }
        let entry = Entry {
            fingerprint: claim.fingerprint,
            owner: claim.owner,
            lease_until: now + claim.lease,
            expires_at: now + claim.lease + claim.retention,
            outcome: None,
        };
        let record = entry.record(now);
        table.put(claim.id, entry);
        Ok(record)
    }

    async fn update(&self, claim: &Claim, change: &Change) -> Result<bool, StoreError> {
        let mut table = self.table.lock();
        let now = Instant::now();
        let write = change.to_write(claim);
        let holder = write.as_ref().map_or(claim.owner, |write| write.holder);
        let Some(entry) = table.live(&claim.id, now).filter(|entry| {
            entry.outcome.is_none() && entry.owner == holder && (holder == claim.owner || entry.lease_until <= now)
        }) else {
            return Ok(false);
        };
        match write {
            Some(write) => {
                let entry = Entry {
                    fingerprint: entry.fingerprint,
                    owner: claim.owner,
                    lease_until: now + write.lease,
                    expires_at: now + write.lease + claim.retention,
                    outcome: write.outcome.cloned(),
                };
                table.put(claim.id, entry);
            }
            None => table.remove(&claim.id),
        }
        Ok(true)
    }
}

struct Entry {
    fingerprint: [u8; 32],
    owner: Owner,
    lease_until: Instant,
    expires_at: Instant,
    outcome: Option<Bytes>,
}

impl Entry {
    fn record(&self, now: Instant) -> Record {
        Record {
            fingerprint: self.fingerprint,
            owner: self.owner,
            state: State::new(self.outcome.clone(), self.lease_until > now),
        }
    }

    fn bytes(&self) -> usize {
        self.outcome.as_ref().map_or(0, Bytes::len)
    }
}

/// `by_expiry` and `bytes` describe exactly what is in `entries`.
#[derive(Default)]
struct Table {
    /// Boxed, because the map keeps up to twice the slots it fills and moves them all to grow.
    entries: HashMap<Id, Box<Entry>>,
    by_expiry: BTreeSet<(Instant, Id)>,
    bytes: usize,
}

impl Table {
    fn live(&self, id: &Id, now: Instant) -> Option<&Entry> {
        let entry = self.entries.get(id)?;
        (entry.expires_at > now).then_some(entry)
    }

    fn put(&mut self, id: Id, entry: Entry) {
        self.remove(&id);
        self.bytes += entry.bytes();
        self.by_expiry.insert((entry.expires_at, id));
        self.entries.insert(id, Box::new(entry));
    }

    fn remove(&mut self, id: &Id) {
        if let Some(entry) = self.entries.remove(id) {
            self.bytes -= entry.bytes();
            self.by_expiry.remove(&(entry.expires_at, *id));
        }
    }

    fn remove_one_expired(&mut self, now: Instant) -> bool {
        match self.by_expiry.first() {
            Some(&(expires_at, id)) if expires_at <= now => {
                self.remove(&id);
                true
            }
            _ => false,
        }
    }
}
