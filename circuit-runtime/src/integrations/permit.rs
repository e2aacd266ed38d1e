//! Admission for code that reports its own outcome.

use std::thread;

use crate::base::error::CircuitError;
use crate::dependency::Breaker;
use crate::execution::{Call, Plan, Step};
use crate::policies::breaker::Outcome;

/// The right to make one call, from [`Breaker::try_acquire`]. It is owned and `Send`.
///
/// A permit that is dropped without a verdict is a dropped call: it counts neither way, or as a
/// failure if it was out for too long. Dropped by a panic, it is a failure.
#[derive(Debug)]
#[must_use = "report the outcome with `success`, `failure` or `ignore`"]
pub struct Permit {
    /// Taken by the verdict.
    call: Option<Call<Breaker>>,
}

impl Breaker {
    /// Asks to make one call, which is timed from now. It never queues, whatever `max_wait` says.
    ///
    /// # Errors
    ///
    /// The breaker is open or recovering, a limit is reached, or an inherited deadline has passed.
    pub fn try_acquire(&self) -> Result<Permit, CircuitError> {
        let mut call = Call::new(self.clone(), Plan::NONE);
        if call.begin(false) != Step::Run {
            return Err(call.refusal());
        }
        call.suspend();
        Ok(Permit { call: Some(call) })
    }
}

impl Permit {
    /// The call succeeded.
    pub fn success(mut self) {
        self.end(Outcome::Success);
    }

    /// The call failed.
    pub fn failure(mut self) {
        self.end(Outcome::Failure);
    }

    /// The call says nothing about the dependency's health, and counts neither way.
    pub fn ignore(mut self) {
        self.end(Outcome::Ignored);
    }

    fn end(&mut self, outcome: Outcome) {
        if let Some(mut call) = self.call.take() {
            call.end_attempt(outcome);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if thread::panicking() {
            self.end(Outcome::Failure);
        }
    }
}
