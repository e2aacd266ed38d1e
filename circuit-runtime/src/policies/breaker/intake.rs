//! Lets a backlog of waiting calls in through a ramp of its own.
//!
//! It neither holds back nor learns from any other call, which may be of quite another length.

use super::ramp::Ramp;
use super::running::Running;
use super::window::Sample;
use super::{Machine, Role};
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// A shorter line is no rush.
const BACKLOG: u32 = 10;
/// In seconds. The first few answers tell how long one takes with no queue.
const UNKNOWN_TIME: f32 = 1e6;

#[derive(Debug)]
pub(super) struct Intake {
    pub(super) ramp: Ramp,
    pub(super) running: Running,
}

impl Machine {
    /// Follows any change while this many calls wait for the breaker.
    pub(crate) fn meter(&mut self, waiting: u32, now: Moment) {
        let is_closed = self.phase == State::Closed && !self.is_observing;
        if waiting == 0 || !is_closed || self.ramp.is_some() {
            self.intake = None;
        } else if waiting > BACKLOG && self.intake.is_none() {
            let ramp = Ramp::new(None, self.failure_time.get(), Some(UNKNOWN_TIME), now);
            self.intake = Some(Box::new(Intake { ramp, running: Running::default() }));
        }
        if let Some(Intake { ramp, running }) = self.intake.as_deref_mut() {
            ramp.advance(running, self.usual.overdue_after(), now);
        }
    }

    #[inline]
    pub(crate) fn has_intake(&self) -> bool {
        self.intake.is_some()
    }

    #[cold]
    pub(super) fn take_in(&mut self, stamp: Moment, now: Moment) -> Role {
        let Some(Intake { ramp, running }) = self.intake.as_deref_mut() else {
            return Role::Ordinary;
        };
        ramp.admit(running, now.plus(self.pace.latest(&self.config)), now);
        running.add(stamp);
        Role::TakenIn
    }

    /// Follows the end of such a call.
    #[cold]
    pub(super) fn let_out(&mut self, stamp: Moment, sample: Option<Sample>, took: Span) {
        if let Some(Intake { ramp, running }) = self.intake.as_deref_mut() {
            running.remove(stamp);
            sample.inspect(|&sample| ramp.record(&self.config, sample, took));
        }
    }
}
