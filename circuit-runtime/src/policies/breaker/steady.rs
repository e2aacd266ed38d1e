//! The short way for a call that begins and succeeds while the breaker is closed and nothing is due.
//!
//! It has the same effect as [`Machine::advance`], [`Machine::end`] and [`Machine::record`], less
//! all that such a call cannot bring about.

use super::window::Sample;
use super::{Generation, MAX_AGE, Machine, Phase, Ticket, trip};
use crate::base::time::Moment;

/// Which of the breaker's readings an outcome may have moved.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moved {
    pub(crate) counts: bool,
    /// The usual time, or one of the limits.
    pub(crate) learned: bool,
}

impl Machine {
    /// Whether a call of this generation finds it fully closed, with no outcomes to forget. The
    /// caller knows that no running call is overdue.
    #[inline]
    pub(crate) fn is_steady(&self, generation: Generation, now: Moment) -> bool {
        generation == self.generation
            && matches!(self.phase, Phase::Closed(None))
            && now < self.last_outcome.plus(MAX_AGE)
    }

    /// Ends and counts a success on a steady breaker, unless it was slow or overdue, or could open
    /// the breaker.
    #[inline]
    pub(crate) fn pass(&mut self, ticket: Ticket, times: (Moment, Moment)) -> Option<Moved> {
        let (Ticket { serial, has_waited, .. }, (began, now)) = (ticket, times);
        if self.is_slow(now.span_since(began)) || serial.is_some_and(|it| !self.running.has(it)) {
            return None;
        }
        let counts = if self.window.is_saturated() {
            self.note_outcome(Sample::GOOD, 1, now);
            false
        } else {
            self.add_unless_it_opens(now)?
        };
        if let Some(serial) = serial {
            self.running.remove(serial);
        }
        let before = (self.usual.time(), self.usual.overdue_after());
        self.usual.learn(began, now, has_waited);
        self.usual.review(&self.running);
        self.drops.note_success(now);
        Some(Moved { counts, learned: before != (self.usual.time(), self.usual.overdue_after()) })
    }

    /// Returns whether the window's counts have changed.
    #[inline(never)]
    fn add_unless_it_opens(&mut self, now: Moment) -> Option<bool> {
        let before = self.window.counts();
        self.window.advance(now);
        if trip::by_good_calls(&self.config, self.window.counts()) {
            return None;
        }
        self.add(Sample::GOOD, 1, now);
        Some(before != self.window.counts())
    }
}
