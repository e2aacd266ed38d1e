//! How fast the backlog of an outage is let in, so that it does not rush the dependency.
//!
//! Two calls go at first. Each good answer allows one more in flight, and each call that fails or is
//! slow allows fewer. Streams and long calls give no such news for hours, so the limit also doubles
//! with every second that brings no bad news.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::grade::Grade;
use crate::policies::measure::Headroom;

const FIRST_LIMIT: f32 = 2.0;
const DOUBLES_IN: Duration = Duration::from_secs(1);
/// How much a failure lowers the limit. A good answer raises it by one, so the limit holds still when a third of
/// the calls fail.
const FOR_A_FAILURE: f32 = 2.0;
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
    headroom: Headroom,
    bad_when_alone: u32,
}

impl Drain {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            limit: FIRST_LIMIT,
            running: 0,
            lasting: 0,
            doubled: now,
            grows_at: now.plus(DOUBLES_IN),
            headroom: Headroom::default(),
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
        self.limit = 2.0 * self.limit.max(self.running as f32);
        self.lasting = self.running;
        self.doubled = now;
        self.grows_at = now.plus(DOUBLES_IN);
        is_holding
    }

    pub(super) fn record(&mut self, grade: Grade, admitted: Moment, now: Moment) {
        self.running = self.running.saturating_sub(1);
        self.lasting = self.lasting.saturating_sub((admitted < self.doubled).into());
        let lowest = self.lasting as f32 + 1.0;
        let change = match grade {
            Grade::Success | Grade::Rejection => {
                self.headroom.after(now.span_since(admitted), self.limit - self.lasting as f32)
            }
            Grade::Error | Grade::TimedOut => -FOR_A_FAILURE,
            Grade::GaveUp | Grade::Left | Grade::Nothing => return,
        };
        if change >= 0.0 {
            self.limit += change;
        } else if self.bad_when_alone < BAD_WHEN_ALONE {
            self.bad_when_alone += u32::from(self.limit <= lowest && self.running <= self.lasting);
            self.limit = (self.limit + change).max(lowest);
            self.grows_at = now.plus(DOUBLES_IN);
        } else if grade.is_an_answer() {
            self.limit += 1.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    /// Fills the limit, ends those calls after 10 ms, and returns the room then.
    fn round(drain: &mut Drain, grade: Grade) -> u32 {
        let calls = drain.room();
        (0..calls).for_each(|_| drain.admit());
        (0..calls).for_each(|_| drain.record(grade, at(0), at(10)));
        drain.room()
    }

    #[test]
    fn answers_double_the_limit_and_failures_bring_it_down_to_one() {
        let mut drain = Drain::new(at(0));
        let grades = [Grade::Success, Grade::Success, Grade::Left, Grade::Error, Grade::Rejection];
        assert_eq!(grades.map(|it| round(&mut drain, it)), [4, 8, 8, 1, 2]);
    }

    #[test]
    fn with_no_news_it_doubles_each_second_and_ends_once_it_holds_nobody_back() {
        let mut drain = Drain::new(at(0));
        let steps = [(999, false), (1_000, true), (2_000, false)];
        let found =
            steps.map(|(now, is_holding)| (drain.advance(is_holding, at(now)), drain.room()));
        assert_eq!(found, [(true, 2), (true, 4), (false, 8)]);
    }
}
