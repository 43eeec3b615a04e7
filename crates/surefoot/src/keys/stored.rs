//! An [`Operation`] as it is stored. Every later release must open every format written here.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use parking_lot::Mutex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::time::Instant;

use super::age::{Age, Trust};
use super::operation::Shared;
use super::progress::{Progress, Wait};
use super::{Fingerprint, Operation};
use crate::Outcome;
use crate::nanos::Nanos;

const VERSION: u32 = 1;

/// Times are milliseconds. No field is optional: one that has gone missing must not read as "none".
///
/// A store may reorder the fields. So that this release still gets as far as a later format's
/// version, and can name it, a field never changes its type.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Operation", expecting = "a stored Surefoot operation")]
struct Stored {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    provider: String,
    /// Empty if there is none.
    key: String,
    fingerprint: String,
    outcome: String,
    first_send_unix_ms: u64,
    /// The age when stored, by which a wall clock that was set back is caught.
    age_ms: u64,
    clock_trusted: bool,
    wait_until_unix_ms: u64,
    wait_ms: u64,
    /// Catches damage that leaves a well-formed value, such as a changed digit in the key.
    checksum: String,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(D::Error::custom(format_args!(
            "this operation is stored in format {other}, and this release of Surefoot reads format {VERSION}; \
             open it with the release that wrote it, or a later one"
        ))),
    }
}

impl Stored {
    fn sum(&self) -> String {
        use sha2::{Digest, Sha256};
        let Self {
            version,
            provider,
            key,
            fingerprint,
            outcome,
            first_send_unix_ms,
            age_ms,
            clock_trusted,
            wait_until_unix_ms,
            wait_ms,
            ..
        } = self;
        let fields = format!(
            "{version}\n{provider}\n{key}\n{fingerprint}\n{outcome}\n{first_send_unix_ms}\n{age_ms}\n{clock_trusted}\n{wait_until_unix_ms}\n{wait_ms}"
        );
        hex::encode(&Sha256::digest(fields)[..8])
    }
}

fn millis_up(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

impl Serialize for Operation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let progress = self.0.progress.lock();
        let mut stored = Stored {
            version: VERSION,
            provider: self.0.provider.clone(),
            key: self.0.key.as_ref().map_or(Ok(""), HeaderValue::to_str).map_err(serde::ser::Error::custom)?.to_owned(),
            fingerprint: self.0.fingerprint.to_string(),
            outcome: progress.outcome.as_str().to_owned(),
            first_send_unix_ms: since_epoch(progress.age.born).as_millis() as u64,
            age_ms: progress.age.at_least().as_millis() as u64,
            clock_trusted: progress.age.trust != Trust::Lost,
            wait_until_unix_ms: progress.wait.map_or(0, |wait| millis_up(since_epoch(wait.until_wall))),
            wait_ms: progress.wait.map_or(0, |wait| millis_up(wait.until.saturating_duration_since(Instant::now()))),
            checksum: String::new(),
        };
        drop(progress);
        stored.checksum = stored.sum();
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Operation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let damaged = |what| {
            D::Error::custom(format_args!(
                "this stored operation is damaged: {what}; find out from the upstream whether it was applied"
            ))
        };
        if stored.checksum != stored.sum() {
            return Err(damaged("its checksum does not match"));
        }
        let time = |millis| {
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_millis(millis))
                .ok_or_else(|| damaged("a time is out of range"))
        };
        let mut fingerprint = Fingerprint([0; 32]);
        hex::decode_to_slice(&stored.fingerprint, &mut fingerprint.0)
            .map_err(|_| damaged("its fingerprint is not 64 hexadecimal digits"))?;
        let key = HeaderValue::try_from(stored.key).map_err(|_| damaged("its key is not a header value"))?;

        let now = Instant::now();
        let age = Age {
            born: time(stored.first_send_unix_ms)?,
            at_anchor: Duration::from_millis(stored.age_ms),
            anchor: now,
            trust: if stored.clock_trusted { Trust::Unchecked } else { Trust::Lost },
        };
        let until = Nanos::from(Duration::from_millis(stored.wait_ms)).after(now);
        let wait = Wait { until, until_wall: time(stored.wait_until_unix_ms)?, was_stored: true };
        // It may have been sent after it was stored.
        let outcome = if stored.outcome == Outcome::Answered.as_str() { Outcome::Answered } else { Outcome::Uncertain };
        Ok(Self(Arc::new(Shared {
            provider: stored.provider,
            key: Some(key).filter(|key| !key.is_empty()),
            is_generated: false,
            fingerprint,
            progress: Mutex::new(Progress { is_stale: true, wait: Some(wait), ..Progress::new(outcome, age) }),
        })))
    }
}
