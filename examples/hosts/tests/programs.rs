//! Each program runs, and shows what it sets out to.

use std::process::Command;

fn run(program: &str) -> String {
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn tonic_reserves_once() {
    let shown = run(env!("CARGO_BIN_EXE_tonic"));
    assert!(shown.contains("outcome: uncertain") && shown.contains("99 teas"), "{shown}");
}

#[test]
fn reqwest_orders_once() {
    let shown = run(env!("CARGO_BIN_EXE_reqwest"));
    assert!(shown.contains("attempt 3: 200 OK") && shown.contains("orders taken: 1"), "{shown}");
}

#[test]
fn hyper_passes_on_less_time_than_it_was_given() {
    let shown = run(env!("CARGO_BIN_EXE_hyper"));
    let allowed = shown.lines().filter_map(|line| line.strip_prefix("the catalogue was allowed ")?.strip_suffix(" ms"));
    let allowed: Vec<u32> = allowed.map(|millis| millis.parse().unwrap()).collect();
    assert!(matches!(allowed[..], [first, second] if second < first && first < 3000), "{shown}");
}
