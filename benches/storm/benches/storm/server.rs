//! A server with finite capacity and a queue, which finishes what it has queued even if the caller
//! has left. That wasted work is what lets retries keep it down.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode};
use parking_lot::Mutex;
use storm_bench::exponential;
use surefoot::Body;
use tokio::time::{Instant, sleep_until};

use crate::clients::Upstream;

const ROUND_TRIP: Duration = Duration::from_millis(5);
/// With more work than this queued, it answers 503 at once.
const LONGEST_QUEUE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Model {
    /// Requests a second.
    pub(crate) capacity: f64,
    /// The seconds during which `failing` of the attempts get a 503, at the cost of a success.
    pub(crate) trouble: Range<usize>,
    pub(crate) failing: f64,
    /// After how many seconds the trouble comes again.
    pub(crate) period: usize,
}

impl Model {
    pub(crate) fn new(capacity: f64, trouble: Range<usize>, failing: f64) -> Self {
        Self { capacity, trouble, failing, period: usize::MAX }
    }
}

pub(crate) struct Server {
    model: Model,
    random: fastrand::Rng,
    start: Instant,
    idle_at: Instant,
    /// When each attempt arrived.
    pub(crate) attempts: Vec<Duration>,
}

impl Server {
    pub(crate) fn start(model: Model) -> (Arc<Mutex<Self>>, Upstream) {
        let (start, random) = (Instant::now(), fastrand::Rng::with_seed(2));
        let server = Arc::new(Mutex::new(Self { model, random, start, idle_at: start, attempts: Vec::new() }));
        let shared = server.clone();
        let service = tower::service_fn(move |_| {
            let (done, status) = shared.lock().admit();
            async move {
                sleep_until(done + ROUND_TRIP).await;
                Ok(answer(status))
            }
        });
        (server, Upstream::new(service))
    }

    fn admit(&mut self) -> (Instant, StatusCode) {
        let now = Instant::now();
        let elapsed = now - self.start;
        self.attempts.push(elapsed);
        if self.idle_at > now + LONGEST_QUEUE {
            return (now, StatusCode::SERVICE_UNAVAILABLE);
        }
        self.idle_at = self.idle_at.max(now) + exponential(&mut self.random, self.model.capacity);
        let second = elapsed.as_secs() as usize % self.model.period;
        let fails = self.model.trouble.contains(&second) && self.random.f64() < self.model.failing;
        (self.idle_at, if fails { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    }
}

pub(crate) fn answer(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}
