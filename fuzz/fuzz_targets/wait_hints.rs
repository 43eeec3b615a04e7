//! A well-formed wait is read exactly, no other header shortens it, and it is taken in full or not begun.
#![no_main]

use std::time::Duration;

use arbitrary::Arbitrary;
use http::Request;
use jiff::Timestamp;
use surefoot::{Body, Report, RetryAfterLayer};
use surefoot_fuzz::{TICK, Text, run};
use surefoot_test::Script;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

const NAMES: [&str; 4] = ["retry-after", "retry-after-ms", "x-ms-retry-after-ms", "date"];
const DATE_FORMS: [&str; 4] = ["%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y", "%FT%TZ"];
const MAX_WAIT: Duration = Duration::from_secs(3600);

#[derive(Arbitrary, Debug)]
struct Input {
    now: u32,
    hint: Hint,
    comes_first: bool,
    others: Vec<(u8, Text)>,
}

#[derive(Arbitrary, Debug)]
enum Hint {
    Seconds(u16),
    Fraction(u32),
    Millis(u32),
    Date { ahead: u32, form: u8 },
}

impl Hint {
    fn written(&self, now: Timestamp) -> (&'static str, String, Duration) {
        match *self {
            Self::Seconds(seconds) => (NAMES[0], seconds.to_string(), Duration::from_secs(seconds.into())),
            Self::Fraction(ms) => (NAMES[0], format!("{}.{:03}", ms / 1000, ms % 1000), TICK * ms),
            Self::Millis(ms) => (NAMES[1], ms.to_string(), TICK * ms),
            Self::Date { ahead, form } => {
                // At most 17 years, which a two-digit year can still tell.
                let wait = Duration::from_secs((ahead / 8).into());
                (NAMES[0], (now + wait).strftime(DATE_FORMS[usize::from(form) % DATE_FORMS.len()]).to_string(), wait)
            }
        }
    }
}

async fn check(input: Input) {
    let now = Timestamp::from_second(input.now.into()).unwrap();
    let (name, value, wait) = input.hint.written(now);
    let mut headers: Vec<_> =
        input.others.iter().map(|(name, text)| (NAMES[usize::from(*name) % NAMES.len()], text.0.clone())).collect();
    headers.insert(if input.comes_first { 0 } else { headers.len() }, (name, value.parse().unwrap()));
    let throttled = Script::new().status(429).header("date", now.strftime(DATE_FORMS[0]).to_string());
    let upstream = headers.into_iter().fold(throttled, |script, (name, value)| script.header(name, value)).ok();

    let started = Instant::now();
    let client = RetryAfterLayer::default().max_wait(MAX_WAIT).seed(1).layer(upstream.clone());
    let response = client.oneshot(Request::new(Body::empty())).await.unwrap();

    // Hints are read as floats.
    let (error, is_alone) = (Duration::from_micros(1), input.others.is_empty());
    if let Some(retry) = upstream.history().get(1) {
        assert!(retry.offset + error >= wait, "retried after {:?}, and {value:?} asked for more", retry.offset);
        let longest = if is_alone { wait } else { MAX_WAIT };
        assert!(retry.offset <= longest.mul_f64(1.1) + 2 * TICK, "waited {:?} for {value:?}", retry.offset);
    } else {
        assert_eq!(started.elapsed(), Duration::ZERO, "began a wait and did not retry");
        let told = Report::of(&response).retry_at().expect("the caller was not told when to retry") - started;
        assert!(told > MAX_WAIT && told + error >= wait, "gave up, and said {told:?} for {value:?}");
        assert!(!is_alone || told <= wait + error, "read {value:?} as {told:?}");
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| run(check(input)));
