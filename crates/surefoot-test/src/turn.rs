//! One attempt meeting one step, the same for the mock and for sockets.

use std::sync::Arc;

use http::{Response, request::Parts};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use surefoot::{Body, Error};

use crate::{
    Attempt,
    stage::Stage,
    step::{Action, Fault, Step, pause},
};

pub(crate) struct Turn {
    pub(crate) step: Step,
    stage: Arc<Mutex<Stage>>,
    index: usize,
}

impl Turn {
    pub(crate) fn begin(stage: &Arc<Mutex<Stage>>, head: &Parts) -> Self {
        let (step, index) = stage.lock().advance(head);
        Self { step, stage: stage.clone(), index }
    }

    /// Reads as much of the request as the step wants.
    pub(crate) async fn read(&self, body: &mut Body) -> Result<(), Error> {
        if self.step.turns_away() {
            return Ok(());
        }
        self.read_up_to(self.step.read_limit.unwrap_or(usize::MAX), body).await
    }

    pub(crate) async fn read_up_to(&self, mut limit: usize, body: &mut Body) -> Result<(), Error> {
        while limit > 0 {
            let Some(frame) = body.frame().await else {
                self.record(|attempt| attempt.complete = true);
                break;
            };
            match frame?.into_data() {
                Ok(data) => {
                    limit = limit.saturating_sub(data.len());
                    self.record(|attempt| attempt.append(&data));
                }
                Err(frame) => self.record(|attempt| attempt.trailers = frame.into_trailers().ok()),
            }
        }
        Ok(())
    }

    /// Has the step's effect, waits out its delay, then answers, fails or hangs.
    pub(crate) async fn act(&self) -> Result<Response<Body>, Fault> {
        self.record(|attempt| attempt.applied = self.step.applies);
        pause(self.step.delay).await;
        match &self.step.action {
            Action::Answer(answer) => Ok(answer.clone().into_response()),
            Action::Fail(fault) => Err(*fault),
            Action::Hang => std::future::pending().await,
        }
    }

    fn record(&self, update: impl FnOnce(&mut Attempt)) {
        update(&mut self.stage.lock().history[self.index]);
    }
}
