//! Admission for code that reports its own outcome.

use std::thread;

use crate::base::error::CircuitError;
use crate::dependency::Breaker;
use crate::execution::Attempt;
use crate::policies::breaker::Outcome;

/// The right to make one call, from [`Breaker::try_acquire`]. It is owned and `Send`.
///
/// Report the outcome with `success`, `failure` or `ignore`. A permit that is dropped without an outcome counts as
/// neither a success nor a failure, unless it was held for so long that the call seems to have hung (see
/// `abandoned_after`). A permit that is dropped by a panic counts as a failure.
#[derive(Debug)]
#[must_use = "report the outcome with `success`, `failure` or `ignore`"]
pub struct Permit {
    attempt: Attempt<Breaker>,
}

impl Breaker {
    /// Asks to make one call, which is timed from now. It never queues, whatever `max_wait` says.
    ///
    /// # Errors
    ///
    /// The breaker is open or recovering, a limit is reached, an inherited deadline has passed, or a
    /// failure was injected.
    pub fn try_acquire(&self) -> Result<Permit, CircuitError> {
        Attempt::acquire(self).map(|attempt| Permit { attempt })
    }
}

impl Permit {
    /// The call succeeded.
    pub fn success(mut self) {
        self.attempt.finish(Outcome::Success);
    }

    /// The call failed.
    pub fn failure(mut self) {
        self.attempt.finish(Outcome::Failure);
    }

    /// The call says nothing about the dependency's health, and counts neither way.
    pub fn ignore(mut self) {
        self.attempt.finish(Outcome::Ignored);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if thread::panicking() {
            self.attempt.finish(Outcome::Failure);
        }
    }
}
