use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tonic::metadata::MetadataMap;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};

use crate::{Inventory, InventoryServer, Item};

/// Stock in memory, starting with 100 each of `coffee` and `tea`. Clones share it.
#[derive(Clone, Debug)]
pub struct Warehouse(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    stock: BTreeMap<String, u32>,
    faults: VecDeque<Fault>,
    calls: Option<Vec<Call>>,
}

/// What goes wrong with one call. A unary write has had its effect by then.
#[derive(Clone, Debug)]
pub enum Fault {
    /// It fails with this status, in a trailers-only response.
    Fail(Status),
    /// It is never answered.
    Hang,
    /// Its response stream ends with this status after the last item.
    FailLate(Status),
    /// Its response stream never ends.
    HangLate,
}

/// A call as the server saw it.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its metadata.
    pub metadata: MetadataMap,
    /// The messages that were read before the response began.
    pub items: Vec<Item>,
}

type Items = BoxStream<'static, Result<Item, Status>>;

impl Default for Warehouse {
    fn default() -> Self {
        let stock = [("coffee".into(), 100), ("tea".into(), 100)].into();
        Self(Arc::new(Mutex::new(State { stock, faults: VecDeque::new(), calls: None })))
    }
}

impl Warehouse {
    /// One whose first calls meet these faults in turn, and which records its [calls](Self::calls).
    pub fn with_faults(faults: impl IntoIterator<Item = Fault>) -> Self {
        let warehouse = Self::default();
        warehouse.state().faults.extend(faults);
        warehouse.state().calls = Some(Vec::new());
        warehouse
    }

    /// Serves it with plain tonic on a free loopback port, until the runtime ends.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub fn serve(&self) -> io::Result<SocketAddr> {
        let (address, incoming) = crate::listen()?;
        tokio::spawn(Server::builder().serve_with_incoming(InventoryServer::new(self.clone()), incoming));
        Ok(address)
    }

    /// The calls so far, if it was made [with faults](Self::with_faults).
    #[must_use]
    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone().unwrap_or_default()
    }

    /// How many of a product there are.
    #[must_use]
    pub fn stock(&self, sku: &str) -> u32 {
        self.state().stock.get(sku).copied().unwrap_or(0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the lock panics")
    }

    fn level(&self, item: &Item) -> Item {
        Item::new(&item.sku, self.stock(&item.sku))
    }

    /// Records a call and plays its fault. Returns what follows the last item of its response.
    async fn admit(&self, metadata: MetadataMap, items: Vec<Item>) -> Result<Items, Status> {
        let fault = {
            let mut state = self.state();
            if let Some(calls) = &mut state.calls {
                calls.push(Call { metadata, items });
            }
            state.faults.pop_front()
        };
        match fault {
            None => Ok(stream::empty().boxed()),
            Some(Fault::Fail(status)) => Err(status),
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::FailLate(status)) => Ok(stream::iter([Err(status)]).boxed()),
            Some(Fault::HangLate) => Ok(stream::pending().boxed()),
        }
    }
}

#[tonic::async_trait]
impl Inventory for Warehouse {
    type ListStream = Items;
    type TrackStream = Items;

    async fn check(&self, request: Request<Item>) -> Result<Response<Item>, Status> {
        let (metadata, _, item) = request.into_parts();
        let level = self.level(&item);
        self.admit(metadata, vec![item]).await.map(|_| Response::new(level))
    }

    async fn reserve(&self, request: Request<Item>) -> Result<Response<Item>, Status> {
        let (metadata, _, item) = request.into_parts();
        match self.state().stock.get_mut(&item.sku) {
            Some(stock) if *stock >= item.quantity => *stock -= item.quantity,
            _ => return Err(Status::failed_precondition("not enough in stock")),
        }
        let level = self.level(&item);
        self.admit(metadata, vec![item]).await.map(|_| Response::new(level))
    }

    async fn list(&self, request: Request<Item>) -> Result<Response<Items>, Status> {
        let (metadata, _, item) = request.into_parts();
        let ending = self.admit(metadata, vec![item]).await?;
        let levels = stream::iter(self.state().stock.clone()).map(|(sku, quantity)| Ok(Item::new(sku, quantity)));
        Ok(Response::new(levels.chain(ending).boxed()))
    }

    async fn restock(&self, request: Request<Streaming<Item>>) -> Result<Response<Item>, Status> {
        let (metadata, _, items) = request.into_parts();
        let items: Vec<Item> = items.try_collect().await?;
        drop(self.admit(metadata, items.clone()).await?);
        let (mut state, mut total) = (self.state(), 0u32);
        for Item { sku, quantity } in items {
            let stock = state.stock.entry(sku).or_default();
            (*stock, total) = (stock.saturating_add(quantity), total.saturating_add(quantity));
        }
        Ok(Response::new(Item::new("", total)))
    }

    async fn track(&self, request: Request<Streaming<Item>>) -> Result<Response<Items>, Status> {
        let (metadata, _, items) = request.into_parts();
        let (ending, warehouse) = (self.admit(metadata, Vec::new()).await?, self.clone());
        Ok(Response::new(items.map_ok(move |item| warehouse.level(&item)).chain(ending).boxed()))
    }
}
