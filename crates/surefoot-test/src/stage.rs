//! The state that all clones of a script share: its steps, its place in them and its history.

use http::request::Parts;

use crate::{
    Attempt,
    step::{Action, Step},
};

#[derive(Debug, Default)]
pub(crate) struct Stage {
    pub(crate) steps: Vec<Step>,
    pub(crate) cycles: bool,
    pub(crate) history: Vec<Attempt>,
    /// How many plays of the steps are behind us.
    position: usize,
}

impl Stage {
    /// The step that the next attempt will meet.
    pub(crate) fn upcoming(&self) -> Step {
        let mut position = self.position;
        if self.cycles {
            position = position.checked_rem(self.length()).unwrap_or(0);
        }
        for step in &self.steps {
            match position.checked_sub(step.times) {
                Some(rest) => position = rest,
                None => return step.clone(),
            }
        }
        let ok = || Step::new(Action::Answer(Box::default()), true);
        self.steps.last().cloned().unwrap_or_else(ok)
    }

    /// Records an attempt and moves on. Returns the attempt's step and its place in the history.
    pub(crate) fn advance(&mut self, head: &Parts) -> (Step, usize) {
        let step = self.upcoming();
        self.position = self.position.saturating_add(1);
        self.history.push(Attempt::new(head, self.history.first()));
        (step, self.history.len() - 1)
    }

    /// Moves past the refusals and dial timeouts that come next, recording nothing.
    #[cfg(feature = "socket")]
    pub(crate) fn skip_refusals(&mut self) {
        for _ in 0..self.length() {
            if !self.upcoming().turns_away() {
                break;
            }
            self.position += 1;
        }
    }

    fn length(&self) -> usize {
        self.steps.iter().fold(0, |sum, step| sum.saturating_add(step.times))
    }
}
