//! An order service that creates one order for each idempotency key.
//!
//! ```sh
//! cargo run --bin orders -- --listen 127.0.0.1:8080
//! curl -i 127.0.0.1:8080/orders -H 'Authorization: Bearer ada' -H 'Idempotency-Key: first' \
//!     --json '{"sku": "boots"}'
//! ```

mod api;
mod book;

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use axum::BoxError;
use clap::Parser;
use surefoot_dedupe::{DedupeLayer, PostgresStore, RedisStore};
use tokio::net::TcpListener;

use crate::{
    api::{Caller, Shop},
    book::Book,
};

const RETENTION: Duration = Duration::from_secs(24 * 3600);

/// Serves POST /orders and GET /orders. The bearer token names the caller.
#[derive(Parser)]
struct Options {
    /// The address to listen on, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// Where orders and keys are kept: a postgres:// or redis:// URL [default: in memory]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// How long a crashed server's keys stay in use
    #[arg(long, value_name = "N", default_value_t = 2000)]
    lease_ms: u64,
    /// Makes each order take this long, to leave time for a duplicate or a kill
    #[arg(long, value_name = "N", default_value_t = 0)]
    work_ms: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    log.with_max_level(tracing::Level::WARN).init();
    match serve(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("orders: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(options: Options) -> Result<(), BoxError> {
    let (book, dedupe) = open(&options).await?;
    let work = Duration::from_millis(options.work_ms);
    let app = api::router(Shop { book, work }, dedupe.clone());

    let listener = TcpListener::bind(options.listen).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await }).await?;
    dedupe.drain().await;
    Ok(())
}

async fn open(options: &Options) -> Result<(Book, DedupeLayer), BoxError> {
    let dedupe = DedupeLayer::builder(RETENTION, |request| Some(request.extensions.get::<Caller>()?.0.clone()))
        .lease(Duration::from_millis(options.lease_ms));

    let Some(url) = options.store.as_deref() else {
        return Ok((Book::Memory(Default::default()), dedupe.build()?));
    };
    let (book, dedupe) = match url.split_once("://") {
        // Order and record commit together, so a crashed request is simply run again.
        Some(("postgres" | "postgresql", _)) => {
            let store = PostgresStore::connect(url).await?;
            let pool = book::open_postgres(url).await?;
            let book = Book::Postgres(pool.clone());
            (book, dedupe.transactional(store, pool))
        }
        // A crash can fall between order and record, so the hook looks for the order.
        Some(("redis", _)) => {
            let dedupe = dedupe.store(RedisStore::connect(url).await?);
            let book = Book::Redis(book::open_redis(url).await?);
            let searched = book.clone();
            let hook = move |request| api::resolve(searched.clone(), request);
            (book, dedupe.resolve_with(hook))
        }
        _ => return Err("--store takes a postgres:// or redis:// URL".into()),
    };
    Ok((book, dedupe.build()?))
}
