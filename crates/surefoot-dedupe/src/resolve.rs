use bytes::Bytes;
use http::Response;

/// What the application found out about an interrupted request.
///
/// Returned by the hook given to [`resolve_with`](crate::DedupeBuilder::resolve_with).
#[derive(Debug)]
#[non_exhaustive]
pub enum Resolution {
    /// The effect exists. This response is stored and replayed as if the handler had given it.
    Applied(Response<Bytes>),
    /// The effect does not exist and never will, so the handler runs again.
    ///
    /// Finding nothing is not enough if the first run can still land: its process may only be
    /// stalled or cut off from the store, and a call that it made may still be under way.
    NotApplied,
    /// There is no telling yet. The key stays uncertain, and the next repeat asks again.
    Unknown,
}
