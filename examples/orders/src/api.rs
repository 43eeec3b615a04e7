//! The HTTP side: who is calling, and the two handlers.

use std::time::Duration;

use axum::{
    BoxError, Extension, Json, Router,
    body::{Bytes, to_bytes},
    extract::{Request, State},
    http::{
        StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use surefoot::{DeadlineLayer, InboundLayer};
use surefoot_dedupe::{DedupeLayer, IdempotencyKey, ReleaseKey, Resolution, Transaction};
use tokio::time::sleep;
use uuid::Uuid;

use crate::book::{Book, Order};

#[derive(Clone)]
pub(crate) struct Shop {
    pub(crate) book: Book,
    pub(crate) work: Duration,
}

/// A hash of the bearer token. A real service would verify the token and use its account's id.
#[derive(Clone)]
pub(crate) struct Caller(pub(crate) String);

#[derive(Deserialize)]
struct NewOrder {
    sku: String,
}

pub(crate) fn router(shop: Shop, dedupe: DedupeLayer) -> Router {
    Router::new()
        .route("/orders", get(list).post(create).route_layer(dedupe))
        .route_layer(from_fn(authenticate))
        .layer((InboundLayer::new(), DeadlineLayer::new(Duration::from_secs(30))))
        .with_state(shop)
}

async fn authenticate(mut request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION);
    match header.and_then(|value| value.to_str().ok()?.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            let caller = Caller(hex::encode(Sha256::digest(token.trim())));
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        _ => {
            let advice = "Send the header Authorization: Bearer TOKEN\n";
            let challenge = [(WWW_AUTHENTICATE, "Bearer")];
            (StatusCode::UNAUTHORIZED, challenge, advice).into_response()
        }
    }
}

async fn create(
    State(shop): State<Shop>,
    Extension(caller): Extension<Caller>,
    Extension(key): Extension<IdempotencyKey>,
    transaction: Option<Extension<Transaction>>,
    Json(NewOrder { sku }): Json<NewOrder>,
) -> Result<Response, StatusCode> {
    if sku.is_empty() || sku.contains(char::is_control) {
        // Nothing was done, so the caller may correct the order and keep its key.
        let advice = "sku must be text that is not empty\n";
        return Ok((StatusCode::BAD_REQUEST, Extension(ReleaseKey), advice).into_response());
    }
    let order = Order { id: Uuid::new_v4().to_string(), sku, key: key.as_str().to_owned() };
    sleep(shop.work / 2).await;
    let added = shop.book.add(&caller.0, &order, transaction.as_deref());
    added.await.map_err(unavailable)?;
    sleep(shop.work / 2).await;
    Ok(created(&order))
}

async fn list(State(shop): State<Shop>, Extension(caller): Extension<Caller>) -> Result<Json<Vec<Order>>, StatusCode> {
    let orders = shop.book.list(&caller.0).await;
    orders.map(Json).map_err(unavailable)
}

/// Looks for the order of an interrupted request. Finding none proves nothing, since the first
/// server may only be stalled.
pub(crate) async fn resolve(book: Book, request: Request<Bytes>) -> Resolution {
    let found = async {
        let caller = request.extensions().get::<Caller>()?;
        let key = request.extensions().get::<IdempotencyKey>()?;
        let orders = book.list(&caller.0).await.ok()?;
        let order = orders.iter().rfind(|order| order.key == key.as_str())?;
        let (head, body) = created(order).into_parts();
        let body = to_bytes(body, usize::MAX).await.ok()?;
        Some(Response::from_parts(head, body))
    };
    found.await.map_or(Resolution::Unknown, Resolution::Applied)
}

fn created(order: &Order) -> Response {
    (StatusCode::CREATED, Json(order)).into_response()
}

fn unavailable(error: BoxError) -> StatusCode {
    tracing::error!(%error, "the order book failed");
    StatusCode::SERVICE_UNAVAILABLE
}
