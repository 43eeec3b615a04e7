use std::{fmt::Debug, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;
use surefoot::transport::Signals;

use crate::{
    Attempt,
    stage::Stage,
    step::{Action, Answer, Fault, Step},
};

/// An upstream that treats each attempt as its next step says.
///
/// A script is itself the mock service. Clones share the steps and the history, so keep one to
/// make assertions on.
///
/// **Past the last step, the last step repeats**, unless the script [cycles](Self::cycle):
/// `Script::new().status(503)` is always down. A script with no steps always answers as
/// [`ok`](Self::ok) does.
///
/// Only `ok` and the `apply_then_*` steps have an effect. It happens once the request has been
/// read and before any [delay](Self::after), so a request whose body fails has none.
///
/// # Panics
///
/// A mistake in a script fails the test at the line that made it: an invalid status or header, or
/// a modifier with no step before it that it could modify.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script {
    pub(crate) stage: Arc<Mutex<Stage>>,
    pub(crate) signals: Signals,
}

/// Steps.
impl Script {
    /// A script with no steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Applies the request and answers 200.
    pub fn ok(self) -> Self {
        self.apply_then_status(200)
    }

    /// Answers with `status`, without applying the request.
    #[track_caller]
    pub fn status(self, status: u16) -> Self {
        self.step(answer(status), false)
    }

    /// Applies the request and answers with `status`.
    #[track_caller]
    pub fn apply_then_status(self, status: u16) -> Self {
        self.step(answer(status), true)
    }

    /// Refuses the connection, or on an HTTP/2 socket the stream: provably not processed.
    pub fn refuse(self) -> Self {
        self.step(Action::Fail(Fault::Refuse), false)
    }

    /// Leaves the dial unanswered until it times out, `after` this long: provably not processed.
    ///
    /// With [`Duration::MAX`] only the client's own timeout or deadline ends the dial.
    pub fn dial_timeout(self, after: Duration) -> Self {
        self.step(Action::Fail(Fault::DialTimeout), false).after(after)
    }

    /// Reads the request, then neither applies nor answers it.
    pub fn hang(self) -> Self {
        self.step(Action::Hang, false)
    }

    /// Applies the request and never answers.
    pub fn apply_then_hang(self) -> Self {
        self.step(Action::Hang, true)
    }

    /// Reads the request and resets the connection, or on HTTP/2 the stream, without applying it.
    pub fn reset(self) -> Self {
        self.step(Action::Fail(Fault::Reset), false)
    }

    /// Applies the request and resets the connection, or on HTTP/2 the stream.
    pub fn apply_then_reset(self) -> Self {
        self.step(Action::Fail(Fault::Reset), true)
    }

    /// Applies the request and closes the connection in good order, without answering.
    pub fn apply_then_close(self) -> Self {
        self.step(Action::Fail(Fault::Close), true)
    }

    fn step(self, action: Action, applies: bool) -> Self {
        self.stage.lock().steps.push(Step::new(action, applies));
        self
    }
}

/// Modifiers of the step before them.
impl Script {
    /// Plays the step for `count` attempts in all.
    #[track_caller]
    pub fn times(self, count: usize) -> Self {
        assert!(count > 0, "a step must be played at least once");
        self.modify(|step| step.times = count)
    }

    /// Waits between the effect and the answer or failure.
    #[track_caller]
    pub fn after(self, delay: Duration) -> Self {
        self.modify(|step| step.delay = delay)
    }

    /// Acts as soon as `bytes` of the request body have arrived, or with 0 before reading any.
    ///
    /// It reads whole frames, and the mock never reads the rest. A socket reads it only once it has
    /// answered, as real servers do so that the answer is not lost to a reset.
    #[track_caller]
    pub fn after_reading(self, bytes: usize) -> Self {
        self.modify(|step| step.read_limit = Some(bytes))
    }

    /// Adds `Retry-After`, in seconds, to the answer. Use [`header`](Self::header) for other forms.
    #[track_caller]
    pub fn retry_after(self, seconds: u64) -> Self {
        self.header(RETRY_AFTER, seconds)
    }

    /// Adds a header to the answer.
    #[track_caller]
    pub fn header(
        self,
        name: impl TryInto<HeaderName, Error: Debug>,
        value: impl TryInto<HeaderValue, Error: Debug>,
    ) -> Self {
        let (name, value) = field(name, value);
        self.modify_answer(|answer| _ = answer.headers.append(name, value))
    }

    /// Adds a trailer to the answer. Over HTTP/1 the request must say `TE: trailers`.
    #[track_caller]
    pub fn trailer(
        self,
        name: impl TryInto<HeaderName, Error: Debug>,
        value: impl TryInto<HeaderValue, Error: Debug>,
    ) -> Self {
        let (name, value) = field(name, value);
        self.modify_answer(|answer| _ = answer.trailers.append(name, value))
    }

    /// Sets the answer's body.
    #[track_caller]
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.modify_answer(|answer| (answer.chunks, answer.gap) = (vec![body.into()], None))
    }

    /// Sends the answer's head at once, then each of `chunks` after a pause of `gap`.
    #[track_caller]
    pub fn slow_body(self, chunks: impl IntoIterator<Item: Into<Bytes>>, gap: Duration) -> Self {
        let chunks = chunks.into_iter().map(Into::into).collect();
        self.modify_answer(|answer| (answer.chunks, answer.gap) = (chunks, Some(gap)))
    }

    /// Breaks the answer off after its body's data, in place of a clean end.
    #[track_caller]
    pub fn cut_body(self) -> Self {
        self.modify_answer(|answer| answer.cut = true)
    }

    #[track_caller]
    fn modify(self, change: impl FnOnce(&mut Step)) -> Self {
        change(self.stage.lock().steps.last_mut().expect("a modifier must follow a step"));
        self
    }

    #[track_caller]
    fn modify_answer(self, change: impl FnOnce(&mut Answer)) -> Self {
        match self.stage.lock().steps.last_mut().map(|step| &mut step.action) {
            Some(Action::Answer(answer)) => change(answer),
            _ => panic!("this modifier must follow `ok`, `status` or `apply_then_status`"),
        }
        self
    }
}

/// The script as a whole.
impl Script {
    /// Starts again from the first step after the last.
    pub fn cycle(self) -> Self {
        self.stage.lock().cycles = true;
        self
    }

    /// Sets the cross-hop headers that the mock writes and reads, as a transport would.
    pub fn signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }

    /// How many attempts have arrived, refused ones included.
    #[must_use]
    pub fn attempts(&self) -> usize {
        self.stage.lock().history.len()
    }

    /// How many attempts were applied.
    #[must_use]
    pub fn effects(&self) -> usize {
        self.stage.lock().history.iter().filter(|attempt| attempt.applied).count()
    }

    /// Every attempt so far, in order of arrival.
    #[must_use]
    pub fn history(&self) -> Vec<Attempt> {
        self.stage.lock().history.clone()
    }
}

#[track_caller]
fn answer(status: u16) -> Action {
    let status = StatusCode::from_u16(status).expect("a status has three digits");
    Action::Answer(Box::new(Answer { status, ..Answer::default() }))
}

#[track_caller]
fn field(
    name: impl TryInto<HeaderName, Error: Debug>,
    value: impl TryInto<HeaderValue, Error: Debug>,
) -> (HeaderName, HeaderValue) {
    (name.try_into().expect("invalid field name"), value.try_into().expect("invalid field value"))
}
