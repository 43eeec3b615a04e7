//! Do the defaults protect a server in trouble? Prints the table in docs/under-load.md and draws its plots.

mod clients;
mod plot;
mod scenario;
mod server;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use storm_bench::{Targets, arrivals};

use self::clients::Contender::{self, Naive, NoRetries, Surefoot};
use self::scenario::{Run, Runs, Scenario};
use self::server::Model;

/// Whether a target is met, and the target.
type Verdict = (bool, &'static str);

fn main() -> ExitCode {
    println!("| | {} |\n|---|{}", Contender::ALL.map(Contender::name).join(" | "), "--:|".repeat(Contender::ALL.len()));
    let verdicts = [outage(), independent_failures(), quiet_service(), overload(), fleet()];
    println!();
    let mut targets = Targets::default();
    verdicts.into_iter().flatten().for_each(|(is_met, target)| targets.check(is_met, target));
    targets.exit_code()
}

fn draw(file: &str, title: &str, model: &Model, runs: &Runs) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/img").join(file);
    plot::plot(&path, title, model, runs).expect("docs/img is writable");
}

fn success(run: &Run) -> String {
    format!("{:.2}%", 100.0 * run.success)
}

fn recovery(run: &Run, end: usize) -> String {
    run.recovery(end).map_or_else(|| "never".into(), |seconds| format!("{seconds} s"))
}

/// Each outage follows enough successes to fill every budget.
fn outage() -> Vec<Verdict> {
    let at_rate = |rate: usize| {
        let seconds = 5_000 / rate;
        let server = Model::new(4.0 * rate.max(250) as f64, seconds..2 * seconds, 1.0);
        let runs = Scenario::single(arrivals(&[(2 * seconds as u64, rate as f64)]), server.clone()).run();
        let load = |run: &Run| run.amplification(server.trouble.clone());
        runs.row(&format!("Outage, 5,000 calls at {rate}/s: load"), |run| format!("{:.3}x", load(run)));
        load(&runs[Surefoot]) <= 1.02
    };
    vec![([1_000, 100, 1].map(at_rate) == [true; 3], "a total outage adds at most 2% of load")]
}

fn independent_failures() -> Vec<Verdict> {
    let server = Model::new(1_000.0, 0..usize::MAX, 0.05);
    let at_rate = |rate: u64| {
        let runs = Scenario::single(arrivals(&[(50_000 / rate, rate as f64)]), server.clone()).run();
        runs.row(&format!("5% of attempts fail, 50,000 calls at {rate}/s: succeed"), success);
        runs[Surefoot].success >= 0.999
    };
    vec![([500, 5].map(at_rate) == [true; 2], "99.9% of calls succeed when 5% of attempts fail")]
}

/// Each call's first attempt falls in the minute's one bad second, and its retry after it.
fn quiet_service() -> Vec<Verdict> {
    let minutes = (0..1_000).map(|minute| Duration::from_secs(60 * minute) + Duration::from_millis(990));
    let server = Model { period: 60, ..Model::new(1_000.0, 0..1, 1.0) };
    let runs = Scenario::single(minutes.collect(), server).run();
    runs.row("One call a minute, each meets a blip: succeed", success);
    vec![(runs[Surefoot].success == 1.0, "one call a minute is retried")]
}

fn overload() -> Vec<Verdict> {
    let server = Model::new(1_000.0, 10..20, 0.0);
    let runs = Scenario::single(arrivals(&[(10, 700.0), (10, 1_500.0), (40, 700.0)]), server.clone()).run();
    runs.row("10 s of overload: goodput is back after", |run| recovery(run, 20));
    draw("overload.svg", "Ten seconds of overload, then normal traffic", &server, &runs);

    let [plain, naive, ours] = [NoRetries, Naive, Surefoot].map(|contender| runs[contender].recovery(20));
    vec![
        (naive.is_none(), "the overload is one from which naive retries do not recover"),
        (
            ours.zip(plain).is_some_and(|(ours, plain)| ours <= 2 * plain),
            "recovery takes at most twice that of no retries",
        ),
    ]
}

/// 100 instances use two thirds of the server's capacity, and then it fails for ten seconds.
fn fleet() -> Vec<Verdict> {
    let run = |label: &str, rate: f64, failing, gateways| {
        // Long enough for every instance to fill its budget.
        let healthy = (50_000.0 / rate) as usize;
        let server = Model::new(1.5 * rate, healthy..healthy + 10, failing);
        let arrivals = arrivals(&[(healthy as u64 + 25, rate)]);
        let runs = Scenario { arrivals, server: server.clone(), instances: 100, gateways }.run();
        runs.row(&format!("{label}: load"), |run| format!("{:.2}x", run.amplification(server.trouble.clone())));
        runs.row("… busiest second, of capacity", |run| format!("{:.0}%", 100.0 * run.peak() / server.capacity));
        runs.row("… goodput is back after", |run| recovery(run, server.trouble.end));
        (server, runs)
    };
    let down = run("100 instances at 50/s, outage", 5_000.0, 1.0, 0);
    draw("fleet.svg", "100 client instances meet a ten-second outage", &down.0, &down.1);
    let half = run("100 instances at 50/s, half of attempts fail", 5_000.0, 0.5, 0);
    let stacked = run("100 instances at 50/s over 4 retrying gateways, outage", 5_000.0, 1.0, 4);
    // Here the reserves are two seconds of traffic, so a brief peak is the price of retrying at all.
    let (server, quiet) = run("100 instances at 5/s, outage", 500.0, 1.0, 0);

    let fits = |(server, runs): (Model, Runs)| runs[Surefoot].peak() <= server.capacity;
    vec![
        (fits(down), "a fleet stays within capacity in every second of an outage"),
        (fits(half), "a fleet stays within capacity in every second of a partial outage"),
        (fits(stacked), "clients stacked on gateways stay within capacity in every second"),
        (quiet[Surefoot].amplification(server.trouble) <= 1.5, "a quiet fleet stays within capacity over an outage"),
    ]
}
