//! The providers that ship with Surefoot. Each value comes from the provider's documentation.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::{Provider, Sign};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const DAY: Duration = Duration::from_secs(86_400);

impl Provider {
    /// Stripe's API v1: POST only, retained for 24 hours, with errors stored.
    pub fn stripe_v1() -> Self {
        Self::stripe("stripe-v1").methods([Method::POST]).retention(DAY).stores_errors()
    }

    /// Stripe's API v2: POST and DELETE, retained for 30 days. A replay resumes failed work.
    pub fn stripe_v2() -> Self {
        Self::stripe("stripe-v2").methods([Method::POST, Method::DELETE]).retention(DAY * 30)
    }

    fn stripe(name: &str) -> Self {
        Self::new(name, IDEMPOTENCY_KEY)
            .still_running(Sign::status(StatusCode::CONFLICT))
            .parameters_differ(Sign::status(StatusCode::BAD_REQUEST).with_text("idempotency_error"))
            .replayed_header(REPLAYED)
            .should_retry_header(HeaderName::from_static("stripe-should-retry"))
    }

    /// The IETF draft's `Idempotency-Key`. The draft leaves the retention to each server, so state
    /// it with [`retention`](Self::retention).
    pub fn ietf() -> Self {
        // An application's own validation errors are often problem documents with this status too.
        let key_reused = Sign::status(StatusCode::UNPROCESSABLE_ENTITY)
            .with_header(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"))
            .with_text("idempotency");
        Self::new("ietf", IDEMPOTENCY_KEY)
            .quoted()
            .still_running(Sign::status(StatusCode::CONFLICT))
            .parameters_differ(key_reused)
            .stores_errors()
    }

    /// Adyen: POST only, retained for at least 7 days. Its regions do not share keys, so never let a
    /// retry move from one region's endpoint to another's.
    pub fn adyen() -> Self {
        Self::new("adyen", IDEMPOTENCY_KEY)
            .methods([Method::POST])
            .retention(DAY * 7)
            .still_running(Sign::status(StatusCode::CONFLICT))
            .still_running(Sign::status(StatusCode::UNPROCESSABLE_ENTITY))
            .should_retry_header(HeaderName::from_static("transient-error"))
            .retries_only_when_told()
            .with(|profile| profile.max_length = 64)
    }

    /// PayPal's `PayPal-Request-Id`. Each of its APIs has its own retention (6 hours for Orders v2),
    /// so state it with [`retention`](Self::retention). Check that the endpoint takes the header at
    /// all. The length limit is that of Orders v2, 108; PayPal's general guide gives 38.
    pub fn paypal() -> Self {
        Self::new("paypal", HeaderName::from_static("paypal-request-id"))
            .methods([Method::POST])
            .still_running(Sign::status(StatusCode::CONFLICT))
            .with(|profile| profile.max_length = 108)
    }
}
