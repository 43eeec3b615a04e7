//! Plays steps on one accepted connection.

use std::sync::Arc;

use http::{
    HeaderValue, Request, Response,
    header::{CONNECTION, TRAILER},
};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use surefoot::Body;
use tokio::{net::TcpStream, sync::mpsc};
use tower::BoxError;

use super::{Host, Protocol};
use crate::{
    step::{Action, Fault},
    turn::Turn,
};

pub(super) async fn serve(host: &Arc<Host>, mut stream: TcpStream) {
    // Socket options and serving fail only when the client has left, which is its right.
    _ = stream.set_nodelay(true);
    let (hang_up, mut hung_up) = mpsc::unbounded_channel();
    let service = service_fn(|request| respond(host.clone(), hang_up.clone(), request));
    let io = TokioIo::new(&mut stream);
    let serving = async {
        match host.protocol {
            Protocol::Http1 => http1::Builder::new().serve_connection(io, service).await,
            Protocol::Http2 => http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await,
        }
    };
    let fault = tokio::select! {
        _ = serving => None,
        fault = hung_up.recv() => fault,
    };
    if fault.is_some_and(|fault| fault != Fault::Close) {
        _ = stream.set_zero_linger();
    }
}

async fn respond(
    host: Arc<Host>,
    hang_up: mpsc::UnboundedSender<Fault>,
    request: Request<Incoming>,
) -> Result<Response<Body>, BoxError> {
    let (head, mut body) = request.map(Body::new).into_parts();
    let turn = Turn::begin(&host.script.stage, &head);
    let port_is_open = host.prepare_port()?;
    turn.read(&mut body).await?;

    match (turn.act().await, host.protocol) {
        (Ok(mut response), protocol) => {
            if protocol == Protocol::Http1 {
                frame_for_http1(&mut response, &turn, port_is_open);
            }
            if turn.step.read_limit.is_some() {
                tokio::spawn(async move { turn.read_up_to(usize::MAX, &mut body).await });
            }
            Ok(response)
        }
        // hyper resets the stream with the reason that it finds in the error.
        (Err(Fault::Refuse | Fault::DialTimeout), Protocol::Http2) => {
            Err(h2::Error::from(h2::Reason::REFUSED_STREAM).into())
        }
        (Err(Fault::Reset), Protocol::Http2) => Err(h2::Error::from(h2::Reason::INTERNAL_ERROR).into()),
        (Err(fault), _) => {
            hang_up.send(fault)?;
            std::future::pending().await
        }
    }
}

fn frame_for_http1(response: &mut Response<Body>, turn: &Turn, port_is_open: bool) {
    let headers = response.headers_mut();
    if !port_is_open {
        // The next attempt has to dial in order to be refused.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Action::Answer(answer) = &turn.step.action {
        for name in answer.trailers.keys() {
            headers.append(TRAILER, name.clone().into());
        }
    }
}
