//! A loopback server that misbehaves at random, honours keys, and counts each call's effects.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use surefoot::Body;
use tokio::net::TcpListener;
use tower::BoxError;

/// Longer than the clients wait for an attempt.
const STALL: Duration = Duration::from_millis(400);

/// All of it is allocated beforehand, so that it cannot hide or fake a leak.
pub(crate) struct Ledger {
    entries: Box<[Mutex<Entry>]>,
    pub(crate) attempts: AtomicUsize,
}

#[derive(Default)]
struct Entry {
    effects: u8,
    key: Option<u64>,
}

impl Ledger {
    pub(crate) fn new(calls: usize) -> Self {
        Self { entries: (0..calls).map(|_| Mutex::default()).collect(), attempts: 0.into() }
    }

    pub(crate) fn effects(&self, call: usize) -> u8 {
        self.entries[call].lock().effects
    }

    /// Applies a write, unless it has done so under the same key.
    fn apply(&self, call: usize, key: Option<u64>) {
        let mut entry = self.entries[call].lock();
        if key.is_none() || entry.key != key {
            *entry = Entry { effects: entry.effects + 1, key };
        }
    }
}

pub(crate) async fn serve(ledger: Arc<Ledger>, is_http2: bool) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            _ = stream.set_nodelay(true);
            let ledger = ledger.clone();
            let (io, service) = (TokioIo::new(stream), service_fn(move |request| respond(ledger.clone(), request)));
            if is_http2 {
                tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(io, service));
            } else {
                tokio::spawn(http1::Builder::new().serve_connection(io, service));
            }
        }
    });
    Ok(address)
}

/// An error closes an HTTP/1 connection, and resets an HTTP/2 stream with the error's reason.
async fn respond(ledger: Arc<Ledger>, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    ledger.attempts.fetch_add(1, Relaxed);
    let status = |status: u16| Response::builder().status(status);
    let fault = fastrand::u32(..1_000);
    match fault {
        0..10 => return Err(h2::Error::from(h2::Reason::REFUSED_STREAM).into()),
        10..20 => return Ok(status(503).body(Body::from("try later"))?),
        20..25 => return Ok(status(429).header("retry-after", "0.002").body(Body::empty())?),
        _ => {}
    }

    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    if head.method == Method::POST {
        let key = head.headers.get("idempotency-key").map(|key| {
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            hasher.finish()
        });
        ledger.apply(str::from_utf8(&body)?.parse()?, key);
    }

    Ok(match fault {
        25..35 => return Err("the reply is lost".into()),
        35..40 => status(502).body(Body::empty())?,
        40..45 => {
            let cut = stream::iter([Ok(Frame::data(Bytes::from("do"))), Err(io::Error::other("the body is cut"))]);
            let paced = cut.then(async |frame| {
                tokio::task::yield_now().await;
                frame
            });
            status(200).body(Body::new(StreamBody::new(paced)))?
        }
        45..47 => {
            tokio::time::sleep(STALL).await;
            status(200).body(Body::from("done"))?
        }
        _ => status(200).body(Body::from("done"))?,
    })
}
