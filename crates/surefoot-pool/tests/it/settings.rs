use serde_json::{from_value, json};
use surefoot_pool::{ActiveChecks, Balance, Node, PassiveChecks, Pool, PoolBuilder, Probe};
use surefoot_test::Script;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn checks_are_read_from_a_file() {
    let active = json!({
        "probe": { "http": { "path": "/ready", "port": 9090, "headers": { "host": "orders" } } },
        "interval": "500ms", "unhealthy_interval": "1m", "http_failures": 2,
    });
    let transport = Script::new().status(503);
    let pool = Pool::builder()
        .balance(from_value::<Balance>(json!("least_loaded")).unwrap())
        .active(from_value(active).unwrap())
        .passive(from_value(json!({ "first_pause": "1.5s", "unhealthy_statuses": [429] })).unwrap())
        .build([Node::uri("one:80", transport.clone()).unwrap()])
        .unwrap();
    sleep(ms(30_000)).await;

    let probes = transport.history();
    assert_eq!((probes.len(), probes[1].offset, is_healthy(&pool, "one:80")), (2, ms(500), false));
    assert_eq!(probes[0].uri, "http://one:9090/ready");
    assert_eq!(probes[0].headers["host"], "orders");
}

#[test]
fn a_misspelt_key_is_an_error() {
    assert!(from_value::<ActiveChecks>(json!({ "intervall": "1s" })).unwrap_err().to_string().contains("intervall"));
    assert!(from_value::<PassiveChecks>(json!({ "pause": "1s" })).unwrap_err().to_string().contains("`pause`"));
    assert!(from_value::<Probe>(json!({ "tcp": { "path": "/" } })).unwrap_err().to_string().contains("`path`"));
}

#[tokio::test]
async fn nonsense_settings_are_errors() {
    let active = |checks| Pool::builder().active(checks);
    let probing = |probe| active(ActiveChecks::new(probe));
    let passive = |checks| Pool::builder().passive(checks);
    let cases: [(PoolBuilder, &str); 13] = [
        (Pool::builder().fail_fast(), "needs active or passive checks"),
        (active(ActiveChecks::default().interval(ms(0))), "interval must be above 0"),
        (active(ActiveChecks::default().timeout(std::time::Duration::MAX)), "at most a year"),
        (active(ActiveChecks::default().concurrency(0)), "concurrency"),
        (active(ActiveChecks::default().successes(0)), "readmit"),
        (active(ActiveChecks::default().unhealthy_statuses([5000])), "5000 is not"),
        (probing(Probe::http("health")), "a slash first"),
        (probing(Probe::http("/").header("x-key", "a\r\nb: c")), "control character"),
        (probing(Probe::http("/").port(81)), "cannot pick its port"),
        (probing(Probe::tcp()), "cannot dial \"a\""),
        (probing(Probe::tcp().header("host", "a")), "only an HTTP probe"),
        (passive(PassiveChecks::default().first_pause(ms(0))), "first_pause must be above 0"),
        (passive(PassiveChecks::default().max_pause(ms(1))), "raise max_pause"),
    ];
    for (builder, expected) in cases {
        let message = builder.build([up("a")]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for (nodes, expected) in [(vec![], "at least one"), (vec![up("a").weight(0)], "weight"), (vec![up("a"); 2], "two")]
    {
        assert!(Pool::builder().build(nodes).unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn only_background_work_needs_a_runtime() {
    Pool::builder().passive(PassiveChecks::default()).build([up("a")]).unwrap();
    let error = Pool::builder().active(ActiveChecks::default()).build([up("a")]).unwrap_err();
    assert!(error.to_string().contains("inside a tokio runtime"));
}

#[test]
fn debug_output_holds_no_probe_credentials() {
    let probe = Probe::http("/health?token=secret").header("authorization", "secret");
    assert!(!format!("{:?}", Pool::builder().active(ActiveChecks::new(probe))).contains("secret"));
}
