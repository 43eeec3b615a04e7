use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response, Uri};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use surefoot::{Body, Error, ErrorKind, Phase, RetryPolicyLayer};
use surefoot_hyper::{Builder, Transport};
use surefoot_test::{Script, Server};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream},
    net::TcpListener,
    sync::mpsc,
};
use tower::{BoxError, Layer, ServiceExt, service_fn};

pub(crate) type Answer = Result<Response<Body>, Error>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

pub(crate) const BOTH: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

impl Protocol {
    pub(crate) fn builder(self) -> Builder {
        match self {
            Self::Http1 => Transport::builder(),
            Self::Http2 => Transport::builder().http2_only(),
        }
    }

    pub(crate) fn transport(self) -> Transport {
        self.builder().build().unwrap()
    }

    pub(crate) async fn serve(self, script: &Script) -> Server {
        match self {
            Self::Http1 => script.serve().await.unwrap(),
            Self::Http2 => script.serve_http2().await.unwrap(),
        }
    }
}

pub(crate) fn get(uri: Uri) -> Request<Body> {
    Request::get(uri).body(Body::empty()).unwrap()
}

pub(crate) fn post(uri: Uri, body: impl Into<Body>) -> Request<Body> {
    Request::post(uri).body(body.into()).unwrap()
}

/// Sends through the default retry policy.
pub(crate) async fn retrying(transport: Transport, request: Request<Body>) -> Answer {
    soon(RetryPolicyLayer::default().layer(transport).oneshot(request)).await
}

pub(crate) fn failure(answer: Answer) -> (ErrorKind, Phase) {
    let error = answer.unwrap_err();
    (error.kind(), error.phase())
}

pub(crate) fn cause<E: std::error::Error + 'static>(error: &Error) -> &E {
    let mut chain = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    chain.find_map(|cause| cause.downcast_ref()).unwrap_or_else(|| panic!("no such cause in {error:?}"))
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("timed out")
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

pub(crate) type Producer = mpsc::UnboundedSender<Result<Frame<Bytes>, BoxError>>;

/// A body of unknown length that the test feeds. It ends when the producer is dropped.
pub(crate) fn streamed() -> (Producer, Body) {
    let (producer, mut frames) = mpsc::unbounded_channel();
    (producer, Body::new(StreamBody::new(stream::poll_fn(move |cx| frames.poll_recv(cx)))))
}

pub(crate) fn data(content: &'static str) -> Result<Frame<Bytes>, BoxError> {
    Ok(Frame::data(content.into()))
}

pub(crate) async fn listen() -> (TcpListener, Uri) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    (listener, uri)
}

/// Reads an HTTP/1 head and no further.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

/// Dials in memory, for tests on the paused clock and races that a socket cannot stage.
pub(crate) fn in_memory(builder: Builder) -> (Transport, mpsc::UnboundedReceiver<DuplexStream>, Uri) {
    let (accept, accepted) = mpsc::unbounded_channel();
    let connector = service_fn(move |_: Uri| {
        let (client, server) = tokio::io::duplex(16 * 1024);
        std::future::ready(accept.send(server).map(|()| Pipe(TokioIo::new(client), Connected::new)))
    });
    (builder.connector(connector).build().unwrap(), accepted, Uri::from_static("http://localhost/"))
}

/// A connection, and how its connector describes it.
pub(crate) struct Pipe<T = DuplexStream>(pub(crate) TokioIo<T>, pub(crate) fn() -> Connected);

impl<T> Connection for Pipe<T> {
    fn connected(&self) -> Connected {
        self.1()
    }
}

impl<T: AsyncRead + Unpin> Read for Pipe<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl<T: AsyncWrite + Unpin> Write for Pipe<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
