//! Finds the hosts or paths that match, with one look-up for each length that a wildcard pattern has.

use std::collections::{BTreeSet, HashMap};

use crate::schema::Pattern;

/// The routes that list a pattern, by their numbers in rising order.
type Routes = Vec<usize>;

pub(super) struct Patterns {
    whole: HashMap<Box<[u8]>, Routes>,
    partial: HashMap<Box<[u8]>, Routes>,
    partial_lengths: BTreeSet<usize>,
    /// Gives the part of a text that a partial pattern of some length is compared with.
    part: fn(&[u8], usize) -> &[u8],
}

impl Patterns {
    pub(super) fn of_paths() -> Self {
        Self::new(|path, length| &path[..length])
    }

    pub(super) fn of_hosts() -> Self {
        Self::new(|host, length| &host[host.len() - length..])
    }

    fn new(part: fn(&[u8], usize) -> &[u8]) -> Self {
        Self { whole: HashMap::new(), partial: HashMap::new(), partial_lengths: BTreeSet::new(), part }
    }

    /// Routes must come in the order of their numbers.
    pub(super) fn add(&mut self, pattern: Pattern<'_>, route: usize) {
        let (table, text) = match pattern {
            Pattern::Whole(text) => (&mut self.whole, text),
            Pattern::Partial(text) => {
                self.partial_lengths.insert(text.len());
                (&mut self.partial, text)
            }
        };
        table.entry(text.as_bytes().into()).or_default().push(route);
    }

    /// The routes of each pattern that matches `text`, the most specific first.
    pub(super) fn matching(&self, text: &[u8]) -> impl Iterator<Item = &[usize]> {
        let lengths = self.partial_lengths.range(..=text.len()).rev();
        let partial = lengths.filter_map(|&length| self.partial.get((self.part)(text, length)));
        self.whole.get(text).into_iter().chain(partial).map(Vec::as_slice)
    }
}
