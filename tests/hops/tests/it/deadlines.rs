//! A caller's deadline reaches every hop, in HTTP and gRPC alike.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use surefoot::Deadline;
use surefoot::transport::{Signals, grpc_timeout};
use tokio::sync::{mpsc, oneshot};

use crate::hop::Host::{Axum, Hyper, Tonic};
use crate::hop::*;

/// The time left as a request to `host` states it.
fn stated(host: Host, headers: &HeaderMap) -> Duration {
    match host {
        Tonic => grpc_timeout(headers).unwrap(),
        _ => Duration::from_millis(headers["x-request-timeout-ms"].to_str().unwrap().parse().unwrap()),
    }
}

#[tokio::test]
async fn the_time_actually_left_is_passed_on_between_any_two_hosts() {
    let (allowed, spent) = (Duration::from_secs(50), Duration::from_millis(200));
    let pairs = HOSTS.into_iter().flat_map(|middle| HOSTS.map(|leaf| (middle, leaf)));
    for (middle, leaf) in pairs {
        let (seen, mut headers) = mpsc::unbounded_channel();
        let note = handler(move |headers| std::future::ready(seen.send(headers).map(|()| StatusCode::OK).unwrap()));
        let call_leaf = leaf.serve(HOUR, Signals::default(), note).await.caller(policy());
        let work_then_call = handler(move |headers| {
            let call_leaf = call_leaf.clone();
            async move {
                tokio::time::sleep(spent).await;
                call_leaf(headers).await
            }
        });
        let caller = middle.serve(HOUR, Signals::default(), work_then_call).await.caller(policy().deadline(allowed));
        assert_eq!(caller(HeaderMap::new()).await, 200);
        let left = stated(leaf, &headers.recv().await.unwrap());
        assert!(allowed / 2 < left && left <= allowed - spent, "{middle:?} to {leaf:?}: {left:?}");
    }
}

/// Says when a handler's work stopped.
struct Working(Option<oneshot::Sender<Instant>>);

impl Drop for Working {
    fn drop(&mut self) {
        _ = self.0.take().map(|stopped| stopped.send(Instant::now()));
    }
}

#[tokio::test]
async fn no_hop_works_on_after_the_first_callers_deadline() {
    let allowed = Duration::from_secs(3);
    for hosts in [[Axum, Tonic, Hyper, Tonic, Axum], [Tonic, Hyper, Axum, Tonic, Tonic]] {
        let (note, mut runs) = mpsc::unbounded_channel();
        let (mut next, mut first) = (handler(|_| std::future::pending()), None);
        for host in hosts.into_iter().rev() {
            let note = note.clone();
            let watched = handler(move |headers| {
                let (stop, stopped) = oneshot::channel();
                note.send((Deadline::current().unwrap().time_left(), stopped)).unwrap();
                let (working, work) = (Working(Some(stop)), next(headers));
                async move {
                    let _working = working;
                    work.await
                }
            });
            next = first.insert(host.serve(HOUR, Signals::default(), watched).await).caller(policy());
        }

        // This caller never hangs up, so only the deadline that it states can stop the chain.
        let header = if hosts[0] == Tonic { ("grpc-timeout", "3S") } else { ("x-request-timeout-ms", "3000") };
        let start = Instant::now();
        assert_eq!(first.unwrap().call_with(&[header]).await.0, 504);
        assert!(runs.len() >= hosts.len());
        while let Ok((given, stopped)) = runs.try_recv() {
            let stopped = soon(stopped).await.unwrap() - start;
            println!("a handler given {given:?} stopped after {stopped:?}");
            // Only the clock's slack on a loaded machine: each hop's own limit is an hour.
            assert!(given < allowed && stopped < 3 * allowed);
        }
    }
}
