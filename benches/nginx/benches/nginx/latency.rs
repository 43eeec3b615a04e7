//! What each way of protecting a call adds to a plain request to the same server.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use http::{Request, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use surefoot::{Body, HttpService, OriginLayer};
use surefoot_test::drills::Policy;
use tokio::net::TcpListener;
use tower::util::BoxService;
use tower::{BoxError, Layer, ServiceExt};

use crate::nginx::{Nginx, TUNED, bare_client};

const WARM_UP: usize = 1_000;
const ROUNDS: usize = 20_000;
const ANSWER: &[u8] = &[b'x'; 1024];

type Route = BoxService<Request<Body>, Response<Body>, BoxError>;

/// Each round makes one call by every route, in a shuffled order, so that noise hits them alike.
pub(crate) async fn compare() -> Result<(), BoxError> {
    let server = start_server()?;
    let nginx = Nginx::start(TUNED, &Policy::default(), [server; 2]).await?;
    let mut routes = [
        ("hyper's client, direct", route(server, bare_client())?),
        ("five layers and transport, direct", route(server, surefoot_bench::five_layers(surefoot_hyper::transport()))?),
        ("hyper's client, through nginx", route(nginx.addr, bare_client())?),
    ];

    let (mut request, mut random) = (surefoot_bench::request(8, 0), fastrand::Rng::with_seed(1));
    let (mut order, mut rounds) = ([0, 1, 2], vec![[0.0; 3]; WARM_UP + ROUNDS]);
    for micros in &mut rounds {
        random.shuffle(&mut order);
        for index in order {
            let (request, (name, route)) = (request().map(Body::new), &mut routes[index]);
            let started = Instant::now();
            let answer = route.oneshot(request).await?.into_body().bytes(1 << 20).await?;
            micros[index] = started.elapsed().as_secs_f64() * 1e6;
            if answer != ANSWER {
                return Err(format!("{name}: the answer was not the server's").into());
            }
        }
    }

    let rounds = &rounds[WARM_UP..];
    let added = |index: usize| percentile(50, rounds.iter().map(|micros| micros[index] - micros[0]));
    println!("| {:33} | Median, µs | p99, µs | Median added, µs |\n|---|--:|--:|--:|", "Route");
    for (index, (name, _)) in routes.iter().enumerate() {
        let [median, p99] = [50, 99].map(|rank| percentile(rank, rounds.iter().map(|micros| micros[index])));
        println!("| {name:33} | {median:10.1} | {p99:7.1} | {:16.1} |", added(index));
    }
    println!("\nlayers/nginx, median added latency over {ROUNDS} rounds: {:.3}", added(1) / added(2));
    Ok(())
}

fn route(to: SocketAddr, client: impl HttpService + Send + 'static) -> Result<Route, BoxError> {
    let client = client.map_response(|response| response.map(Body::new)).map_err(Into::into);
    Ok(Route::new(OriginLayer::new(&to.to_string())?.layer(client)))
}

fn percentile(rank: usize, values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() * rank / 100]
}

/// Serves on a thread of its own until the process ends.
fn start_server() -> io::Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let addr = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    std::thread::spawn(|| surefoot_bench::runtime(1).block_on(serve(listener)).expect("the server failed"));
    Ok(addr)
}

async fn serve(listener: std::net::TcpListener) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let answer = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::from(ANSWER))));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
    }
}
