use std::fmt;

use http::{Method, Uri};
use http_body_util::BodyExt;
use sha2::{Digest, Sha256};

use crate::{Body, Error};

const FRAMES_BETWEEN_YIELDS: u64 = 16;

/// A SHA-256 hash of a request's method, target and body. Its `Display` is hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub(super) [u8; 32]);

impl Fingerprint {
    /// Hashes the body as it streams, in constant memory.
    pub(super) async fn of(method: &Method, target: &Uri, mut body: Body) -> Result<Self, Error> {
        // Neither a method nor a URI can hold a space or a line break, so no two requests share a prefix.
        let mut hash = Sha256::new_with_prefix(format!("{method} {target}\n"));
        let mut frames = 0_u64;
        while let Some(frame) = body.frame().await {
            frame?.data_ref().into_iter().for_each(|data| hash.update(data));
            frames += 1;
            // A body in memory has fewer, so it is hashed in the one poll that a spent deadline allows.
            if frames.is_multiple_of(FRAMES_BETWEEN_YIELDS) {
                tokio::task::yield_now().await;
            }
        }
        Ok(Self(hash.finalize().into()))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
