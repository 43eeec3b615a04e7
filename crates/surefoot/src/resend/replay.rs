use http::request::Parts;
use http::{Extensions, Request, Version};

use super::flat_head::FlatHead;
use crate::body::Recording;
use crate::call::Ticket;
use crate::{Body, Reason};

/// A request as a run of layers first saw it, from which every later attempt is built.
pub(crate) struct Replay {
    version: Version,
    head: FlatHead,
    extensions: Extensions,
    pub(crate) body: Recording,
}

impl Replay {
    #[inline(always)]
    pub(crate) fn record(head: &Parts, body: &mut Body, is_nested: bool) -> Self {
        // The ticket is made anew for each attempt, and is often the only extension.
        let extensions = &head.extensions;
        let has_others = !extensions.is_empty() && (extensions.len() > 1 || extensions.get::<Ticket>().is_none());
        Self {
            head: FlatHead::copy(head),
            extensions: if has_others { extensions.clone() } else { Extensions::new() },
            body: Recording::start(body, is_nested),
            version: head.version,
        }
    }

    pub(crate) fn request(&self, body: Body) -> Result<Request<Body>, Reason> {
        let mut request = Request::new(body);
        self.head.restore(&mut request).ok_or(Reason::NotRetryable)?;
        *request.version_mut() = self.version;
        *request.extensions_mut() = self.extensions.clone();
        Ok(request)
    }
}
