//! Runs the `checkout` binary as a newcomer would.

#[test]
fn no_story_has_a_second_effect() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_checkout")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let endings: Vec<_> = printed.lines().filter_map(|line| line.trim().strip_prefix("The customer gets ")).collect();
    let bought = "201 Created. Effects upstream: 1 reserved, 1 charged.";
    let throttled = "429 Too Many Requests. Effects upstream: 0 reserved, 0 charged.";
    let uncertain = "504 Gateway Timeout. Effects upstream: 1 reserved, 0 charged.";
    assert_eq!(endings, [bought, bought, throttled, bought, bought, uncertain], "{printed}");
    for expected in ["answered, degraded", "still retains the idempotency key", "outcome: uncertain"] {
        assert!(printed.contains(expected), "{printed}");
    }
}
