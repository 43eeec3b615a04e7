//! From text to Route and Upstream objects.

mod document;
mod sift;
mod summary;
mod upstreams;
mod variables;

use std::io::Read;

use serde_json::Value;
use surefoot_hyper::rustls::ClientConfig;

pub(crate) use self::upstreams::Upstreams;
use crate::Error;
use crate::schema::{Route, Upstream};

const LARGEST_DOCUMENT: usize = 64 << 20;
const MOST_VALUES: usize = 2_000_000;

/// APISIX Route and Upstream objects. `Display` lists them with their defaults filled in.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    pub(crate) routes: Vec<Placed<Route>>,
    pub(crate) upstreams: Vec<Placed<Upstream>>,
    pub(crate) tls: Option<ClientConfig>,
}

/// An object, and its path in the document that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Placed<T> {
    pub(crate) path: String,
    pub(crate) object: T,
}

impl Config {
    /// Reads one JSON or YAML document: a standalone file with `routes` and `upstreams`, one bare
    /// object, an answer of the Admin API, or a list of any of these. It may have up to 64 MiB and
    /// 2,000,000 keys and values, counting those of an anchor at each use.
    ///
    /// `${{NAME}}` and `${{NAME:=default}}` are replaced from the environment, as APISIX does.
    ///
    /// # Errors
    ///
    /// If it cannot be read or parsed, or holds something that is invalid or not supported.
    pub fn from_reader(reader: impl Read) -> Result<Self, Error> {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: Some(LARGEST_DOCUMENT),
                max_nodes: MOST_VALUES,
                max_events: 2 * MOST_VALUES,
                max_anchors: MOST_VALUES,
                max_aliases: MOST_VALUES,
                max_merge_keys: MOST_VALUES,
                // Hundreds of routes may share one anchor. The limits above bound what that expands to.
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MOST_VALUES },
            strict_booleans: true,
            // The lines around an error may hold a credential.
            with_snippet: false,
        };
        // JSON is YAML, so one parser serves both, and refuses a repeated key in both.
        let document: Value = serde_saphyr::from_reader_with_options(reader, options)
            .map_err(|error| Error::new("", format_args!("this cannot be read as JSON or YAML: {error}")))?;
        let mut config = Self::default();
        config.add(variables::resolve(document, &String::new)?, "", None)?;
        Ok(config)
    }

    /// Adds the objects of another document, such as the upstreams that these routes refer to.
    pub fn merge(mut self, other: Self) -> Self {
        self.routes.extend(other.routes);
        self.upstreams.extend(other.upstreams);
        Self { tls: other.tls.or(self.tls), ..self }
    }

    /// Secures `https` and `grpcs` upstreams with `tls`, for private roots or a client certificate.
    /// By default their certificates are checked against Mozilla's roots.
    pub fn tls(self, tls: ClientConfig) -> Self {
        Self { tls: Some(tls), ..self }
    }
}
