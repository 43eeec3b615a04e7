//! The send and read timeouts: one timer that asks, when it fires, who has been slow.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    timeouts::Expired,
    upload::{Progress, Stage},
};

#[derive(Debug)]
pub(crate) struct Watchdog {
    /// `None` once the response has begun, when a stalled upload no longer holds up anyone.
    send: Option<Duration>,
    read: Duration,
    /// When the current wait for the upstream began.
    since: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Watchdog {
    pub(crate) fn new(send: Duration, read: Duration) -> Self {
        Self { send: Some(send), read, since: None, timer: None }
    }

    pub(crate) fn into_body_watchdog(self) -> Self {
        Self { send: None, since: None, ..self }
    }

    /// Ends the current wait. The next begins at the next poll, so a slow reader costs nothing.
    pub(crate) fn feed(&mut self) {
        self.since = None;
    }

    /// To be polled whenever the upstream has nothing for us.
    pub(crate) fn poll(&mut self, upload: &Progress, cx: &mut Context<'_>) -> Poll<Expired> {
        let shortest = self.read.min(self.send.unwrap_or(Duration::MAX));
        if shortest == Duration::MAX {
            return Poll::Pending;
        }
        loop {
            let now = Instant::now();
            let since = *self.since.get_or_insert(now);
            let (stage, moved) = upload.stage();
            let idle = now - moved.map_or(since, |moved| moved.max(since));
            let left = match (stage, self.send) {
                (Stage::Producing, _) => Duration::MAX,
                (Stage::Sending, Some(send)) if idle >= send => {
                    return Poll::Ready(Expired::Send(send));
                }
                (Stage::Sending, Some(send)) => send - idle,
                _ if idle >= self.read => return Poll::Ready(Expired::Read(self.read)),
                _ => self.read - idle,
            };
            // The upload changes stage without waking us. Looking again within the shortest
            // limit is soon enough for whichever limit that starts.
            let Some(check) = now.checked_add(left.min(shortest)) else { return Poll::Pending };
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(check)));
            // A timer that is merely early is left alone, which saves a reset for every frame.
            if timer.deadline() <= now || timer.deadline() > check {
                timer.as_mut().reset(check);
            }
            ready!(timer.as_mut().poll(cx));
        }
    }
}
