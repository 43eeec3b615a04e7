//! The matching of APISIX's default router, `radixtree_host_uri`.
//!
//! Hosts and paths are indexed apart, since a route's pairs of them can be far more than its text.

use std::cmp::Reverse;

use super::patterns::Patterns;
use super::target::Target;
use crate::schema::{Method, Route};

pub(super) struct Router<T> {
    /// By priority, and then as they were listed. A route's number is its place here.
    routes: Vec<(Vec<Method>, T)>,
    hosts: Patterns,
    for_any_host: Vec<usize>,
    paths: Patterns,
}

impl<T> Router<T> {
    pub(super) fn new(mut routes: Vec<(&Route, T)>) -> Self {
        routes.sort_by_key(|(route, _)| Reverse(route.priority));
        let (mut hosts, mut for_any_host, mut paths) = (Patterns::of_hosts(), Vec::new(), Patterns::of_paths());
        for (number, (route, _)) in routes.iter().enumerate() {
            route.hosts().for_each(|host| hosts.add(host.pattern(), number));
            for_any_host.extend(route.hosts().next().is_none().then_some(number));
            route.uris().for_each(|uri| paths.add(uri.pattern(), number));
        }
        let routes = routes.into_iter().map(|(route, destination)| (route.methods.clone(), destination)).collect();
        Self { routes, hosts, for_any_host, paths }
    }

    pub(super) fn find(&self, method: &http::Method, target: &Target) -> Option<&T> {
        let by_host = self.hosts.matching(target.host.as_bytes()).chain([&self.for_any_host[..]]);
        let by_host = by_host.filter(|routes| !routes.is_empty());
        let numbers = by_host.flat_map(|one| self.paths.matching(&target.path).flat_map(|other| in_both(one, other)));
        let allows = |methods: &[Method]| methods.is_empty() || methods.iter().any(|it| method.as_str() == it.0);
        numbers.map(|number| &self.routes[number]).find(|(methods, _)| allows(methods)).map(|(_, found)| found)
    }
}

/// Both are in rising order, as is the result.
fn in_both<'a>(one: &'a [usize], other: &'a [usize]) -> impl Iterator<Item = usize> {
    let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
    short.iter().copied().filter(|number| long.binary_search(number).is_ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    const HOSTS: &[&str] = &["a.test", "b.a.test", "*.a.test", "*a.test", "*.test"];
    const URIS: &[&str] = &["/", "/a", "/a/b", "*", "/*", "/a*", "/a/*", "/a/b*"];

    /// How closely the best of `patterns` fits `text`.
    fn fit(patterns: &[&str], text: &str) -> Option<usize> {
        let fit = |pattern: &&str| match pattern.split_once('*') {
            Some((start, end)) => (text.starts_with(start) && text.ends_with(end)).then_some(pattern.len()),
            None => (*pattern == text).then_some(usize::MAX),
        };
        patterns.iter().filter_map(fit).max()
    }

    proptest! {
        #![proptest_config(Config { cases: 2_000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_index_finds_what_trying_every_route_would(
            listed in prop::collection::vec(
                (subsequence(HOSTS, 0..3), subsequence(URIS, 1..3), subsequence(&["GET", "PUT"], 0..2), 0..3),
                0..12,
            ),
            host in select(&["", "a.test", "b.a.test", "ba.test", "c.test"]),
            path in select(&["/", "/a", "/ab", "/a/", "/a/b", "/a/bc", "/c"]),
        ) {
            let routes = listed.iter().map(|(hosts, uris, methods, priority)| {
                json!({ "hosts": hosts, "uris": uris, "methods": methods, "priority": priority })
            });
            let routes: Vec<Route> = serde_json::from_value(routes.collect()).unwrap();
            let ranked = listed.iter().zip(0..).filter_map(|((hosts, uris, methods, priority), number)| {
                let by_host = if hosts.is_empty() { 0 } else { fit(hosts, host)? };
                (methods != &["PUT"]).then_some((by_host, fit(uris, path)?, priority, Reverse(number)))
            });

            let router = Router::new(routes.iter().zip(0..).collect());
            let found = router.find(&http::Method::GET, &Target { host: host.into(), path: path.into() });
            prop_assert_eq!(found.copied(), ranked.max().map(|(.., Reverse(number))| number));
        }
    }
}
