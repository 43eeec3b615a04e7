//! The matching of APISIX's default router, `radixtree_host_uri`.

use std::cmp::Reverse;

use super::target::Target;
use crate::schema::{HostPattern, Method, Route, UriPattern};

/// One rule for each host and URI of each route, in the order in which they are tried.
pub(super) struct Router<T> {
    rules: Vec<Rule>,
    destinations: Vec<T>,
}

struct Rule {
    host: Option<HostPattern>,
    uri: UriPattern,
    methods: Vec<Method>,
    priority: i64,
    destination: usize,
}

impl<T> Router<T> {
    pub(super) fn new(routes: Vec<(&Route, T)>) -> Self {
        let mut rules = Vec::new();
        for (destination, (route, _)) in routes.iter().enumerate() {
            let any_host = route.hosts().next().is_none().then_some(None);
            for host in route.hosts().map(Some).chain(any_host) {
                rules.extend(route.uris().map(|uri| Rule {
                    host: host.cloned(),
                    uri: uri.clone(),
                    methods: route.methods.clone(),
                    priority: route.priority,
                    destination,
                }));
            }
        }
        rules.sort_by_key(|rule| {
            Reverse((rule.host.as_ref().map(HostPattern::specificity), rule.uri.specificity(), rule.priority))
        });
        Self { rules, destinations: routes.into_iter().map(|(_, destination)| destination).collect() }
    }

    pub(super) fn find(&self, method: &http::Method, target: &Target) -> Option<&T> {
        let rule = self.rules.iter().find(|rule| {
            rule.uri.matches(&target.path)
                && rule.host.as_ref().is_none_or(|host| host.matches(&target.host))
                && (rule.methods.is_empty() || rule.methods.iter().any(|allowed| method.as_str() == allowed.0))
        })?;
        Some(&self.destinations[rule.destination])
    }
}
