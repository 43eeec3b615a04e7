use http::Method;

/// What repeating a request can do, from least to most.
///
/// GET, HEAD and OPTIONS are reads and everything else is a write, until you say otherwise with
/// [`RetryPolicyLayer::declare`](crate::RetryPolicyLayer::declare) or by putting a `Safety` in one
/// request's extensions, which overrides every declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Safety {
    /// It has no effect. It may be retried, hedged and sent to a fallback.
    Read,
    /// Sending it to the same upstream twice has the effect of sending it once. It may be retried
    /// and hedged, but a fallback is another upstream, and there it counts as a write.
    ReplaySafe,
    /// A repeat may have a second effect.
    Write,
}

impl Safety {
    #[inline]
    pub(crate) fn of(method: &Method) -> Self {
        if matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS) { Self::Read } else { Self::Write }
    }

    /// Applies a declaration. Calling a read replay-safe takes nothing away from it.
    #[inline]
    pub(crate) fn declared(self, declared: Option<Self>) -> Self {
        match declared {
            Some(Self::ReplaySafe) => self.min(Self::ReplaySafe),
            other => other.unwrap_or(self),
        }
    }
}
