use std::net::{Ipv4Addr, SocketAddr};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use surefoot_bench::runtime;
use tokio::net::TcpListener;
use tower::{BoxError, Service, service_fn};

use crate::{drain, frames};

/// The length of [`gibibyte`].
pub const GIBIBYTE: usize = 1 << 30;

/// 1 GiB, in frames of 64 KiB.
pub fn gibibyte() -> impl Body<Data = Bytes, Error = std::convert::Infallible> + Send + Sync + Unpin {
    static FRAME: [u8; 64 << 10] = [b'x'; 64 << 10];
    frames(&FRAME, GIBIBYTE / FRAME.len())
}

/// What a server and its clients speak, in cleartext.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// HTTP/1.1.
    Http1,
    /// HTTP/2.
    Http2,
}

/// Serves on a loopback port, from a thread of its own, until the process ends.
pub fn serve<S, B>(protocol: Protocol, service: S) -> SocketAddr
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("cannot listen");
    let address = listener.local_addr().expect("a listener has an address");
    listener.set_nonblocking(true).expect("cannot stop the listener from blocking");
    let accept = async move {
        let listener = TcpListener::from_std(listener).expect("cannot register the listener");
        loop {
            let (socket, _) = listener.accept().await.expect("cannot accept");
            socket.set_nodelay(true).expect("cannot set TCP_NODELAY");
            let (io, service) = (TokioIo::new(socket), TowerToHyperService::new(service.clone()));
            match protocol {
                Protocol::Http1 => tokio::spawn(http1::Builder::new().serve_connection(io, service)),
                Protocol::Http2 => {
                    tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(io, service))
                }
            };
        }
    };
    std::thread::spawn(|| runtime(1).block_on(accept));
    address
}

/// Answers `/gibibyte` with one, and any other path with `[]`. The status is 200 only if the
/// request's body had `expected` bytes.
pub fn serve_http(protocol: Protocol, expected: usize) -> SocketAddr {
    let answer = move |request: Request<Incoming>| async move {
        let mut response = Response::new(match request.uri().path() {
            "/gibibyte" => Either::Left(gibibyte()),
            _ => Either::Right(Full::new(Bytes::from_static(b"[]"))),
        });
        if drain(request.into_body()).await? != expected {
            *response.status_mut() = StatusCode::BAD_REQUEST;
        }
        Ok::<_, BoxError>(response)
    };
    serve(protocol, service_fn(answer))
}

/// hyper-util's client, with the socket and pool settings that `surefoot-hyper` gives it.
pub fn hyper_client<B: Body<Data: Send> + Send>(protocol: Protocol) -> Client<HttpConnector, B> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    let mut client = Client::builder(TokioExecutor::new());
    client.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).http2_only(protocol == Protocol::Http2).build(tcp)
}
