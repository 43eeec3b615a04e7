use std::fmt;
use std::sync::Arc;

use http::Method;
use http::request::Parts;

/// A set of requests, for [`RetryPolicyLayer::declare`](crate::RetryPolicyLayer::declare).
#[derive(Clone)]
pub struct Requests(Arc<dyn Fn(&Parts) -> bool + Send + Sync>);

impl Requests {
    /// Those for which `predicate` holds.
    pub fn matching(predicate: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(predicate))
    }

    /// Those with this method.
    #[must_use]
    pub fn method(method: Method) -> Self {
        Self::matching(move |request| request.method == method)
    }

    /// Those whose method RFC 9110 calls idempotent: the reads, PUT, DELETE and TRACE.
    #[must_use]
    pub fn idempotent() -> Self {
        Self::matching(|request| {
            matches!(
                request.method,
                Method::GET | Method::HEAD | Method::OPTIONS | Method::PUT | Method::DELETE | Method::TRACE
            )
        })
    }

    /// Those with exactly this path, whatever their query. It is not a pattern. A gRPC method's path is
    /// `/package.Service/Method`.
    #[must_use]
    pub fn path(path: &str) -> Self {
        let path = rooted(path);
        Self::matching(move |request| request.uri.path() == path)
    }

    /// Those with this path or one below it: `/orders` covers `/orders/7`, but not `/orders-old`. A
    /// gRPC service's is `/package.Service`. A path with a `..` segment is under nothing.
    #[must_use]
    pub fn under(prefix: &str) -> Self {
        let prefix = rooted(prefix).trim_end_matches('/').to_owned();
        Self::matching(move |request| {
            let Some(rest) = request.uri.path().strip_prefix(&prefix) else { return false };
            let climbs =
                |segment: &str| ["..", ".%2e", "%2e.", "%2e%2e"].iter().any(|up| segment.eq_ignore_ascii_case(up));
            (rest.is_empty() || rest.starts_with('/')) && !rest.split('/').any(climbs)
        })
    }

    #[inline]
    pub(super) fn contains(&self, request: &Parts) -> bool {
        (self.0)(request)
    }
}

fn rooted(path: &str) -> String {
    format!("/{}", path.strip_prefix('/').unwrap_or(path))
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}
