//! The two hashes that stores hold. Both are part of the stored format: if either changed, an
//! upgrade would lose or refuse every live key.

use http::{Uri, request::Parts};
use sha2::{Digest, Sha256};

use crate::key::IdempotencyKey;

/// Where a key came from. A caller's header must not be able to name an application's key.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Header = 0,
    Function = 1,
}

/// Names a record. `depth` counts the dedupe layers further out, so that a layer stacked on
/// another never takes the outer one's claim for a duplicate.
pub(crate) fn id(namespace: &str, scope: &[u8], key: &IdempotencyKey, source: Source, depth: u8) -> [u8; 32] {
    hash(&[namespace.as_bytes(), scope, key.as_str().as_bytes(), &[source as u8, depth]])
}

/// Tells a repeat from another request. The host is left out: it differs from replica to replica.
pub(crate) fn fingerprint(request: &Parts, body: &[u8]) -> [u8; 32] {
    let target = target(request);
    hash(&[
        request.method.as_str().as_bytes(),
        target.path().as_bytes(),
        target.query().unwrap_or_default().as_bytes(),
        body,
    ])
}

fn target(request: &Parts) -> &Uri {
    // `Router::nest("/accounts/{id}", ..)` strips the very part that says which account.
    #[cfg(feature = "axum")]
    if let Some(original) = request.extensions.get::<axum::extract::OriginalUri>() {
        return original;
    }
    &request.uri
}

/// Each field follows its length, so that no two lists of fields give the same input.
fn hash(fields: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update((field.len() as u64).to_be_bytes());
        hasher.update(field);
    }
    hasher.finalize().into()
}
