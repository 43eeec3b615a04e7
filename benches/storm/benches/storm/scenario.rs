//! Plays the same arrivals through each contender.

use std::ops::{Index, Range};
use std::time::Duration;

use http::Uri;
use storm_bench::{offer, simulate};
use tokio::time::Instant;
use tower::ServiceExt;

use crate::clients::{Contender, Request};
use crate::server::{Model, Server};

pub(crate) struct Scenario {
    pub(crate) arrivals: Vec<Duration>,
    pub(crate) server: Model,
    pub(crate) instances: usize,
    /// With none, the clients call the server themselves.
    pub(crate) gateways: usize,
}

/// Counts for each second.
pub(crate) struct Run {
    pub(crate) calls: Vec<usize>,
    pub(crate) load: Vec<usize>,
    /// Calls that succeeded, by when they ended.
    pub(crate) goodput: Vec<usize>,
    /// The share of all calls that succeeded.
    pub(crate) success: f64,
}

pub(crate) struct Runs([Run; Contender::ALL.len()]);

impl Scenario {
    pub(crate) fn single(arrivals: Vec<Duration>, server: Model) -> Self {
        Self { arrivals, server, instances: 1, gateways: 0 }
    }

    pub(crate) fn run(&self) -> Runs {
        Runs(Contender::ALL.map(|contender| simulate(self.play(contender))))
    }

    async fn play(&self, contender: Contender) -> Run {
        let start = Instant::now();
        let (server, direct) = Server::start(self.server.clone());
        let gateways = (0..self.gateways).map(|index| contender.gateway(direct.clone(), !(index as u64)));
        let upstreams = if self.gateways == 0 { vec![direct] } else { gateways.collect() };
        let clients = (0..self.instances as u64).zip(upstreams.into_iter().cycle());
        let clients: Vec<_> = clients.map(|(seed, upstream)| contender.client(upstream, seed)).collect();

        let mut random = fastrand::Rng::with_seed(3);
        let ends = offer(&self.arrivals, |_| {
            let mut request = Request::default();
            *request.uri_mut() = Uri::from_static("http://upstream.test/items");
            let call = clients[random.usize(..clients.len())].clone().oneshot(request);
            async move {
                let Ok(response) = call.await;
                response.status().is_success().then(|| start.elapsed())
            }
        });
        let successes: Vec<_> = ends.await.into_iter().flatten().collect();
        Run {
            calls: self.each_second(&self.arrivals),
            load: self.each_second(&server.lock().attempts),
            goodput: self.each_second(&successes),
            success: successes.len() as f64 / self.arrivals.len() as f64,
        }
    }

    fn each_second(&self, moments: &[Duration]) -> Vec<usize> {
        let mut counts = vec![0; self.arrivals.last().map_or(0, |last| last.as_secs() as usize + 1)];
        for moment in moments {
            counts.get_mut(moment.as_secs() as usize).into_iter().for_each(|count| *count += 1);
        }
        counts
    }
}

impl Run {
    /// Attempts at the server for each call, during these seconds.
    pub(crate) fn amplification(&self, seconds: Range<usize>) -> f64 {
        let total = |counts: &[usize]| counts.iter().take(seconds.end).skip(seconds.start).sum::<usize>() as f64;
        total(&self.load) / total(&self.calls)
    }

    /// The load of the busiest second.
    pub(crate) fn peak(&self) -> f64 {
        self.load.iter().copied().max().unwrap_or(0) as f64
    }

    /// Seconds from `end` until goodput reaches 95% of the calls and stays there, if it does.
    pub(crate) fn recovery(&self, end: usize) -> Option<usize> {
        let is_poor = |&second: &usize| self.goodput[second] * 100 < self.calls[second] * 95;
        let recovered = (end..self.calls.len()).rfind(is_poor).map_or(end, |last| last + 1);
        (recovered < self.calls.len()).then_some(recovered - end)
    }
}

impl Runs {
    /// Prints a row of the table.
    pub(crate) fn row(&self, label: &str, cell: impl Fn(&Run) -> String) {
        println!("| {label} | {} |", self.0.each_ref().map(cell).join(" | "));
    }
}

impl Index<Contender> for Runs {
    type Output = Run;

    fn index(&self, contender: Contender) -> &Run {
        &self.0[contender as usize]
    }
}
