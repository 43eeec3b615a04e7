use std::time::Duration;

use http::{Method, header::CONTENT_TYPE};
use surefoot::{Provider, Sign};

use crate::{
    key, outcome,
    problem::{self, Problem},
};

/// The profile with which a Surefoot client keys and retries its writes to a server that runs a
/// [`DedupeLayer`](crate::DedupeLayer) with this `retention`.
///
/// The client trusts the server to keep keys for that long, which one with a
/// [`MemoryStore`](crate::MemoryStore) does only until it restarts.
///
/// ```
/// # use std::time::Duration;
/// # let transport = axum::Router::new();
/// let orders = surefoot::Client::builder()
///     .keys(surefoot_dedupe::provider(Duration::from_secs(24 * 3600)))
///     .build(transport)?;
/// # Ok::<(), surefoot::ConfigError>(())
/// ```
pub fn provider(retention: Duration) -> Provider {
    let sign = |problem: Problem| Sign::status(problem.status()).with_header(CONTENT_TYPE, problem::MEDIA_TYPE);
    Provider::new("surefoot-dedupe", key::HEADER)
        .quoted()
        .methods([Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .retention(retention)
        .still_running(sign(Problem::KeyInUse))
        .parameters_differ(sign(Problem::KeyReused).with_text(&Problem::KeyReused.type_uri()))
        .replayed_header(outcome::REPLAYED)
}
