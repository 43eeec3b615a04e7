//! The shop's three upstreams, each on a loopback socket, and each counting its own effects.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::post;
use surefoot::service::Origin;
use surefoot::{OriginLayer, Provider};
use surefoot_dedupe::DedupeLayer;
use surefoot_hosts::{Fault, Warehouse};
use surefoot_hyper::Transport;
use surefoot_test::{Script, Server};
use tokio::net::TcpListener;
use tower::{BoxError, Layer};

/// What goes wrong in one story.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) catalogue: Script,
    pub(crate) warehouse: Option<Fault>,
    pub(crate) loses_payment_reply: bool,
}

/// How the shop reaches its upstreams.
pub(crate) struct Endpoints {
    pub(crate) catalogue: Origin<Transport>,
    pub(crate) warehouse: tonic::transport::Channel,
    pub(crate) payments: Origin<Transport>,
    pub(crate) payment_provider: Provider,
}

pub(crate) struct Upstreams {
    _catalogue: Server,
    warehouse: Warehouse,
    teas_at_first: u32,
    charges: Arc<AtomicUsize>,
}

impl Upstreams {
    pub(crate) async fn start(faults: Faults) -> Result<(Self, Endpoints), BoxError> {
        let catalogue = faults.catalogue.serve().await?;
        let warehouse = Warehouse::with_faults(faults.warehouse);
        let charges = Arc::default();
        let (payments, payment_provider) = payment_api(Arc::clone(&charges), faults.loses_payment_reply)?;

        let at = |address: SocketAddr| OriginLayer::new(&address.to_string());
        let endpoints = Endpoints {
            // This connector lets the script know when one of its refusals has been met.
            catalogue: at(catalogue.addr())?.layer(Transport::builder().connector(catalogue.connector()).build()?),
            warehouse: surefoot_hosts::channel(warehouse.serve()?),
            payments: at(serve(payments).await?)?.layer(surefoot_hyper::transport()),
            payment_provider,
        };
        Ok((Self { _catalogue: catalogue, teas_at_first: warehouse.stock("tea"), warehouse, charges }, endpoints))
    }

    /// The teas reserved and the charges made.
    pub(crate) fn effects(&self) -> (u32, usize) {
        (self.teas_at_first - self.warehouse.stock("tea"), self.charges.load(SeqCst))
    }
}

/// Honours idempotency keys, and may make its first charge without ever answering.
fn payment_api(charges: Arc<AtomicUsize>, loses_reply: bool) -> Result<(Router, Provider), BoxError> {
    let dedupe = DedupeLayer::builder(Duration::from_secs(3_600), |_| Some("the shop".to_owned())).build()?;
    let provider = dedupe.provider();
    let charge = async move || (StatusCode::CREATED, format!("charge {}", charges.fetch_add(1, SeqCst) + 1));
    let loses_reply = Arc::new(AtomicBool::new(loses_reply));
    let lose = map_response(move |response: Response| {
        let is_lost = loses_reply.swap(false, SeqCst);
        async move { if is_lost { std::future::pending().await } else { response } }
    });
    Ok((Router::new().route("/charges", post(charge)).layer(dedupe).layer(lose), provider))
}

pub(crate) async fn serve(app: Router) -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}
