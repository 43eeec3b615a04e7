//! A catalogue with no idempotency keys and no unique index: every POST adds a row.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::routing::{get, put};
use axum::{Json, Router};
use http::{Request, StatusCode};
use serde::{Deserialize, Serialize};
use surefoot::{Body, Error, ErrorKind, HttpService, Phase};
use tower::ServiceExt;

/// The catalogue abandons a request that it has not finished in this time.
pub(crate) const LONGEST_REQUEST: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Product {
    pub(crate) code: String,
    pub(crate) price: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) id: usize,
    pub(crate) product: Product,
}

/// What goes wrong with a write.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mishap {
    ReplyLost,
    RequestLost,
    /// The connection breaks at once, and the write lands seconds later.
    LandsLate,
}

#[derive(Clone, Default)]
pub(crate) struct Catalogue {
    rows: Arc<Mutex<Vec<Row>>>,
    next_mishap: Arc<Mutex<Option<Mishap>>>,
}

impl Catalogue {
    pub(crate) fn rows(&self) -> MutexGuard<'_, Vec<Row>> {
        self.rows.lock().expect("no handler panics")
    }

    pub(crate) fn next_mishap(&self) -> MutexGuard<'_, Option<Mishap>> {
        self.next_mishap.lock().expect("no handler panics")
    }

    /// Stands where `surefoot_hyper::transport()` would.
    pub(crate) fn transport(&self) -> impl HttpService + Clone + Send + Sync + use<> {
        let api = Router::new().route("/products", get(search).post(create)).route("/products/{id}", put(replace));
        let (api, catalogue) = (api.with_state(self.clone()), self.clone());
        tower::service_fn(move |request: Request<Body>| {
            let mishap = catalogue.next_mishap().take_if(|_| !request.method().is_safe());
            let handle = api.clone().oneshot(request);
            async move {
                match mishap {
                    None => return handle.await.map_err(|never| match never {}),
                    Some(Mishap::RequestLost) => {}
                    Some(Mishap::ReplyLost) => drop(handle.await),
                    Some(Mishap::LandsLate) => drop(tokio::spawn(async {
                        tokio::time::sleep(LONGEST_REQUEST / 2).await;
                        handle.await
                    })),
                }
                Err(Error::new(ErrorKind::Network, Phase::Read, "connection reset"))
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Search {
    pub(crate) code: String,
}

async fn search(State(catalogue): State<Catalogue>, Query(search): Query<Search>) -> Json<Option<Row>> {
    Json(catalogue.rows().iter().find(|row| row.product.code == search.code).cloned())
}

async fn create(State(catalogue): State<Catalogue>, Json(product): Json<Product>) -> Json<Row> {
    let mut rows = catalogue.rows();
    let row = Row { id: rows.len(), product };
    rows.push(row.clone());
    Json(row)
}

async fn replace(
    State(catalogue): State<Catalogue>,
    Path(id): Path<usize>,
    Json(product): Json<Product>,
) -> Result<Json<Row>, StatusCode> {
    let mut rows = catalogue.rows();
    let row = rows.get_mut(id).ok_or(StatusCode::NOT_FOUND)?;
    row.product = product;
    Ok(Json(row.clone()))
}
