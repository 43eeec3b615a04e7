//! Each layer alone.

use std::time::Duration;

use breadth_bench::Case;
use http::StatusCode;
use surefoot::{
    AttemptBudgetLayer, DeadlineLayer, FallbackLayer, HedgeLayer, InboundLayer, RetryAfterLayer, RetryPolicyLayer,
};
use surefoot_bench::{DEADLINE, Subject, Upstream, tower_retry};
use tower::Layer;

use crate::peers::{belt, resilience};
use crate::{Req, Table, Timed, copies, get};

/// Long enough that no hedge is sent.
const HEDGE_DELAY: Duration = Duration::from_secs(5);

fn timed<B>(service: impl Timed<Req, B>) -> Subject {
    copies(service, &get())
}

fn case<const N: usize>(ours: Subject, peers: [(&'static str, Subject); N]) -> Case {
    [("bare", timed(Upstream)), ("surefoot", ours)].into_iter().chain(peers).collect()
}

fn tower_http_timeout() -> (&'static str, Subject) {
    let timeout = tower_http::timeout::TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, DEADLINE);
    ("tower-http", timed(timeout.layer(Upstream)))
}

fn retries() -> [(&'static str, Subject); 3] {
    [
        ("tower", timed(tower_retry().layer(Upstream))),
        ("tower-resilience", timed(resilience::retry(Upstream))),
        ("seatbelt", timed(belt::retry(&belt::context(), belt::fallible(Upstream)))),
    ]
}

pub(crate) fn alone(table: &Table) {
    table.row("`DeadlineLayer` alone", async {
        let peers = [
            ("tower", timed(tower::timeout::Timeout::new(Upstream, DEADLINE))),
            tower_http_timeout(),
            ("tower-resilience", timed(resilience::timeout(DEADLINE, Upstream))),
            ("seatbelt", timed(belt::timeout(&belt::context(), DEADLINE, belt::fallible(Upstream)))),
        ];
        case(timed(DeadlineLayer::new(DEADLINE).layer(Upstream)), peers)
    });
    table.row("`AttemptBudgetLayer` alone", async {
        case(timed(AttemptBudgetLayer::new(3).expect("the cap is valid").layer(Upstream)), [])
    });
    // seatbelt's fallback is not given the request, so it cannot call a backup.
    table.row("`FallbackLayer` alone", async {
        case(timed(FallbackLayer::new(Upstream).layer(Upstream)), [("tower-resilience", timed(resilience::fallback()))])
    });
    table
        .row("`RetryPolicyLayer` alone", async { case(timed(RetryPolicyLayer::default().layer(Upstream)), retries()) });
    table.row("`RetryAfterLayer` alone", async { case(timed(RetryAfterLayer::default().layer(Upstream)), retries()) });
    // tower's Hedge cannot be cloned, so it cannot serve 64 tasks without a Buffer.
    table.row("`HedgeLayer` alone, fixed delay", async {
        let peers = [
            ("tower-resilience", timed(resilience::hedge(HEDGE_DELAY))),
            ("seatbelt", timed(belt::hedge(HEDGE_DELAY))),
        ];
        case(timed(HedgeLayer::after(HEDGE_DELAY).layer(Upstream)), peers)
    });
    table.row("`HedgeLayer` alone, 99th percentile", async {
        case(timed(HedgeLayer::at_percentile(99.0).expect("the percentile is valid").layer(Upstream)), [])
    });
    table.row("`InboundLayer` and `DeadlineLayer`", async {
        case(timed((InboundLayer::new(), DeadlineLayer::new(DEADLINE)).layer(Upstream)), [tower_http_timeout()])
    });
}
