//! Each adapter beside its bare client, with 64 calls in flight to a server on another thread.

mod grpc;
mod over_hyper;
mod over_reqwest;

use std::process::Command;
use std::time::Duration;

use breadth_bench::{Case, Cases, Protocol, drain, policy};
use http::Response;
use surefoot::HttpBody;
use tower::BoxError;

/// Reads the server's answer, which is 200 only if the whole request reached it.
async fn read(response: Response<impl HttpBody>) -> Result<(), BoxError> {
    assert_eq!(response.status(), 200);
    assert_eq!(drain(response.into_body()).await?, 2);
    Ok(())
}

fn rows(cases: &Cases, name: &str, case: impl Future<Output = Case>) {
    let Some((names, timings)) = cases.run(name, case) else { return };
    println!("| {name} | bare | {:.0} | 100% |", timings.median(|times| 1e9 / times[0]));
    for (index, subject) in names.iter().enumerate().skip(1) {
        let rate = timings.median(|times| 1e9 / times[index]);
        println!("| | {subject} | {rate:.0} | {:.1}% |", timings.median(|times| 100.0 * times[0] / times[index]));
    }
}

fn main() {
    let cases = Cases::new(Duration::from_millis(16));
    println!("| Case | Client | Calls a second | Share of bare |\n|---|---|---|---|");
    rows(&cases, "hyper, GET", async { over_hyper::case(Protocol::Http1, 0) });
    rows(&cases, "hyper, 1 KiB POST", async { over_hyper::case(Protocol::Http1, 1024) });
    rows(&cases, "hyper, HTTP/2 GET", async { over_hyper::case(Protocol::Http2, 0) });
    rows(&cases, "reqwest, GET", async { over_reqwest::case(0) });
    rows(&cases, "reqwest, 1 KiB POST", async { over_reqwest::case(1024) });
    rows(&cases, "tonic, unary", async { grpc::case() });

    if std::env::var_os("ONLY").is_none() {
        let stream = Command::new(env!("CARGO_BIN_EXE_stream")).args(std::env::args().skip(1)).status();
        assert!(stream.expect("cannot run stream").success());
    }
}
