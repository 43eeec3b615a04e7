//! A gateway that runs APISIX Upstream and Route objects.

use std::error::Error;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use axum::Router;
use axum::serve::ListenerExt;
use clap::Parser;
use surefoot_apisix::{Config, Gateway};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};

/// Serves the routes of an APISIX configuration.
#[derive(Parser)]
struct Options {
    /// The address to serve on, such as 127.0.0.1:9080.
    #[arg(long, value_name = "ADDR", required_unless_present = "check")]
    listen: Option<String>,
    /// JSON or YAML: a standalone file, an object, or an answer of the Admin API. May be repeated.
    #[arg(long, value_name = "FILE", required = true)]
    config: Vec<PathBuf>,
    /// Prints the routes as they would be served, and exits without contacting any node.
    #[arg(long)]
    check: bool,
}

fn read(file: &Path) -> Result<Config, Box<dyn Error>> {
    Ok(Config::from_reader(File::open(file)?)?)
}

fn check(config: &Config) -> Result<(), Box<dyn Error>> {
    // Nothing drives this runtime, so the probes never start.
    let idle = runtime::Builder::new_current_thread().build()?;
    let _inside = idle.enter();
    Gateway::new(config)?;
    Ok(write!(std::io::stdout(), "{config}")?)
}

async fn serve(config: &Config, address: &str) -> Result<(), Box<dyn Error>> {
    let app = Router::new().fallback_service(Gateway::new(config)?);
    let listener = TcpListener::bind(address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on {}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let mut config = Config::default();
    for file in &options.config {
        config = config.merge(read(file).map_err(|error| format!("{}: {error}", file.display()))?);
    }
    match options.listen {
        Some(address) if !options.check => Runtime::new()?.block_on(serve(&config, &address)),
        _ => check(&config),
    }
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("apisix: {error}");
            ExitCode::FAILURE
        }
    }
}
