//! Everything that is decided before the store is asked.

use bytes::Bytes;
use http::{Method, Request, header::CONTENT_LENGTH, request::Parts};

use crate::{
    Body, BoxError, IdempotencyKey,
    body::Incomplete,
    builder::Settings,
    digest::{self, Source},
    problem::Problem,
};

pub(crate) enum Admitted<B> {
    Unkeyed(Request<Body<B>>),
    Keyed(Keyed<B>),
}

/// A request with a key, read to its end.
pub(crate) struct Keyed<B> {
    pub(crate) request: Request<Body<B>>,
    pub(crate) id: [u8; 32],
    pub(crate) fingerprint: [u8; 32],
}

/// How many dedupe layers have claimed this request.
#[derive(Clone, Copy, Default)]
struct Depth(u8);

pub(crate) async fn admit<B>(settings: &Settings, request: Request<Body<B>>) -> Result<Admitted<B>, Problem>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    if request.method().is_safe() || request.method() == Method::CONNECT {
        return Ok(Admitted::Unkeyed(request));
    }
    let (mut head, mut body) = request.into_parts();
    let mut key = IdempotencyKey::from_headers(&head.headers)?.map(|key| (key, Source::Header));
    if let Some(key_from) = &settings.key_from {
        read(&head, &mut body, settings.max_request_bytes).await?;
        if let Some(found) = key_from(&head, body.data()) {
            key = Some((IdempotencyKey::new(&found)?, Source::Function));
        }
    }

    let id = match key {
        Some((key, source)) => {
            let scope = (settings.scope)(&head).filter(|scope| !scope.is_empty());
            let scope = scope.ok_or(Problem::CallerUnknown)?;
            let Depth(depth) = head.extensions.get().copied().unwrap_or_default();
            let id = digest::id(&settings.namespace, &scope, &key, source, depth);
            head.extensions.insert(Depth(depth.saturating_add(1)));
            head.extensions.insert(key);
            id
        }
        None if settings.keys_required && !head.method.is_idempotent() => {
            return Err(Problem::KeyMissing);
        }
        // The handler needs its transaction all the same, so it runs under an id nobody repeats.
        None if settings.is_transactional() => rand::random(),
        None => return Ok(Admitted::Unkeyed(Request::from_parts(head, body))),
    };

    if settings.key_from.is_none() {
        read(&head, &mut body, settings.max_request_bytes).await?;
    }
    // A copy of the extensions is not tied to the caller's Surefoot call, so a handler that forwards
    // its request is not cut off at the caller's deadline either.
    head.extensions = head.extensions.clone();
    Ok(Admitted::Keyed(Keyed {
        id,
        fingerprint: digest::fingerprint(&head, body.data()),
        request: Request::from_parts(head, body),
    }))
}

async fn read<B>(head: &Parts, body: &mut Body<B>, limit: usize) -> Result<(), Problem>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    // Middleware that wraps a body often hides its size, so the header is consulted as well.
    let declared = head.headers.get(CONTENT_LENGTH);
    let declared = declared.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > limit as u64) {
        return Err(Problem::RequestTooLarge { limit });
    }
    body.fill(limit).await.map_err(|why| match why {
        Incomplete::TooLarge => Problem::RequestTooLarge { limit },
        Incomplete::Failed => Problem::RequestUnreadable,
    })
}
