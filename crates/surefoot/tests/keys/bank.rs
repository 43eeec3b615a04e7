//! A payment provider that treats keys as Stripe's API v1 does, and the clocks around it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use parking_lot::{Mutex, MutexGuard};
use surefoot::{Body, Error, ErrorKind, Finding, Phase, Provider, ReconcileLayer};
use tokio::time::Instant;
use tower::util::BoxCloneSyncService;

use crate::support::{DAY, KEY, SECOND, Stack};

/// No request runs for longer than this.
pub(crate) const SETTLE_TIME: Duration = Duration::from_secs(60);

/// What happens to one attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    None,
    Refuse,
    LoseRequest,
    LoseReply,
    /// The client's machine is suspended for this long just after its request is lost.
    LoseRequestThenSuspend(Duration),
    LoseReplyThenSuspend(Duration),
    /// The charge takes this long, and no reply ever comes.
    Slow(Duration),
    /// The rate limiter, which runs before keys are looked at, asks for this wait.
    Throttle(Duration),
    /// A proxy turns the reply into a 502.
    BadGateway,
}

#[derive(Clone)]
pub(crate) struct Bank(Arc<Mutex<Books>>);

pub(crate) struct Books {
    opened: Instant,
    /// Time that passed for the bank and the wall clock, but not for the client's monotonic clock.
    pub(crate) suspended: Duration,
    /// How far the client's wall clock is ahead, in seconds.
    pub(crate) skew: i64,
    pub(crate) faults: VecDeque<Fault>,
    keys: HashMap<HeaderValue, Remembered>,
    /// When each charge is complete.
    charges: Vec<Duration>,
    /// The time and key of each attempt.
    pub(crate) attempts: Vec<(Duration, Option<HeaderValue>)>,
    pub(crate) lookups: Vec<Duration>,
}

struct Remembered {
    since: Duration,
    done: Duration,
    parameters: Bytes,
}

impl Bank {
    /// Attempts past the last fault meet none.
    pub(crate) fn new(faults: impl IntoIterator<Item = Fault>) -> Self {
        Self(Arc::new(Mutex::new(Books::new(faults))))
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock()
    }

    /// Charges made, or still being made.
    pub(crate) fn charges(&self) -> usize {
        self.books().charges.len()
    }

    pub(crate) fn attempts(&self) -> usize {
        self.books().attempts.len()
    }

    /// Stripe's profile, on the client's wall clock.
    pub(crate) fn provider(&self) -> Provider {
        const A_DAY_IN_2030: Duration = Duration::from_secs(1_900_000_000);
        let bank = self.clone();
        Provider::stripe_v1().clock(move || {
            let books = bank.books();
            let (right, skew) = (A_DAY_IN_2030 + books.now(), Duration::from_secs(books.skew.unsigned_abs()));
            SystemTime::UNIX_EPOCH + if books.skew < 0 { right - skew } else { right + skew }
        })
    }

    /// A look-up that sees each charge once it is complete.
    pub(crate) fn lookup(&self) -> ReconcileLayer {
        let bank = self.clone();
        let lookup = ReconcileLayer::new(move |_| {
            let mut books = bank.books();
            let now = books.now();
            books.lookups.push(now);
            let is_found = books.charges.iter().any(|&done| done <= now);
            std::future::ready(if is_found {
                Finding::Applied(Response::new("found".into()))
            } else {
                Finding::NotFound
            })
        });
        lookup.settle_time(SETTLE_TIME)
    }

    pub(crate) fn transport(&self) -> Stack {
        let bank = self.clone();
        BoxCloneSyncService::new(tower::service_fn(move |request| bank.clone().serve(request)))
    }

    async fn serve(self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let key = request.headers().get(KEY).cloned();
        let parameters = request.into_body().bytes(1024).await?;
        let reply = self.books().meet(key, parameters);
        match reply {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    }
}

impl Books {
    pub(crate) fn new(faults: impl IntoIterator<Item = Fault>) -> Self {
        Self {
            opened: Instant::now(),
            suspended: Duration::ZERO,
            skew: 0,
            faults: faults.into_iter().collect(),
            keys: HashMap::new(),
            charges: Vec::new(),
            attempts: Vec::new(),
            lookups: Vec::new(),
        }
    }

    /// The true time.
    pub(crate) fn now(&self) -> Duration {
        self.opened.elapsed() + self.suspended
    }

    fn meet(&mut self, key: Option<HeaderValue>, parameters: Bytes) -> Option<Result<Response<Body>, Error>> {
        self.attempts.push((self.now(), key.clone()));
        let fault = self.faults.pop_front().unwrap_or(Fault::None);
        let reset = || Error::new(ErrorKind::Network, Phase::Read, "connection reset");
        let reply = match fault {
            Fault::None => Ok(self.charge(key, parameters, Duration::ZERO)),
            Fault::Refuse => Err(Error::not_processed("connection refused")),
            Fault::LoseRequest | Fault::LoseRequestThenSuspend(_) => Err(reset()),
            Fault::LoseReply | Fault::LoseReplyThenSuspend(_) => {
                self.charge(key, parameters, Duration::ZERO);
                Err(reset())
            }
            Fault::Slow(takes) => {
                assert!(takes <= SETTLE_TIME - SECOND);
                self.charge(key, parameters, takes);
                return None;
            }
            Fault::Throttle(wait) => {
                Ok(Response::builder().status(429).header("retry-after", wait.as_secs()).body(Body::empty()).unwrap())
            }
            Fault::BadGateway => {
                self.charge(key, parameters, Duration::ZERO);
                Ok(Response::builder().status(502).body(Body::empty()).unwrap())
            }
        };
        if let Fault::LoseRequestThenSuspend(time) | Fault::LoseReplyThenSuspend(time) = fault {
            self.suspended += time;
        }
        Some(reply)
    }

    fn charge(&mut self, key: Option<HeaderValue>, parameters: Bytes, takes: Duration) -> Response<Body> {
        let now = self.now();
        self.keys.retain(|_, key| now - key.since < DAY);
        let reply = Response::builder();
        match key.as_ref().and_then(|key| self.keys.get(key)) {
            Some(first) if first.parameters != parameters => {
                reply.status(400).body(r#"{"error":{"type":"idempotency_error"}}"#.into())
            }
            Some(first) if first.done > now => reply.status(409).body(Body::empty()),
            Some(_) => reply.status(201).header("idempotent-replayed", "true").body("charged".into()),
            None => {
                self.charges.push(now + takes);
                self.keys.extend(key.map(|key| (key, Remembered { since: now, done: now + takes, parameters })));
                reply.status(201).body("charged".into())
            }
        }
        .unwrap()
    }
}
