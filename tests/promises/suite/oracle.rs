//! Checks the seven promises from what the upstreams saw, trusting nothing that the layers say.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body::Frame;
use http_body_util::StreamBody;
use surefoot::{Body, DEGRADED, Decision, Ending, Error, ErrorKind, Outcome, Phase, Report, Safety};
use surefoot_test::{Attempt, Script};
use tokio::time::Instant;
use tower::ServiceExt;

use crate::support::{Boxed, ms};

pub(crate) const ATTEMPT_TIMEOUT: Duration = ms(400);
const USEFUL_ATTEMPT: Duration = ms(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Ok,
    Refuse,
    ApplyThenReset,
    ApplyThenHang,
    Status(u16),
    /// A status with `retry-after-ms`.
    Wait(u16, u64),
    SlowBody,
}

impl Step {
    fn loses_reply(self) -> bool {
        matches!(self, Self::ApplyThenReset | Self::ApplyThenHang)
    }
}

pub(crate) fn script(steps: &[Step]) -> Script {
    steps.iter().fold(Script::new(), |script, step| match *step {
        Step::Ok => script.ok(),
        Step::Refuse => script.refuse(),
        Step::ApplyThenReset => script.apply_then_reset(),
        Step::ApplyThenHang => script.apply_then_hang(),
        Step::Status(status) => script.apply_then_status(status),
        Step::Wait(status, millis) => script.apply_then_status(status).header("retry-after-ms", millis),
        Step::SlowBody => script.ok().slow_body(["a"; 8], ms(300)),
    })
}

#[derive(Clone, Debug, PartialEq)]
struct Tenant(&'static str);

/// A call, and the limits that its stack sets.
#[derive(Debug)]
pub(crate) struct Case<'a> {
    pub(crate) safety: Safety,
    pub(crate) primary: &'a [Step],
    pub(crate) backup: &'a [Step],
    pub(crate) deadline: Duration,
    pub(crate) cap: usize,
    pub(crate) is_keyed: bool,
    /// Whether each failure must have a decision, and a call that stops must do so at once.
    pub(crate) is_sequential: bool,
}

struct Seen {
    step: Step,
    attempt: Attempt,
    is_backup: bool,
}

