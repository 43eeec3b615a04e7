//! The deadline as an axum extractor.

use std::convert::Infallible;

use axum_core::extract::{FromRequestParts, OptionalFromRequestParts};
use http::StatusCode;
use http::request::Parts;

use crate::Deadline;

/// Gives a handler [`Deadline::current`]. Take `Option<Deadline>` where there may be none.
impl<S: Sync> FromRequestParts<S> for Deadline {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let missing = "this handler takes a Deadline, but its route has no DeadlineLayer";
        Self::current().ok_or((StatusCode::INTERNAL_SERVER_ERROR, missing))
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for Deadline {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(Self::current())
    }
}
