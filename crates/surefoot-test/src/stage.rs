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
    /// The upcoming step, which is past the end once a script that does not cycle is played out.
    current: usize,
    /// How many attempts the upcoming step has already met.
    played: usize,
}

impl Stage {
    /// The step that the next attempt will meet.
    pub(crate) fn upcoming(&self) -> Step {
        let ok = || Step::new(Action::Answer(Box::default()), true);
        self.steps.get(self.current).or(self.steps.last()).cloned().unwrap_or_else(ok)
    }

    /// Records an attempt and moves on. Returns the attempt's step and its place in the history.
    pub(crate) fn advance(&mut self, head: &Parts) -> (Step, usize) {
        let step = self.upcoming();
        self.played += 1;
        if self.played >= step.times {
            self.next_step();
        }
        self.history.push(Attempt::new(head, self.history.first()));
        (step, self.history.len() - 1)
    }

    /// Moves past the refusals and dial timeouts that come next, recording nothing.
    #[cfg(feature = "socket")]
    pub(crate) fn skip_refusals(&mut self) {
        for _ in 0..self.steps.len() {
            if self.upcoming().turns_away() {
                self.next_step();
            }
        }
    }

    fn next_step(&mut self) {
        self.played = 0;
        self.current += 1;
        if self.current >= self.steps.len() {
            self.current = if self.cycles { 0 } else { self.steps.len() };
        }
    }
}
