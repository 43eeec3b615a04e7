//! Surefoot in the caller beside a hop through nginx: the six drills, then the latency each adds.
//!
//! `cargo bench --bench nginx`, with `-- drills` or `-- latency` for one half.

mod latency;
mod nginx;

use std::process::ExitCode;

use surefoot_drills::{naive, surefoot};
use surefoot_test::drills::{Drills, Policy, Table};
use tower::BoxError;

use crate::nginx::{DEFAULTS, Nginx, TUNED};

async fn drills() -> Result<Table, BoxError> {
    let (mut table, policy) = (Table::default(), Policy::default);
    let through = |site| Drills::new(policy(), async move |nodes| Nginx::start(site, &policy(), nodes).await?.stack());
    for (name, drills) in [
        ("Surefoot", Drills::new(policy(), async move |nodes| surefoot(&policy(), nodes))),
        ("nginx, tuned", through(TUNED)),
        ("nginx, defaults", through(DEFAULTS)),
        ("naive", Drills::new(policy(), async move |nodes| naive(&policy(), nodes))),
    ] {
        table.add(name, &drills.all().await?);
    }
    Ok(table)
}

async fn run() -> Result<(), BoxError> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("{}", nginx::version()?);
    if "drills".contains(&filter) {
        println!("{}", drills().await?);
    }
    if "latency".contains(&filter) {
        latency::compare().await?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run().await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
