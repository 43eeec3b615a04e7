use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;

use super::ClientBuilder;
use super::builder::DEFAULT_DEADLINE;
use crate::config_error::require;
use crate::{ConfigError, DeadlineLayer, HedgeLayer, Requests, RetryAfterLayer, RetryBudget, RetryPolicyLayer, Safety};

/// A [`Client`](crate::Client)'s settings as a file states them, in any format that serde reads.
///
/// Every field is optional, and an unknown one is an error. Durations are written as `"500ms"`,
/// `"1.5s"` or `"2 min"`.
///
/// | Fields | Meaning |
/// |---|---|
/// | `deadline`, `attempt_timeout`, `reserve`, `useful_attempt`, `headers_only` | As on [`DeadlineLayer`] |
/// | `attempts` | The most attempts of a call |
/// | `budget` | All three arguments of [`RetryBudget::new`] |
/// | `preset` | `"client"` or `"gateway"` |
/// | `backoff` (both `first` and `max`), `max_retry_time`, `replay_cap`, `rejects_unprocessed_with` | As on [`RetryPolicyLayer`] |
/// | `replay_safe_methods` | Standard methods that are [safe to repeat](Safety::ReplaySafe) |
/// | `read_paths` | Exact paths that have [no effect](Safety::Read), whatever the method |
/// | `write_paths` | Paths that, with all below them, are [writes](Safety::Write), whatever the method |
/// | `max_wait` | As on [`RetryAfterLayer`] |
/// | `hedge_after` | The delay of [`HedgeLayer::after`] |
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
        let deadline = self.deadline.map_or(DEFAULT_DEADLINE, |span| span.0);
        for (name, span) in [("attempt_timeout", self.attempt_timeout), ("hedge_after", self.hedge_after)] {
            let limit = span.map_or(Duration::ZERO, |span| span.0);
            require!(
                limit <= deadline,
                "{name} is {limit:?}, which the deadline of {deadline:?} never reaches; \"m\" is minutes and \"ms\" milliseconds"
            );
        }
        let mut builder = ClientBuilder::default().deadline(self.deadline(deadline)?).retry(self.retry()?);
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

    fn deadline(&self, duration: Duration) -> Result<DeadlineLayer, ConfigError> {
        type Setter = fn(DeadlineLayer, Duration) -> Result<DeadlineLayer, ConfigError>;
        let layer = DeadlineLayer::new(duration);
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
            layer = layer.declare(Safety::ReplaySafe, Requests::method(method(name)?));
        }
        // Each errs towards caution: a read is the path alone, and a write all that is below it too.
        for read in &self.read_paths {
            layer = layer.declare(Safety::Read, Requests::path(path("read_paths", read)?));
        }
        for write in &self.write_paths {
            layer = layer.declare(Safety::Write, Requests::under(path("write_paths", write)?));
        }
        for &code in &self.rejects_unprocessed_with {
            let status = StatusCode::from_u16(code)
                .map_err(|_| ConfigError::new(format!("rejects_unprocessed_with: {code} is not an HTTP status")))?;
            layer = layer.rejects_unprocessed_with(status)?;
        }
        Ok(layer)
    }
}

fn method(name: &str) -> Result<Method, ConfigError> {
    use Method as M;
    let standard = [M::GET, M::HEAD, M::OPTIONS, M::TRACE, M::PUT, M::DELETE, M::POST, M::PATCH];
    standard.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        ConfigError::new(format!(
            "replay_safe_methods: {name:?} is not a standard HTTP method; list each one by itself, and declare others in code"
        ))
    })
}

fn path<'a>(field: &str, path: &'a str) -> Result<&'a str, ConfigError> {
    let path = path.trim();
    require!(
        !path.is_empty() && !path.contains(['*', '{', '?', '#', ' ']) && !path.contains("://") && !path.contains("/:"),
        "{field}: {path:?} is not a plain path such as \"/search\"; patterns, hosts and queries would never match"
    );
    Ok(path)
}
