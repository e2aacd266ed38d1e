//! Lets a backlog of waiting calls in through a ramp of its own.
//!
//! It neither holds back nor learns from any other call, which may be of quite another length.

use super::Machine;
use super::ramp::Ramp;
use crate::base::state::State;
use crate::base::time::Moment;

/// A shorter line is no rush.
const BACKLOG: u32 = 10;
/// In seconds. The first few answers tell how long one takes with no queue.
const UNKNOWN_TIME: f32 = 1e6;

#[derive(Debug)]
pub(crate) struct Intake {
    pub(super) ramp: Ramp,
    /// Those that it has let in and that are running.
    pub(super) calls: u32,
}

impl Machine {
    /// Follows any change while this many calls wait for the breaker.
    pub(crate) fn meter(&mut self, waiting: u32, now: Moment) {
        if waiting == 0 || self.state() != State::Closed || self.ramp.is_some() {
            self.intake = None;
        } else if waiting > BACKLOG && self.intake.is_none() {
            self.intake = Some(Box::new(Intake { ramp: Ramp::new(UNKNOWN_TIME, now), calls: 0 }));
        }
    }

    /// How many calls that wait for it it would admit now. Where a backlog's calls fail or hang, they
    /// go on one at a time, until the other rules have seen enough.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        match self.intake.as_deref() {
            _ if self.is_observing => u32::MAX,
            Some(Intake { ramp, calls }) if self.admits_every_call() => {
                ramp.room(*calls, true).max((now >= self.pace.due).into())
            }
            _ => self.room_by_rules(now),
        }
    }
}