impl Case<'_> {
    pub(crate) async fn check(&self, stack: impl FnOnce(Script, Script) -> Boxed) -> Result<(), String> {
        let (primary, backup) = (script(self.primary), script(self.backup));
        let service = stack(primary.clone(), backup.clone());
        let start = Instant::now();
        let answer = service.oneshot(self.request()).await.map_err(|error| *error.downcast::<Error>().unwrap());
        let answered = start.elapsed();
        let report = Report::of_result(&answer);
        let is_degraded = answer.as_ref().map(|response| response.headers().contains_key(DEGRADED)).ok();
        let is_success = Ending::of(&answer).is_success();
        let body = match answer {
            Ok(response) => Some(response.into_body().bytes(64).await),
            Err(_) => None,
        };
        let finished = start.elapsed();
        // Whatever still runs in the background has its chance to break a promise.
        tokio::time::sleep(ms(10_000)).await;

        let seen = |script: &Script, steps: &[Step], is_backup| {
            let steps = steps.iter().chain(steps.last().into_iter().cycle());
            script.history().into_iter().zip(steps).map(|(attempt, &step)| Seen { step, attempt, is_backup }).collect()
        };
        let mut all: Vec<Seen> = seen(&primary, self.primary, false);
        all.append(&mut seen(&backup, self.backup, true));
        let last = all.last().ok_or("nothing was sent")?;

        let broken = |promise: &str| Err(format!("{promise}\n{self:?}\n{report}"));
        if !self.has_no_second_effect(&all) {
            return broken("1: a write was sent again");
        }
        let last_start = last.attempt.at - start;
        let idled = self.is_sequential && last.step != Step::ApplyThenHang && answered != last_start;
        if finished > self.deadline || last_start + USEFUL_ATTEMPT > self.deadline || idled {
            return broken("2: late work, or a wait that led to nothing");
        }
        if !waits_are_whole(&all) {
            return broken("3: a wait was cut short");
        }
        if all.len() > self.cap {
            return broken("4: too many attempts");
        }
        if !self.reports_doubt(&all, report.outcome(), is_success) {
            return broken("5: the outcome is wrong");
        }
        let is_cut_short =
            last.step == Step::SlowBody && self.is_sequential && matches!(&body, Some(Ok(body)) if body.len() < 8);
        if !all.iter().all(|seen| self.is_the_request(seen)) || is_cut_short {
            return broken("6: an attempt differs, or a cut-off body ended cleanly");
        }
        let sent = report
            .attempts()
            .iter()
            .filter(|attempt| !matches!(attempt.ending, Ending::Failed { phase: Phase::Queue, .. }));
        let decided = report.attempts().iter().all(|attempt| attempt.ending.is_success() || attempt.decision.is_some());
        let stop_agrees = match report.attempts().last().and_then(|attempt| attempt.decision) {
            Some(Decision::Stop(reason)) => reason == report.reason(),
            _ => true,
        };
        if self.is_sequential
            && (sent.count() != all.len()
                || !decided
                || !stop_agrees
                || is_degraded.is_some_and(|is| is != last.is_backup))
        {
            return broken("7: the report does not explain the call");
        }
        match body {
            Some(Err(error)) if error.kind() != ErrorKind::Deadline => broken("a response's body was lost"),
            _ => Ok(()),
        }
    }

    fn request(&self) -> Request<Body> {
        let frames = [Frame::data(Bytes::from("amount")), Frame::data(Bytes::from("=5")), Frame::trailers(trailers())];
        let body = StreamBody::new(futures_util::stream::iter(frames.map(Ok::<_, Infallible>)));
        let mut secret = HeaderValue::from_static("Bearer s3cret");
        secret.set_sensitive(true);
        let mut request = Request::builder().method(self.method()).uri("http://shop.test/charges?card=1");
        if self.safety == Safety::ReplaySafe {
            request = request.extension(Safety::ReplaySafe);
        }
        let request = request.header("accept", "b").header("authorization", secret).header("accept", "a");
        request.extension(Tenant("acme")).body(Body::new(body)).unwrap()
    }

    fn method(&self) -> Method {
        if self.safety == Safety::Read { Method::GET } else { Method::POST }
    }

    fn has_no_second_effect(&self, all: &[Seen]) -> bool {
        let key = |seen: &Seen| seen.attempt.headers.get("idempotency-key").cloned();
        let Some(first) = all.iter().position(|seen| seen.step != Step::Refuse) else { return true };
        all[first + 1..].iter().all(|later| match self.safety {
            Safety::Read => true,
            _ if later.is_backup != all[first].is_backup || later.is_backup => false,
            Safety::ReplaySafe => true,
            Safety::Write => self.is_keyed && key(later).is_some() && key(later) == key(&all[first]),
        })
    }

    fn reports_doubt(&self, all: &[Seen], outcome: Outcome, is_success: bool) -> bool {
        let all_refused = all.iter().all(|seen| seen.step == Step::Refuse);
        let has_doubt = all.iter().any(|seen| seen.step.loses_reply() || matches!(seen.step, Step::Status(500..)));
        match outcome {
            // A foreign layer can hide a proof, but must not make one.
            Outcome::NotProcessed => all_refused,
            _ if all_refused => !self.is_sequential,
            Outcome::Answered => is_success || self.safety == Safety::Read || !has_doubt,
            Outcome::Uncertain => !self.is_sequential || (has_doubt && !is_success),
        }
    }

    fn is_the_request(&self, Seen { step, attempt, is_backup }: &Seen) -> bool {
        let accept: Vec<_> = attempt.headers.get_all("accept").iter().collect();
        let signatures: Vec<_> = attempt.headers.get_all("signature").iter().collect();
        let signed_twice = (1..signatures.len()).any(|index| signatures[..index].contains(&signatures[index]));
        (attempt.method == self.method() && attempt.uri == "http://shop.test/charges?card=1")
            && (accept == ["b", "a"] && attempt.headers["authorization"].is_sensitive() && !signed_twice)
            && attempt.extensions.get() == Some(&Tenant("acme"))
            && !(*is_backup && attempt.headers.contains_key("idempotency-key"))
            && (*step == Step::Refuse || (attempt.body == "amount=5" && attempt.trailers == Some(trailers())))
    }
}

fn waits_are_whole(all: &[Seen]) -> bool {
    all.iter().enumerate().filter(|(_, seen)| !seen.is_backup).all(|(index, told)| {
        let Step::Wait(_, millis) = told.step else { return true };
        all[index + 1..].iter().all(|later| later.is_backup || later.attempt.at >= told.attempt.at + ms(millis))
    })
}

fn trailers() -> HeaderMap {
    HeaderMap::from_iter([(http::header::ETAG, HeaderValue::from_static("sum"))])
}
