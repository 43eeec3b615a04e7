use std::fmt::Display;

/// Why a configuration cannot be run as APISIX would run it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{problem}", if path.is_empty() { "" } else { ": " })]
pub struct Error {
    path: String,
    problem: String,
}

impl Error {
    pub(crate) fn new(path: impl Into<String>, problem: impl Display) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }

    /// Where the problem is, such as `routes[2].plugins.key-auth`. It is empty if the problem is
    /// with the whole document; for a syntax error, the message gives the line.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.path
    }
}

/// A path that is spelt out only for an error: one long key can be above very many values.
pub(crate) type LazyPath<'a> = &'a dyn Fn() -> String;

/// The path of `key` within `parent`.
pub(crate) fn child(parent: &str, key: &str) -> String {
    let dot = if parent.is_empty() || key.is_empty() { "" } else { "." };
    format!("{parent}{dot}{key}")
}

/// The path of an item of the list at `parent`.
pub(crate) fn element(parent: &str, index: usize) -> String {
    format!("{parent}[{index}]")
}
