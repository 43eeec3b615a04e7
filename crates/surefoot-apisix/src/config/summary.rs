use std::fmt::{self, Display};

use super::{Config, Upstreams};
use crate::schema::{Route, Upstream};

impl Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let upstreams = Upstreams::of(self);
        for placed in &self.routes {
            let route = &placed.object;
            let (methods, hosts, uris) = (list(route.methods.iter()), list(route.hosts()), list(route.uris()));
            writeln!(f, "{uris} (methods: {methods}; hosts: {hosts}; priority {})", route.priority)?;
            match upstreams.serving(placed) {
                Ok(upstream) => describe(f, route, upstream.object)?,
                Err(error) => writeln!(f, "  {error}")?,
            }
        }
        Ok(())
    }
}

fn describe(f: &mut fmt::Formatter<'_>, route: &Route, upstream: &Upstream) -> fmt::Result {
    for node in &upstream.nodes.0 {
        writeln!(f, "  node {} (weight {}, priority {})", node.origin(upstream.scheme), node.weight, node.priority)?;
    }
    let [connect, send, read] = upstream.timeout.with(route.timeout);
    writeln!(f, "  timeouts: connect {connect:?}, send {send:?}, read {read:?}")?;
    let within = upstream.retry_time().map(|limit| format!(" within {limit:?}")).unwrap_or_default();
    writeln!(f, "  retries: {}{within}", upstream.attempts() - 1)?;
    let checks = [(upstream.checks.active.is_some(), "active"), (upstream.checks.passive.is_some(), "passive")];
    checks.iter().filter(|(is_on, _)| *is_on).try_for_each(|(_, kind)| writeln!(f, "  {kind} health checks"))
}

fn list(items: impl Iterator<Item: Display>) -> String {
    items.map(|item| item.to_string()).reduce(|list, item| list + ", " + &item).unwrap_or_else(|| "any".into())
}
