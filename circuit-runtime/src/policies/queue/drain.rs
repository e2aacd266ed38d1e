//! How fast the backlog of an outage is let in, so that it does not rush the dependency.
//!
//! Two calls go at first. Each good answer allows one more in flight, and each call that fails or is
//! slow allows fewer. Streams and long calls give no such news for hours, so the limit also doubles
//! with every second that brings no bad news.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::grade::Grade;

const FIRST_LIMIT: f32 = 2.0;
const DOUBLES_IN: Duration = Duration::from_secs(1);
/// How much a failure lowers the limit. A good answer raises it by one, so the limit holds still when a third of
/// the calls fail.
const FOR_A_FAILURE: f32 = 2.0;
/// How much a slow answer lowers the limit. A queue at the dependency slows every call in flight, so together they
/// lower the limit by a third.
const FOR_A_SLOW_ANSWER: f32 = 1.0 / 3.0;
/// The backlog's first answers show how long its calls take with no queue at the dependency.
const FIRST_ANSWERS: u32 = 8;
/// An answer is slow if it takes twice as long as those, and this much more.
const LEAST_DELAY: Duration = Duration::from_millis(25);
/// After this many failed or slow calls at the lowest limit, load is evidently not the cause, and such calls stop
/// lowering the limit.
const BAD_WHEN_ALONE: u32 = 10;

#[derive(Debug)]
pub(super) struct Drain {
    limit: f32,
    running: u32,
    /// How many of those were running already when the limit last doubled. They are long calls or
    /// hung ones, and the limit always leaves room for one call beside them.
    lasting: u32,
    doubled: Moment,
    grows_at: Moment,
    /// How long the dependency usually took before, over calls that may be of another kind.
    usual: Duration,
    /// How many of the first answers have come, and their times added up.
    first_answers: (u32, Duration),
    was_slow: bool,
    bad_when_alone: u32,
}

impl Drain {
    pub(super) fn new(usual: Option<Span>, now: Moment) -> Self {
        Self {
            limit: FIRST_LIMIT,
            running: 0,
            lasting: 0,
            doubled: now,
            grows_at: now.plus(DOUBLES_IN),
            usual: usual.map_or(Duration::ZERO, Span::duration),
            first_answers: (0, Duration::ZERO),
            was_slow: false,
            bad_when_alone: 0,
        }
    }

    pub(super) fn room(&self) -> u32 {
        (self.limit as u32).saturating_sub(self.running)
    }

    pub(super) fn grows_at(&self) -> Moment {
        self.grows_at
    }

    pub(super) fn admit(&mut self) {
        self.running = self.running.saturating_add(1);
    }

    /// Doubles the limit if that is due, and returns whether the drain is still needed. It is not needed if it
    /// holds no call back (`is_holding`) when the limit is due to grow.
    pub(super) fn advance(&mut self, is_holding: bool, now: Moment) -> bool {
        if now < self.grows_at {
            return true;
        }
        (self.limit, self.lasting) = (2.0 * self.limit.max(self.running as f32), self.running);
        (self.doubled, self.grows_at) = (now, now.plus(DOUBLES_IN));
        is_holding
    }

    pub(super) fn record(&mut self, grade: Grade, admitted: Moment, now: Moment) {
        self.running = self.running.saturating_sub(1);
        self.lasting = self.lasting.saturating_sub((admitted < self.doubled).into());
        let penalty = match grade {
            Grade::Success | Grade::Rejection => {
                self.shows_a_queue(now.since(admitted)).then_some(FOR_A_SLOW_ANSWER)
            }
            Grade::Error | Grade::TimedOut => Some(FOR_A_FAILURE),
            Grade::GaveUp | Grade::Left | Grade::Nothing => return,
        };
        if let Some(penalty) = penalty.filter(|_| self.bad_when_alone < BAD_WHEN_ALONE) {
            let lowest = self.lasting as f32 + 1.0;
            self.bad_when_alone += u32::from(self.limit <= lowest && self.running <= self.lasting);
            self.limit = (self.limit - penalty).max(lowest);
            self.grows_at = now.plus(DOUBLES_IN);
        } else if grade.is_an_answer() {
            self.limit += 1.0;
        }
    }

    /// A queue holds up every call, so it takes two slow answers in a row to show one.
    fn shows_a_queue(&mut self, time: Duration) -> bool {
        let (answers, sum) = &mut self.first_answers;
        if *answers < FIRST_ANSWERS {
            (*answers, *sum) = (*answers + 1, sum.saturating_add(time));
            return false;
        }
        let unqueued = self.usual.max(*sum / FIRST_ANSWERS);
        let is_slow = time > unqueued.saturating_mul(2).saturating_add(LEAST_DELAY);
        std::mem::replace(&mut self.was_slow, is_slow) && is_slow
    }
}
