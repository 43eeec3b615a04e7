use std::time::Duration;

use http::Method;

use super::Account;

/// What came of one call, at the caller and at the nodes.
pub(super) struct Call {
    pub(super) method: Method,
    /// Whether the caller got a whole 2xx response.
    pub(super) served: bool,
    /// Whether it ended before the drill gave up on it.
    pub(super) ended: bool,
    pub(super) took: Duration,
    /// The node that each attempt reached, in order.
    pub(super) nodes: Vec<usize>,
    pub(super) effects: usize,
    pub(super) account: Account,
}

impl Call {
    /// A stack's account can add the dials that no node saw, but cannot hide what one did.
    pub(super) fn attempts(&self) -> usize {
        self.nodes.len().max(self.account.attempts)
    }
}
