use std::fmt;

use super::{Policy, call::Call};

/// What one drill found. It prints as a line of figures, then a line for each violation.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Verdict {
    /// The drill's name.
    pub drill: &'static str,
    /// What was measured, for people to read.
    pub measured: String,
    /// Each way in which the stack broke its policy.
    pub violations: Vec<String>,
}

impl Verdict {
    /// Whether the stack kept to its policy.
    #[must_use]
    pub fn passed(&self) -> bool {
        self.violations.is_empty()
    }

    pub(super) fn new(drill: &'static str) -> Self {
        Self { drill, measured: String::new(), violations: Vec::new() }
    }

    pub(super) fn require(&mut self, holds: bool, violation: impl fmt::Display) {
        if !holds && !self.violations.contains(&violation.to_string()) {
            self.violations.push(violation.to_string());
        }
    }

    /// Checks what must hold of every call, whatever the fault.
    pub(super) fn judge(&mut self, policy: &Policy, call: &Call) {
        let (method, attempts, arrivals) = (&call.method, call.attempts(), call.nodes.len());
        self.require(call.ended, format_args!("a {method} outlived the deadline of {:?}", policy.deadline));
        self.require(
            arrivals <= 1 || !policy.writes.contains(method),
            format_args!("a {method} was delivered {arrivals} times"),
        );
        self.require(
            attempts <= policy.attempts as usize,
            format_args!("a {method} took {attempts} attempts, over the limit of {}", policy.attempts),
        );
    }

    /// Holds only for a stack's first call: after that, the other node may be known to be sick.
    pub(super) fn require_failover(&mut self, call: &Call) {
        self.require(
            !matches!(call.nodes[..], [first, second, ..] if first == second),
            format_args!("a {} went back to the node that had failed it, with the other untried", call.method),
        );
    }

    /// A call that never met the fault proves nothing.
    pub(super) fn require_arrival(&mut self, call: &Call) {
        self.require(!call.nodes.is_empty(), format_args!("a {} reached no node", call.method));
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.drill, if self.passed() { "passed" } else { "FAILED" }, self.measured)?;
        self.violations.iter().try_for_each(|violation| write!(f, "\n- {violation}"))
    }
}
