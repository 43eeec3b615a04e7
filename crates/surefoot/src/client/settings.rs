use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;

use super::ClientBuilder;
use super::builder::DEFAULT_DEADLINE;
use crate::{ConfigError, DeadlineLayer, HedgeLayer, Requests, RetryAfterLayer, RetryBudget, RetryPolicyLayer, Safety};

/// A [`Client`](crate::Client)'s settings as a file states them, in any format that serde reads.
///
/// Every field is optional and named after the method that it calls. Durations are written as
/// `"500ms"`, `"1.5s"` or `"2 min"`. An unknown field is an error.
///
/// ```
/// let settings: surefoot::Settings = serde_json::from_str(r#"{
///     "deadline": "2s", "attempt_timeout": "500ms", "reserve": "50ms", "useful_attempt": "20ms",
///     "headers_only": false,
///     "attempts": 3,
///     "budget": { "retries_per_success": 0.1, "reserve": 10, "refill_every": "30s" },
///     "preset": "client", "backoff": { "first": "100ms", "max": "2s" }, "max_retry_time": "1s",
///     "replay_cap": 65536,
///     "replay_safe_methods": ["PUT", "DELETE"], "read_paths": ["/search"], "write_paths": ["/unsubscribe"],
///     "rejects_unprocessed_with": [429],
///     "max_wait": "10s",
///     "hedge_after": "200ms"
/// }"#)?;
/// let builder = settings.builder()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    deadline: Option<Span>,
    attempt_timeout: Option<Span>,
    reserve: Option<Span>,
    useful_attempt: Option<Span>,
    headers_only: bool,
    attempts: Option<u32>,
    budget: Option<Budget>,
    preset: Preset,
    backoff: Option<Backoff>,
    max_retry_time: Option<Span>,
    replay_cap: Option<usize>,
    replay_safe_methods: Vec<String>,
    read_paths: Vec<String>,
    write_paths: Vec<String>,
    rejects_unprocessed_with: Vec<u16>,
    max_wait: Option<Span>,
    hedge_after: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
struct Span(Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A bare number could be seconds or milliseconds, and humantime's own message does not say so.
        let explain = |error| {
            serde::de::Error::custom(format_args!("write a duration with its unit, such as \"500ms\": {error}"))
        };
        humantime_serde::deserialize(deserializer).map(Self).map_err(explain)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    #[default]
    Client,
    Gateway,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Backoff {
    first: Span,
    max: Span,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Budget {
    retries_per_success: f64,
    reserve: u32,
    refill_every: Span,
}

impl Settings {
    /// A builder with these settings, to which code can add what a file cannot state.
    ///
    /// # Errors
    ///
    /// If a setting cannot work.
    pub fn builder(&self) -> Result<ClientBuilder, ConfigError> {
        let mut builder = ClientBuilder::default().deadline(self.deadline()?).retry(self.retry()?);
        if let Some(attempts) = self.attempts {
            builder = builder.attempts(attempts);
        }
        if let Some(Budget { retries_per_success, reserve, refill_every }) = self.budget {
            builder = builder.budget(RetryBudget::new(retries_per_success, reserve, refill_every.0)?);
        }
        if let Some(Span(max)) = self.max_wait {
            builder = builder.retry_after(RetryAfterLayer::default().max_wait(max));
        }
        if let Some(Span(delay)) = self.hedge_after {
            builder = builder.hedge(HedgeLayer::after(delay));
        }
        Ok(builder)
    }

    fn deadline(&self) -> Result<DeadlineLayer, ConfigError> {
        type Setter = fn(DeadlineLayer, Duration) -> Result<DeadlineLayer, ConfigError>;
        let layer = DeadlineLayer::new(self.deadline.map_or(DEFAULT_DEADLINE, |span| span.0));
        let layer = if self.headers_only { layer.headers_only() } else { layer };
        let setters: [(_, Setter); 3] = [
            (self.attempt_timeout, DeadlineLayer::attempt_timeout),
            (self.useful_attempt, DeadlineLayer::useful_attempt),
            (self.reserve, DeadlineLayer::reserve),
        ];
        setters
            .into_iter()
            .try_fold(layer, |layer, (span, set)| span.into_iter().try_fold(layer, |layer, span| set(layer, span.0)))
    }

    fn retry(&self) -> Result<RetryPolicyLayer, ConfigError> {
        let mut layer = match self.preset {
            Preset::Client => RetryPolicyLayer::client(),
            Preset::Gateway => RetryPolicyLayer::gateway(),
        };
        if let Some(Backoff { first, max }) = self.backoff {
            layer = layer.backoff(first.0, max.0)?;
        }
        if let Some(Span(limit)) = self.max_retry_time {
            layer = layer.max_retry_time(limit);
        }
        if let Some(bytes) = self.replay_cap {
            layer = layer.replay_cap(bytes);
        }
        for name in &self.replay_safe_methods {
            let method: Method = name.trim().to_ascii_uppercase().parse().map_err(|_| {
                ConfigError::new(format!(
                    "replay_safe_methods: {name:?} is not an HTTP method; list each one by itself"
                ))
            })?;
            layer = layer.declare(Safety::ReplaySafe, Requests::method(method));
        }
        for (safety, paths) in [(Safety::Read, &self.read_paths), (Safety::Write, &self.write_paths)] {
            for path in paths {
                crate::config_error::require!(
                    !path.trim().is_empty(),
                    "read_paths and write_paths cannot hold an empty path"
                );
                layer = layer.declare(safety, Requests::path(path.trim()));
            }
        }
        for &code in &self.rejects_unprocessed_with {
            let status = StatusCode::from_u16(code)
                .map_err(|_| ConfigError::new(format!("rejects_unprocessed_with: {code} is not an HTTP status")))?;
            layer = layer.rejects_unprocessed_with(status)?;
        }
        Ok(layer)
    }
}
