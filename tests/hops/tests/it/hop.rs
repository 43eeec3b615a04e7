//! A server and a client of each kind around one handler, from which chains are built.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use surefoot::transport::Signals;
use surefoot::{Body, ClientBuilder, DeadlineLayer, Ending, InboundLayer};
use surefoot_hosts::{InventoryClient, Item};
use tokio::net::TcpListener;
use tonic::server::Grpc;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};

/// A limit that no test reaches.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// The kind of server, and the client that calls it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Host {
    /// Called with reqwest.
    Axum,
    /// Called with a generated client.
    Tonic,
    /// Called with hyper.
    Hyper,
}

pub(crate) const HOSTS: [Host; 3] = [Host::Axum, Host::Tonic, Host::Hyper];

/// Handles a request, given its headers. A failure is named by its HTTP status, in gRPC too.
pub(crate) type Handler = Arc<dyn Fn(HeaderMap) -> BoxFuture<'static, StatusCode> + Send + Sync>;

pub(crate) fn handler<F>(handle: impl Fn(HeaderMap) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = StatusCode> + Send + 'static,
{
    Arc::new(move |headers| handle(headers).boxed())
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hop {
    pub(crate) host: Host,
    pub(crate) address: SocketAddr,
}

impl Host {
    /// Serves `handle` under the two server layers, until the test ends.
    pub(crate) async fn serve(self, limit: Duration, signals: Signals, handle: Handler) -> Hop {
        let layers = (InboundLayer::new().signals(signals), DeadlineLayer::new(limit));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        match self {
            Self::Axum => {
                let app = axum::Router::new().fallback(move |headers| handle(headers)).layer(layers);
                tokio::spawn(axum::serve(listener, app).into_future());
            }
            Self::Tonic => {
                let unary = service_fn(move |request: tonic::Request<Item>| {
                    handle(request.into_parts().0.into_headers()).map(grpc_answer)
                });
                let service = service_fn(move |request: Request<tonic::body::Body>| {
                    let unary = unary.clone();
                    async move { Ok::<_, Status>(Grpc::new(ProstCodec::default()).unary(unary, request).await) }
                });
                let incoming = tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
                tokio::spawn(tonic::transport::Server::builder().layer(layers).serve_with_incoming(service, incoming));
            }
            Self::Hyper => {
                let service = layers.layer(service_fn(move |request: Request<hyper::body::Incoming>| {
                    handle(request.into_parts().0.headers)
                        .map(|code| Response::builder().status(code).body(Body::empty()))
                }));
                tokio::spawn(async move {
                    while let Ok((stream, _)) = listener.accept().await {
                        let service = TowerToHyperService::new(service.clone());
                        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                    }
                });
            }
        }
        Hop { host: self, address }
    }
}

fn grpc_answer(status: StatusCode) -> Result<tonic::Response<Item>, Status> {
    let code = match status.as_u16() {
        200 => return Ok(tonic::Response::new(Item::default())),
        502 | 503 => Code::Unavailable,
        504 => Code::DeadlineExceeded,
        _ => Code::Internal,
    };
    Err(Status::new(code, "failed"))
}

impl Hop {
    /// A handler that calls this hop, and passes on nothing but the status: no header, either way.
    pub(crate) fn caller(self, policy: ClientBuilder) -> Handler {
        let url = format!("http://{}/", self.address);
        match self.host {
            Host::Axum => {
                let client = surefoot_reqwest::Client::new(policy, reqwest::Client::builder().no_proxy()).unwrap();
                handler(move |_| {
                    client
                        .get(&url)
                        .send()
                        .map(|answer| answer.map_or_else(|error| error.kind().status(), |it| it.status()))
                })
            }
            Host::Tonic => {
                let channel = surefoot_tonic::Channel::new(policy, surefoot_hosts::channel(self.address)).unwrap();
                handler(move |_| {
                    let mut client = InventoryClient::new(channel.clone());
                    async move {
                        let answer = client.check(Item::default()).await;
                        answer.map_or_else(|status| surefoot_tonic::http_status(&status), |_| StatusCode::OK)
                    }
                })
            }
            Host::Hyper => {
                let client = policy.build(surefoot_hyper::transport()).unwrap();
                handler(move |_| {
                    let call = client.send(Request::get(&url).body(Body::empty()).unwrap());
                    call.map(|answer| answer.map_or_else(|error| error.kind().status(), |it| it.status()))
                })
            }
        }
    }

    /// Calls it as a client with no layers and no timer, which waits however long the hop takes.
    pub(crate) async fn call_with(self, headers: &[(&str, &str)]) -> (StatusCode, HeaderMap) {
        let client = reqwest::Client::builder().no_proxy();
        let url = format!("http://{}/shop.Inventory/Check", self.address);
        let request = match self.host {
            Host::Tonic => {
                let empty_message = vec![0; 5];
                let request = client.http2_prior_knowledge().build().unwrap().post(url);
                request.header("content-type", "application/grpc").body(empty_message)
            }
            _ => client.build().unwrap().get(url),
        };
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = Response::from(soon(request.send()).await.unwrap());
        let headers = response.headers().clone();
        (Ending::of(&Ok(response)).status().unwrap(), headers)
    }
}

/// Far longer than any test needs on a loaded machine, and far shorter than [`HOUR`].
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it should have ended by now")
}

/// Three attempts with a short backoff. The chain's gRPC calls are reads, and the budget is off so
/// that only the cross-hop signals keep the counts down.
pub(crate) fn policy() -> ClientBuilder {
    let retry = surefoot::RetryPolicyLayer::default()
        .declare(surefoot::Safety::Read, surefoot::Requests::under("/shop.Inventory"))
        .backoff(Duration::from_millis(2), Duration::from_millis(2));
    surefoot::Client::builder()
        .deadline(HOUR)
        .attempts(3)
        .budget(surefoot::RetryBudget::unlimited())
        .retry(retry.unwrap())
}
