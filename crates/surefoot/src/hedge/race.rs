use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::future::{BoxFuture, Either, select};

use super::Delay;
use crate::call::Timer;
use crate::http_service::Answer;
use crate::nanos::Nanos;
use crate::resend::Resending;
use crate::{Decision, Ending, events};

/// Runs the first attempt, and a second beside it if the first is slow.
pub(crate) async fn race(call: &Resending, first: BoxFuture<'static, Answer>) -> Answer {
    match call.rule().hedge().filter(|_| call.record().lock().may_hedge(call.at)) {
        Some(delay) => hedged(call, delay, first).await,
        None => first.await,
    }
}

async fn hedged(call: &Resending, delay: &Delay, mut first: impl Future<Output = Answer> + Unpin) -> Answer {
    let record = call.record();
    let started = record.lock().attempt(call.at).started;
    let (due, mut timer) = (started + delay.current(), Timer::default());
    let slow =
        poll_fn(|cx| if due == Nanos::NEVER { Poll::Pending } else { timer.poll_until(record.instant(due), cx) });
    let answer = match select(&mut first, slow).await {
        Either::Left((answer, _)) => {
            delay.note_slow(false);
            answer
        }
        Either::Right(_) if delay.note_slow(true) => Box::pin(first_good(call, first)).await,
        Either::Right(_) => {
            events::hedge_refused(&record.lock(), None);
            first.await
        }
    };
    // A fast failure says nothing of how long an answer takes.
    if is_good(&answer) {
        delay.note_latency(|| record.now() - started);
    }
    answer
}

async fn first_good(call: &Resending, first: impl Future<Output = Answer> + Unpin) -> Answer {
    let pass = match call.admit_hedge() {
        Ok(pass) => pass,
        Err(reason) => {
            events::hedge_refused(&call.record().lock(), Some(reason));
            return first.await;
        }
    };
    // If the first attempt ends before the hedge is ready to start, there is nothing to race.
    let (first, second) = match select(first, pin!(call.prepare(pass))).await {
        Either::Left((answer, _)) => {
            give_back_attempt(call);
            return answer;
        }
        Either::Right((Err(_), first)) => {
            give_back_attempt(call);
            return first.await;
        }
        Either::Right((Ok(second), first)) => (first, second),
    };
    let (answer, other) = match select(first, second).await {
        Either::Left((answer, second)) => (answer, Either::Left(second)),
        Either::Right((answer, first)) => (answer, Either::Right(first)),
    };
    if !is_good(&answer) {
        drop(answer);
        return other.await;
    }
    call.record().lock().cancel_open(call.at.attempt);
    answer
}

/// A hedge that never started must not cost the call its retry, nor show in its report.
fn give_back_attempt(call: &Resending) {
    let mut state = call.record().lock();
    state.granted -= 1;
    state.retries -= 1;
    state.attempts.iter_mut().rev().find_map(|attempt| attempt.decision.take_if(|it| *it == Decision::Hedge));
}

fn is_good(answer: &Answer) -> bool {
    !Ending::of(answer).is_failure()
}
