//! Checks on a store's connection, made through a relay that counts and cuts it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use http::Uri;
use parking_lot::Mutex;
use surefoot_dedupe::store::Store;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

use crate::support::{App, HOUR, eventually, layer};

/// A lone Sync message, with which sqlx checks a connection in the background after each use.
const POOL_PING: &[u8] = b"S\0\0\0\x04";

pub(crate) fn url(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run .ci/stores"))
}

#[derive(Default)]
pub(crate) struct Relay {
    round_trips: AtomicUsize,
    down: AtomicBool,
    cut: Notify,
    /// A connection that is about to send this goes silent instead, as if its host had died.
    silence_at: Mutex<Option<&'static [u8]>>,
}

impl Relay {
    /// Returns the relay, and `url` rewritten to go through it.
    pub(crate) async fn to(url: &str) -> (Arc<Self>, String) {
        let uri: Uri = url.parse().unwrap();
        let server = format!("{}:{}", uri.host().unwrap(), uri.port().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let relay = Arc::new(Self::default());
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if !shared.down.load(SeqCst) {
                    tokio::spawn(shared.clone().carry(client, server.clone()));
                }
            }
        });
        (relay, url)
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, server: String) -> io::Result<()> {
        let cut = self.cut.notified();
        let mut server = TcpStream::connect(server).await?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
        // Commands here are small and each waits for its answer, so one read is one round trip.
        let commands = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_client.read(&mut buffer).await? {
                let command = &buffer[..length];
                let silence = *self.silence_at.lock();
                if silence.is_some_and(|text| command.windows(text.len()).any(|at| at == text)) {
                    std::future::pending::<()>().await;
                }
                let counts = command != POOL_PING;
                self.round_trips.fetch_add(counts.into(), SeqCst);
                to_server.write_all(command).await?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            () = cut => Ok(()),
            ended = commands => ended,
            ended = io::copy(&mut from_server, &mut to_client) => ended.map(drop),
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn silence_at(&self, text: Option<&'static [u8]>) {
        *self.silence_at.lock() = text;
    }

    /// The fewest round trips that `request` took in 40 runs. The others include opening a
    /// connection and preparing its statements.
    async fn round_trips<F: Future>(&self, request: impl Fn(usize) -> F) -> usize {
        let mut fewest = usize::MAX;
        for run in 0..40 {
            self.round_trips.store(0, SeqCst);
            request(run).await;
            fewest = fewest.min(self.round_trips.load(SeqCst));
        }
        fewest
    }

    pub(crate) async fn assert_round_trips(&self, store: impl Store) {
        let app = App::orders(layer().store(store).lease(HOUR));
        let first = self.round_trips(|run| app.order(&run.to_string())).await;
        let replay = self.round_trips(|run| app.order(&run.to_string())).await;
        assert_eq!((first, replay, app.runs()), (2, 1, 40));
    }

    pub(crate) async fn assert_survives_an_outage(&self, store: impl Store) {
        let app = App::orders(layer().store(store));
        app.order("before").await.assert_fresh("order 1");

        self.down.store(true, SeqCst);
        self.cut.notify_waiters();
        for key in ["before", "during", "during"] {
            let answer = app.order(key).await;
            answer.assert_problem(503, "store-unavailable");
        }
        assert_eq!(app.runs(), 1);

        self.down.store(false, SeqCst);
        eventually(|| async { app.order("during").await.status == 201 }).await;
        eventually(|| async { app.order("before").await.is_replay() }).await;
        assert_eq!(app.runs(), 2);
    }
}
