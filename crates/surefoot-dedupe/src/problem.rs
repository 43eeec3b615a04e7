//! Every answer that the layer gives on its own, as RFC 9457 problem details.

use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};

use crate::{Body, ReleaseKey, key};

pub(crate) const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/problem+json");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    KeyMissing,
    KeyMalformed(&'static str),
    KeyTooLong,
    CallerUnknown,
    RequestUnreadable,
    RequestTooLarge {
        limit: usize,
    },
    KeyInUse,
    KeyReused,
    StoreUnavailable,
    Uncertain,
    #[cfg(feature = "postgres")]
    RolledBack,
    ResponseNotStored {
        status: u16,
    },
}

impl Problem {
    /// Status, name and title. What may have been applied is always a 5xx: clients take a 4xx to
    /// mean that nothing happened, and would start again under a new key.
    fn kind(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as Status;
        const BAD: StatusCode = StatusCode::BAD_REQUEST;
        const FAILED: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;
        match self {
            Self::KeyMissing => (BAD, "key-missing", "Idempotency key missing"),
            Self::KeyMalformed(_) => (BAD, "key-malformed", "Idempotency key malformed"),
            Self::KeyTooLong => (BAD, "key-too-long", "Idempotency key too long"),
            Self::RequestUnreadable => (BAD, "request-unreadable", "Request body unreadable"),
            Self::CallerUnknown => (Status::FORBIDDEN, "caller-unknown", "Caller unknown"),
            Self::KeyInUse => (Status::CONFLICT, "key-in-use", "Request still running"),
            Self::RequestTooLarge { .. } => (Status::PAYLOAD_TOO_LARGE, "request-too-large", "Request body too large"),
            Self::KeyReused => (Status::UNPROCESSABLE_ENTITY, "key-reused", "Idempotency key used for another request"),
            Self::StoreUnavailable => {
                (Status::SERVICE_UNAVAILABLE, "store-unavailable", "Idempotency store unavailable")
            }
            Self::Uncertain => (FAILED, "outcome-uncertain", "Outcome uncertain"),
            #[cfg(feature = "postgres")]
            Self::RolledBack => (FAILED, "rolled-back", "Request rolled back"),
            Self::ResponseNotStored { .. } => (FAILED, "response-not-stored", "Response not stored"),
        }
    }

    pub(crate) fn type_uri(self) -> String {
        format!("urn:surefoot:dedupe:{}", self.kind().1)
    }

    pub(crate) fn status(self) -> StatusCode {
        self.kind().0
    }

    fn detail(self) -> String {
        match self {
            Self::KeyMissing => "Nothing was done. Send a unique Idempotency-Key header.".into(),
            Self::KeyMalformed(why) => format!("Nothing was done. The key is not valid: {why}."),
            Self::KeyTooLong => format!("Nothing was done. A key has at most {} bytes.", key::MAX_LENGTH),
            Self::CallerUnknown => "Nothing was done. Keys belong to a caller, and this request names none.".into(),
            Self::RequestUnreadable => "Nothing was done. The body broke off.".into(),
            Self::RequestTooLarge { limit } => {
                format!("Nothing was done. A body has at most {limit} bytes.")
            }
            Self::KeyInUse => "An earlier request with this key has not finished. \
                Send the same request again for its response."
                .into(),
            Self::KeyReused => "This request was not run: its method, target or body differs \
                from the first with this key. A new operation needs a new key."
                .into(),
            Self::StoreUnavailable => "The outcome for this key could not be read or saved. \
                It is safe to send the same request again with the same key."
                .into(),
            Self::Uncertain => "The request with this key was interrupted and may have been \
                applied, so it is not run again. Check its effect before using a new key."
                .into(),
            #[cfg(feature = "postgres")]
            Self::RolledBack => "The request failed and nothing was applied. \
                It is safe to send it again with the same key."
                .into(),
            Self::ResponseNotStored { status } => format!(
                "The request with this key was run and answered with status {status}, but that \
                 response could not be kept. Look up its result; a new key would run it again."
            ),
        }
    }

    pub(crate) fn into_response<B>(self) -> Response<Body<B>> {
        let (status, name, title) = self.kind();
        tracing::debug!(problem = name, "answering with a problem");
        let mut document = serde_json::json!({
            "type": self.type_uri(),
            "title": title,
            "status": status.as_u16(),
            "detail": self.detail(),
        });
        if let Self::ResponseNotStored { status } = self {
            document["original_status"] = status.into();
        }
        let mut response = Response::new(Body::whole(document.to_string().into(), None));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, MEDIA_TYPE);
        if matches!(self, Self::KeyInUse | Self::StoreUnavailable) {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // A dedupe layer further out must ask this one again, not store its passing answer.
        response.extensions_mut().insert(ReleaseKey);
        response
    }
}
