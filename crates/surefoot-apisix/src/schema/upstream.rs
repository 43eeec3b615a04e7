use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use surefoot_pool::Balance;

use super::nodes::Nodes;
use super::values::{Address, Seconds};
use super::{Checks, Id, Timeout};

/// As many as an `AttemptBudgetLayer` takes.
const MOST_ATTEMPTS: u32 = 10_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `nodes`")]
pub(crate) struct Upstream {
    pub(crate) id: Option<Id>,
    #[serde(default, rename = "type")]
    balancer: Balancer,
    pub(crate) nodes: Nodes,
    retries: Option<u16>,
    #[serde(default)]
    retry_timeout: Seconds<true>,
    #[serde(default)]
    pub(crate) timeout: Timeout,
    #[serde(default)]
    pub(crate) checks: Checks,
    #[serde(default)]
    pub(crate) scheme: Scheme,
    #[serde(default)]
    pub(crate) pass_host: PassHost,
    pub(crate) upstream_host: Option<Address>,
    #[serde(default)]
    pub(crate) keepalive_pool: KeepalivePool,
}

impl Upstream {
    pub(crate) fn balance(&self) -> Balance {
        match self.balancer {
            Balancer::Roundrobin => Balance::RoundRobin,
            Balancer::LeastConn => Balance::LeastLoaded,
        }
    }

    /// APISIX stops once it has tried every node, unless there is only one.
    pub(crate) fn attempts(&self) -> u32 {
        let serving = self.nodes.0.iter().filter(|node| node.weight > 0).count().max(1) as u32;
        match self.retries.map(|retries| u32::from(retries) + 1) {
            Some(asked) if self.nodes.0.len() == 1 => asked,
            asked => asked.unwrap_or(MOST_ATTEMPTS).min(serving),
        }
    }

    pub(crate) fn retry_time(&self) -> Option<Duration> {
        self.retry_timeout.limit()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Balancer {
    #[default]
    Roundrobin,
    LeastConn,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scheme {
    #[default]
    Http,
    Https,
    Grpc,
    Grpcs,
}

impl Scheme {
    pub(crate) fn is_secure(self) -> bool {
        matches!(self, Self::Https | Self::Grpcs)
    }

    pub(crate) fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PassHost {
    #[default]
    Pass,
    Node,
    Rewrite,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KeepalivePool {
    pub(crate) size: usize,
    pub(crate) idle_timeout: Seconds<true>,
    /// NGINX retires connections to free their memory, which no request can observe.
    #[serde(rename = "requests")]
    _requests: IgnoredAny,
}

impl Default for KeepalivePool {
    fn default() -> Self {
        Self { size: 320, idle_timeout: Seconds(Duration::from_secs(60)), _requests: IgnoredAny }
    }
}
