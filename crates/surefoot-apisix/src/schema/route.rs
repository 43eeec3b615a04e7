use std::fmt;

use serde::Deserialize;

use super::values::Address;
use super::{Id, Method, Timeout, Upstream};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Route {
    uri: Option<UriPattern>,
    uris: Vec<UriPattern>,
    host: Option<HostPattern>,
    hosts: Vec<HostPattern>,
    /// Any method, if empty.
    pub(crate) methods: Vec<Method>,
    pub(crate) priority: i64,
    pub(crate) timeout: Timeout,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) upstream_id: Option<Id>,
}

impl Route {
    pub(crate) fn uris(&self) -> impl Iterator<Item = &UriPattern> {
        self.uri.iter().chain(&self.uris)
    }

    /// Any host, if there are none.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.host.iter().chain(&self.hosts)
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.uri.is_some() != self.uris.is_empty() {
            return Err("a route needs either `uri` or `uris`, and not both");
        }
        if self.host.is_some() && !self.hosts.is_empty() {
            return Err("a route takes `host` or `hosts`, and not both");
        }
        Ok(())
    }
}

/// The text that a host or a path must be, or must have beside a `*`.
#[derive(Clone, Copy)]
pub(crate) enum Pattern<'a> {
    Whole(&'a str),
    Partial(&'a str),
}

/// A whole path, or a prefix followed by `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct UriPattern(String);

impl UriPattern {
    pub(crate) fn pattern(&self) -> Pattern<'_> {
        self.0.strip_suffix('*').map_or(Pattern::Whole(&self.0), Pattern::Partial)
    }
}

impl TryFrom<String> for UriPattern {
    type Error = &'static str;

    fn try_from(uri: String) -> Result<Self, Self::Error> {
        let fixed = uri.strip_suffix('*').unwrap_or(&uri);
        if uri != "*" && (!uri.starts_with('/') || uri.contains('?') || uri.trim() != uri) {
            Err("expected a path such as \"/orders\" or \"/orders/*\", with no query and no space around it")
        } else if fixed.contains('*') || fixed.contains("/:") {
            Err("path parameters are not supported; match a prefix, with one `*` at the end")
        } else {
            Ok(Self(uri))
        }
    }
}

impl fmt::Display for UriPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A host, or `*` followed by a suffix, in lower case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Address")]
pub(crate) struct HostPattern(String);

impl HostPattern {
    pub(crate) fn pattern(&self) -> Pattern<'_> {
        self.0.strip_prefix('*').map_or(Pattern::Whole(&self.0), Pattern::Partial)
    }
}

impl TryFrom<Address> for HostPattern {
    type Error = &'static str;

    fn try_from(Address(host): Address) -> Result<Self, Self::Error> {
        if host.port().is_some() || host.as_str().rfind('*').is_some_and(|star| star > 0) {
            return Err("expected a host such as \"shop.example\" or \"*.shop.example\", with no port");
        }
        Ok(Self(host.as_str().to_ascii_lowercase()))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
