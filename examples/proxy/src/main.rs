//! A reverse proxy made of the five layers.
//!
//! It answers 502 for a broken upstream and 504 when time runs out, logs each decision, and serves
//! Prometheus text at `/metrics`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use clap::{Parser, ValueEnum};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use surefoot::{Client, FallbackLayer, InboundLayer, OriginLayer, Provider};
use surefoot_pool::{HopByHopLayer, Node, PassiveChecks, Pool};
use tokio::net::TcpListener;
use tower::{BoxError, Layer};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Streams every request to an upstream through Surefoot's layers, with the default policy.
#[derive(Parser)]
struct Options {
    /// The address to serve on, such as 127.0.0.1:8080.
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Where requests go. Give it more than once to spread them over several nodes.
    #[arg(long, value_name = "HOST:PORT", required = true)]
    upstream: Vec<String>,
    /// Where they go when the upstream fails. A read leaves it the last fifth of the deadline.
    #[arg(long, value_name = "HOST:PORT")]
    fallback: Option<String>,
    /// The time for a whole request, its response's body included.
    #[arg(long, value_name = "N", default_value_t = 30_000)]
    deadline_ms: u64,
    /// The most attempts of a request, with the first and the fallback. [default: one retry, and the fallback]
    #[arg(long, value_name = "N")]
    attempts: Option<u32>,
    /// Gives writes an idempotency key, and retries them, because the upstream behaves as this provider does.
    #[arg(long, value_name = "PROVIDER")]
    keys: Option<Keys>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Keys {
    StripeV1,
    StripeV2,
    Adyen,
}

fn client(options: &Options) -> Result<Client, BoxError> {
    let transport = surefoot_hyper::transport();
    let deadline = Duration::from_millis(options.deadline_ms);
    let mut client = Client::builder().deadline(deadline);
    if let Some(attempts) = options.attempts {
        client = client.attempts(attempts);
    }
    if let Some(fallback) = &options.fallback {
        // Without a reserve, a hung upstream would leave the fallback no time.
        let reserve = (deadline / 5).min(Duration::from_secs(30));
        let standby = OriginLayer::new(fallback)?.layer(transport.clone());
        client = client.fallback(FallbackLayer::new(standby).reserve(reserve)?);
    }
    if let Some(keys) = options.keys {
        client = client.keys(match keys {
            Keys::StripeV1 => Provider::stripe_v1(),
            Keys::StripeV2 => Provider::stripe_v2(),
            Keys::Adyen => Provider::adyen(),
        });
    }
    let nodes: Result<Vec<_>, _> = options.upstream.iter().map(|node| Node::uri(node, transport.clone())).collect();
    Ok(client.build(Pool::builder().passive(PassiveChecks::default()).build(nodes?)?)?)
}

fn metrics() -> Result<PrometheusHandle, BoxError> {
    let seconds = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
    let metrics = PrometheusBuilder::new().set_buckets(&seconds)?.install_recorder()?;
    // Samples pile up until they are folded into buckets, whether or not anyone scrapes.
    let upkeep = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(metrics)
}

async fn serve(options: Options) -> Result<(), BoxError> {
    let metrics = metrics()?;
    // One origin for all, so that a caller cannot get a fresh retry budget by naming another host.
    let origin = OriginLayer::new(&options.upstream[0])?;
    let proxy = (HopByHopLayer::new(), InboundLayer::new(), origin).layer(client(&options)?);
    let scrape = get(async move || metrics.render()).fallback_service(proxy.clone());
    let app = Router::new().route("/metrics", scrape).fallback_service(proxy);

    let listener = TcpListener::bind(&options.listen)
        .await
        .map_err(|error| format!("cannot listen on {}: {error}", options.listen))?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), app).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    let levels = Targets::new().with_default(LevelFilter::INFO).with_target("surefoot", LevelFilter::DEBUG);
    let events = tracing_subscriber::filter::filter_fn(|metadata| metadata.is_event());
    tracing_subscriber::registry().with(log).with(levels).with(events).init();
    match serve(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("proxy: {error}");
            ExitCode::FAILURE
        }
    }
}
