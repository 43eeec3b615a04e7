//! A key's age when the clocks mislead.

use std::time::Duration;

use surefoot::{Reason, Retention};
use tokio::time::advance;

use crate::bank::{Bank, Fault};
use crate::support::*;

/// The retention of an operation that was stored for `hours`, while the wall clock jumped by `jump` hours.
async fn after_storage(hours: u32, jump: i64) -> Retention {
    let (bank, operation) = after(Fault::LoseReply).await;
    let stored = store(&operation);
    advance(hours * HOUR).await;
    bank.books().skew = jump * 3_600;
    load(&stored).retention(&bank.provider())
}

#[tokio::test(start_paused = true)]
async fn a_wall_clock_set_back_in_a_running_process_makes_no_key_younger() {
    let (bank, operation) = after(Fault::LoseReply).await;
    advance(20 * HOUR).await;
    bank.books().skew = -19 * 3_600;
    assert_eq!(operation.retention(&bank.provider()), Retention::LikelyRetained);

    let stored = store(&operation);
    advance(2 * HOUR).await;
    assert_eq!(operation.retention(&bank.provider()), Retention::Expired);
    assert_eq!(load(&stored).retention(&bank.provider()), Retention::Expired);
}

#[tokio::test(start_paused = true)]
async fn a_suspend_in_the_middle_of_a_call_ages_the_key() {
    let bank = Bank::new([Fault::LoseReplyThenSuspend(DAY)]);
    let error = keyed(&bank).send(charge()).await.unwrap_err();
    assert_eq!((bank.attempts(), error.report().reason()), (1, Reason::DuplicateRisk));
}

#[tokio::test(start_paused = true)]
async fn jumps_while_stored_are_absorbed_by_the_margin_or_end_the_trust() {
    assert_eq!(after_storage(1, -2).await, Retention::LikelyRetained);
    assert_eq!(after_storage(24, -2).await, Retention::Expired);
    assert_eq!(after_storage(1, 24).await, Retention::Expired);
    assert_eq!(after_storage(30, -33).await, Retention::Unknown);
}

/// The limit that docs/uncertain-writes.md states: this looks exactly like 20 hours in storage.
#[tokio::test(start_paused = true)]
async fn a_set_back_shorter_than_the_time_stored_cannot_be_seen() {
    assert_eq!(after_storage(30, -10).await, Retention::LikelyRetained);
}

#[tokio::test(start_paused = true)]
async fn lost_trust_survives_being_stored_again() {
    let (bank, operation) = after(Fault::LoseReply).await;
    bank.books().skew = -9 * 3_600;
    let operation = load(&store(&operation));
    assert_eq!(operation.retention(&bank.provider()), Retention::Unknown);
    bank.books().skew = 0;
    assert_eq!(load(&store(&operation)).retention(&bank.provider()), Retention::Unknown);
}

#[tokio::test(start_paused = true)]
async fn no_jump_in_a_running_process_shortens_a_wait_and_none_lengthens_it() {
    let (bank, operation) = after(Fault::Throttle(HOUR)).await;
    let (stored, provider) = (store(&operation), bank.provider());
    let loaded = load(&stored);
    assert_eq!(loaded.wait(&provider), HOUR);

    bank.books().skew = 86_400;
    assert_eq!([operation.wait(&provider), loaded.wait(&provider)], [HOUR; 2]);
    assert_eq!(load(&store(&operation)).wait(&provider), HOUR);
    bank.books().skew = -86_400;
    assert_eq!(load(&stored).wait(&provider), HOUR);
    advance(HOUR).await;
    assert_eq!(operation.wait(&provider), Duration::ZERO);
}
