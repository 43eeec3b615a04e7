//! Seeded operations against the bank, with lost replies, waits, restarts, pruning and clock jumps.

use std::time::Duration;

use fastrand::Rng;
use surefoot::{Client, Finding, Operation, Outcome, Provider, Reason, RetryBudget, RetryPolicyLayer};
use tokio::time::{advance, timeout};

use crate::bank::{Bank, Books, Fault};
use crate::support::*;

const MOST_CALLS: usize = 4;
/// Stripe's margin, in seconds.
const MARGIN: i64 = 8_640;

#[derive(Debug, Default)]
struct Tally {
    calls: u32,
    charged: u32,
    replayed: u32,
    reconciled: u32,
    stopped: u32,
    restarts: u32,
    consented_duplicates: u32,
    /// The seeds of operations that broke a promise.
    duplicates: Vec<u64>,
    false_not_processed: Vec<u64>,
}

struct Simulation {
    bank: Bank,
    provider: Provider,
    /// With no look-up, an honest one, and one that is down.
    clients: [Client; 3],
    tally: Tally,
}

/// An operation in storage, with the true time and the clock's skew when it was put there.
struct Saved(String, Duration, i64);

fn up_to(rng: &mut Rng, most: Duration) -> Duration {
    Duration::from_secs(rng.u64(1..=most.as_secs()))
}

fn fault(rng: &mut Rng) -> Fault {
    match rng.u8(..20) {
        0..3 => Fault::LoseReply,
        3 => Fault::LoseRequest,
        4 => Fault::Refuse,
        5 => Fault::BadGateway,
        6 => Fault::Slow(up_to(rng, 55 * SECOND)),
        7 => Fault::Throttle(up_to(rng, 40 * SECOND)),
        8 => Fault::Throttle(up_to(rng, 30 * HOUR)),
        9 => Fault::LoseReplyThenSuspend(up_to(rng, 40 * HOUR)),
        10 => Fault::LoseRequestThenSuspend(up_to(rng, 40 * HOUR)),
        _ => Fault::None,
    }
}

impl Simulation {
    async fn run(operations: u64, profile: fn(Provider) -> Provider) -> Tally {
        let bank = Bank::new([]);
        let provider = profile(bank.provider());
        let client = builder()
            .attempts(2)
            .budget(RetryBudget::unlimited())
            .retry(RetryPolicyLayer::default().seed(1))
            .retry_after(surefoot::RetryAfterLayer::default().seed(1))
            .keys(provider.clone());
        let down = finds(|| Finding::CannotTell);
        let clients = [client.clone(), client.clone().reconcile(bank.lookup()), client.reconcile(down)]
            .map(|client| client.build(bank.transport()).unwrap());
        let mut simulation = Self { bank, provider, clients, tally: Tally::default() };
        for seed in 0..operations {
            simulation.operate(seed).await;
        }
        simulation.tally
    }

    fn save(&self, operation: &Operation) -> Saved {
        let stored = store(operation);
        let books = self.bank.books();
        Saved(stored, books.now(), books.skew)
    }

    async fn operate(&mut self, seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        *self.bank.books() = Books::new((0..2 * MOST_CALLS).map(|_| fault(rng)));
        let (mut operation, mut request) = begin(&self.provider).await;
        // A crash loses whatever its call has learned, even a success. It is drawn ahead, so that no
        // time goes on storing what will never be loaded.
        let mut crashes = rng.u8(..8) == 0;
        let mut saved = crashes.then(|| self.save(&operation));
        let (mut consents, mut risks_reported) = (false, 0);

        for call in 1..=MOST_CALLS {
            self.tally.calls += 1;
            let patience = if !consents && rng.u8(..10) == 0 { up_to(rng, 15 * SECOND) } else { DAY };
            let answer = timeout(patience, self.clients[rng.usize(..3)].send(request)).await.ok();
            let report = answer.as_ref().map(report);
            let outcomes = [Some(operation.outcome()), report.as_ref().map(|report| report.outcome())];
            if self.bank.charges() > 0 && outcomes.contains(&Some(Outcome::NotProcessed)) {
                self.tally.false_not_processed.push(seed);
            }
            risks_reported += usize::from(consents && report.as_ref().is_some_and(|it| it.has_duplicate_risk()));
            let reason = report.map(|report| report.reason());
            self.tally.reconciled += u32::from(reason == Some(Reason::Reconciled));
            self.tally.stopped += u32::from(reason == Some(Reason::DuplicateRisk));

            if let Some(response) = answer.and_then(Result::ok).filter(|response| response.status().is_success()) {
                assert!(self.bank.charges() > 0, "seed {seed}: a success with no charge");
                self.tally.replayed += u32::from(response.headers().contains_key("idempotent-replayed"));
                if !crashes {
                    break;
                }
            }
            if call == MOST_CALLS {
                break;
            }
            let (restarts, next_crashes) = (crashes || rng.bool(), rng.u8(..8) == 0);
            if !crashes && (restarts || next_crashes) {
                saved = Some(self.save(&operation));
            }
            crashes = next_crashes;
            let pause = if rng.bool() { 90 * SECOND } else { 36 * HOUR };
            advance(up_to(rng, pause)).await;
            if restarts {
                operation = self.restart(rng, saved.as_ref().unwrap());
            } else if rng.u8(..4) == 0 {
                self.bank.books().skew += rng.i64(-200_000..200_000);
            }
            consents = reason == Some(Reason::DuplicateRisk) && rng.u8(..10) == 0;
            if consents {
                operation.accept_duplicate_risk();
            }
            request = resumed(&operation, &self.provider).await;
        }

        let charges = self.bank.charges();
        self.tally.charged += u32::from(charges > 0);
        match charges {
            0 | 1 => {}
            _ if charges <= 1 + risks_reported => self.tally.consented_duplicates += 1,
            _ => self.tally.duplicates.push(seed),
        }
    }

    /// Loads the operation under a clock that may have jumped in any way that can be survived:
    /// forwards, back within the margin, or back by enough to show.
    fn restart(&mut self, rng: &mut Rng, Saved(stored, at, skew): &Saved) -> Operation {
        self.tally.restarts += 1;
        let mut books = self.bank.books();
        let stored_for = (books.now() - *at).as_secs() as i64;
        books.skew = skew
            + match rng.u8(..8) {
                0 => rng.i64(0..200_000),
                1 => -rng.i64(0..MARGIN / MOST_CALLS as i64),
                2 => -(stored_for + MARGIN + rng.i64(2..200_000)),
                _ => 0,
            };
        load(stored)
    }
}

#[tokio::test(start_paused = true)]
async fn no_operation_is_charged_twice_without_consent_or_wrongly_called_unprocessed() {
    let tally = Simulation::run(100_000, |provider| provider).await;
    println!("{tally:?}");
    assert_eq!((&tally.duplicates[..], &tally.false_not_processed[..]), (&[][..], &[][..]));
    let paths = [tally.replayed, tally.reconciled, tally.stopped, tally.restarts, tally.consented_duplicates];
    assert!(paths.iter().all(|&count| count > 500), "a path is hardly taken");
    assert!(tally.charged > 90_000, "safety must not come from sending nothing");
}

#[tokio::test(start_paused = true)]
async fn the_first_of_those_operations_are_charged_twice_when_keys_are_trusted_for_ever() {
    let duplicates = Simulation::run(5_000, |provider| provider.retention(Duration::MAX)).await.duplicates.len();
    println!("{duplicates} duplicates");
    assert!(duplicates > 100);
}
