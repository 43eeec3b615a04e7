//! Moves 1 GiB each way over loopback, and reports throughput and the peak of the heap. It is a
//! process of its own, because a counting allocator would distort the timings of small calls.

use std::time::{Duration, Instant};

use breadth_bench::{GIBIBYTE, Protocol, drain, gibibyte, hyper_client, is_selected, serve_http};
use http::{Method, Request, Response};
use peak_alloc::PeakAlloc;
use surefoot::{Body, Client, ClientBuilder, HttpBody};
use surefoot_bench::runtime;
use tower::BoxError;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const ROUNDS: usize = 21;
/// Far above the buffers of one connection, and far below the stream.
const FLAT: usize = 16 << 20;

struct Transfer {
    method: Method,
    url: String,
    received: usize,
}

impl Transfer {
    fn body(&self) -> Body {
        if self.method == Method::PUT { Body::new(gibibyte()) } else { Body::empty() }
    }

    fn request(&self) -> Request<Body> {
        Request::builder().method(&self.method).uri(&self.url).body(self.body()).expect("the request is valid")
    }

    /// The seconds that the call takes, and the bytes by which the heap grows, the server's included.
    async fn measure(&self, call: impl Future<Output = Result<Response<impl HttpBody>, BoxError>>) -> (f64, usize) {
        // The last connection closes and frees its buffers.
        tokio::time::sleep(Duration::from_millis(20)).await;
        HEAP.reset_peak_usage();
        let (before, start) = (HEAP.current_usage(), Instant::now());
        let response = call.await.expect("the call failed");
        assert_eq!(response.status(), 200);
        assert_eq!(drain(response.into_body()).await.expect("the body failed"), self.received);
        (start.elapsed().as_secs_f64(), HEAP.peak_usage().saturating_sub(before))
    }

    /// Prints the row of a bare client and the same under the layers, which take turns.
    async fn compare(
        &self,
        name: &str,
        bare: impl AsyncFn() -> Result<Response<Body>, BoxError>,
        ours: impl AsyncFn() -> Result<Response<Body>, BoxError>,
    ) {
        if !is_selected(name) {
            return;
        }
        let (mut speeds, mut shares, mut peaks) = (Vec::new(), Vec::new(), [0; 2]);
        for _ in 0..ROUNDS {
            let (bare, ours) = (self.measure(bare()).await, self.measure(ours()).await);
            speeds.push(1.0 / bare.0);
            shares.push(100.0 * bare.0 / ours.0);
            peaks = [peaks[0].max(bare.1), peaks[1].max(ours.1)];
        }
        let (speed, share, [bare, ours]) = (median(speeds), median(shares), peaks.map(|peak| peak >> 10));
        println!("| {name} | {speed:.2} GiB/s | {share:.0}% | {bare} KiB | {ours} KiB |");
        assert!(peaks[1] < FLAT, "memory grew with the stream");
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn policy() -> ClientBuilder {
    Client::builder().deadline(Duration::from_secs(600))
}

async fn compare_clients(direction: &str, transfer: Transfer) {
    // Each transfer has a client of its own, so that its connection's buffers count.
    let bare = async || Ok(hyper_client(Protocol::Http1).request(transfer.request()).await?.map(Body::new));
    let ours = async || Ok(policy().build(surefoot_hyper::transport())?.send(transfer.request()).await?);
    transfer.compare(&format!("1 GiB {direction}, hyper"), bare, ours).await;

    let http = || reqwest::Client::builder().no_proxy();
    let (Transfer { method, url, .. }, body) = (&transfer, || reqwest::Body::wrap(transfer.body()));
    let plain = |response: reqwest::Response| Response::from(response).map(Body::new);
    let bare = async || Ok(plain(http().build()?.request(method.clone(), url).body(body()).send().await?));
    let ours = async || {
        let client = surefoot_reqwest::Client::new(policy(), http())?;
        Ok(plain(client.request(method.clone(), url).body(body()).send().await?))
    };
    transfer.compare(&format!("1 GiB {direction}, reqwest"), bare, ours).await;
}

fn main() {
    println!("\n| Stream | Bare client | Surefoot's share of that | Peak heap, bare | Peak heap, Surefoot |");
    println!("|---|---|---|---|---|");
    runtime(1).block_on(async {
        let url = format!("http://{}/", serve_http(Protocol::Http1, GIBIBYTE));
        compare_clients("up", Transfer { method: Method::PUT, url, received: 2 }).await;
        let url = format!("http://{}/gibibyte", serve_http(Protocol::Http1, 0));
        compare_clients("down", Transfer { method: Method::GET, url, received: GIBIBYTE }).await;
    });
}
