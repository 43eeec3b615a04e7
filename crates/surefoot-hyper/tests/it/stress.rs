//! Many threads, with calls given up and connections lost at random moments.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use fastrand::Rng;
use futures_util::future::join_all;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::connect::HttpConnector,
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use surefoot::{Body, Deadline, Outcome, RetryPolicyLayer};
use surefoot_hyper::Transport;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const CALLERS: usize = 16;
const CALLS_EACH: usize = 100;

type Effects = Arc<[AtomicU8]>;

fn up_to(millis: u64, rng: &mut Rng) -> Duration {
    Duration::from_micros(rng.u64(..millis * 1000))
}

fn content(call: usize) -> String {
    format!("{call},").repeat([0, 1, 1, 5000][call % 4])
}

async fn respond(request: Request<Incoming>, effects: Effects) -> Result<Response<Body>, Infallible> {
    let call: usize = request.uri().path()[1..].parse().unwrap();
    effects[call].fetch_add(1, Ordering::Relaxed);
    let mut rng = Rng::with_seed(call as u64);
    // The others are answered early.
    if rng.u8(..8) > 0 {
        _ = Body::new(request.into_body()).bytes(usize::MAX).await;
    }
    if rng.bool() {
        sleep(up_to(3, &mut rng)).await;
    }
    let connection = if rng.u8(..20) == 0 { "close" } else { "keep-alive" };
    Ok(Response::builder().header("call", call).header("connection", connection).body(content(call).into()).unwrap())
}

/// Each connection is soon asked to end, and a little later cut off.
async fn serve(listener: TcpListener, effects: Effects) {
    for seed in 0.. {
        let (socket, effects, mut rng) = (listener.accept().await.unwrap().0, effects.clone(), Rng::with_seed(seed));
        _ = socket.set_nodelay(true);
        tokio::spawn(async move {
            let builder = auto::Builder::new(TokioExecutor::new());
            let service = hyper::service::service_fn(move |request| respond(request, effects.clone()));
            let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
            if timeout(up_to(200, &mut rng), &mut connection).await.is_err() {
                connection.as_mut().graceful_shutdown();
                _ = timeout(up_to(10, &mut rng), connection).await;
            }
        });
    }
}

/// Returns the least and the most effects that its result allows.
async fn make_call(transport: Transport, uri: &Uri, call: usize) -> (u8, u8) {
    let mut rng = Rng::with_seed(!call as u64);
    let mut request = post(format!("{uri}{call}").parse().unwrap(), content(rng.usize(..4)));
    if rng.u8(..3) == 0 {
        request.extensions_mut().insert(Deadline::after(up_to(8, &mut rng)));
    }
    let patience = if rng.u8(..6) == 0 { up_to(5, &mut rng) } else { Duration::MAX };
    match timeout(patience, RetryPolicyLayer::default().layer(transport).oneshot(request)).await {
        Ok(Ok(response)) => {
            assert_eq!(response.headers()["call"], call.to_string());
            if rng.u8(..8) > 0
                && let Ok(body) = response.into_body().bytes(usize::MAX).await
            {
                assert_eq!(body, content(call));
            }
            (1, 1)
        }
        Ok(Err(error)) if error.report().outcome() == Outcome::NotProcessed => (0, 0),
        _ => (0, 1),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_write_gets_its_own_answer_and_has_no_effect_that_its_report_denies() {
    for protocol in BOTH {
        let ((listener, uri), effects) =
            (listen().await, Effects::from([const { AtomicU8::new(0) }; CALLERS * CALLS_EACH]));
        let server = tokio::spawn(serve(listener, effects.clone()));
        let slow_dial = service_fn(|uri: Uri| async {
            sleep(Duration::from_millis(2)).await;
            let mut tcp = HttpConnector::new();
            tcp.set_nodelay(true);
            tcp.oneshot(uri).await
        });
        let transport = protocol.builder().connector(slow_dial).build().unwrap();
        let callers = (0..CALLERS).map(|caller| {
            let (transport, uri) = (transport.clone(), uri.clone());
            tokio::spawn(async move {
                let mut allowed = Vec::new();
                for call in caller * CALLS_EACH..(caller + 1) * CALLS_EACH {
                    allowed.push(soon(make_call(transport.clone(), &uri, call)).await);
                }
                allowed
            })
        });
        let allowed: Vec<_> = join_all(callers).await.into_iter().flat_map(Result::unwrap).collect();

        until(|| format!("{transport:?}").contains("hosts: 0,")).await;
        server.abort();
        // Nothing on the server can count an effect any more.
        until(|| Arc::strong_count(&effects) == 1).await;
        for (call, (least, most)) in allowed.iter().enumerate() {
            let effects = effects[call].load(Ordering::Relaxed);
            assert!((least..=most).contains(&&effects), "{protocol:?}: call {call} had {effects} effects");
        }
        assert!(allowed.contains(&(1, 1)));
    }
}
