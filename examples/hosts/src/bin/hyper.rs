//! A plain hyper server whose handler calls an upstream: `cargo run -p surefoot-hosts --bin hyper`.

use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use surefoot::{Body, Client, DeadlineLayer, InboundLayer};
use surefoot_test::Script;
use tokio::net::TcpListener;
use tower::ServiceBuilder;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let catalogue = Script::new().status(503).ok().body("tea, coffee");
    let upstream = catalogue.serve().await?;

    // The handler sets no timeout and passes on no header: its call inherits the deadline.
    let (client, items) = (Client::builder().build(surefoot_hyper::transport())?, upstream.uri("/items"));
    let handler = move |_: Request<Incoming>| {
        let (client, items) = (client.clone(), items.clone());
        async move { client.send(Request::get(items).body(Body::empty())?).await }
    };
    let service = ServiceBuilder::new()
        .layer(InboundLayer::new())
        .layer(DeadlineLayer::new(Duration::from_secs(10)))
        .service_fn(handler);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });

    let caller = Client::builder().deadline(Duration::from_secs(3)).build(surefoot_hyper::transport())?;
    let response = caller.send(Request::get(format!("http://{address}/")).body(Body::empty())?).await?;
    println!("the caller allowed 3000 ms, and got {:?}", response.into_body().bytes(1024).await?);
    for attempt in catalogue.history() {
        println!("the catalogue was allowed {} ms", attempt.headers["x-request-timeout-ms"].to_str()?);
    }
    Ok(())
}
