//! The limit on calls that begin in any period of a given length.
//!
//! A call may begin one period after the call that came a whole limit before it. So no period holds
//! more than the limit, whichever way the other side counts.

use std::time::Duration;

use crate::base::time::{Moment, Span};

/// Under a larger limit, neighbouring calls share the time of the last of them.
const MOST_TIMES: u32 = 128;

#[derive(Debug)]
pub(crate) struct RateLimiter {
    pub(crate) rate: (u32, Duration),
    /// The calls that have begun.
    taken: u64,
    /// When each of the latest groups of calls began, as a ring.
    times: Box<[Moment]>,
}

impl RateLimiter {
    pub(crate) fn new(rate @ (calls, _): (u32, Duration)) -> Self {
        let groups = calls.div_ceil(calls.div_ceil(MOST_TIMES)) + 1;
        Self { rate, taken: 0, times: vec![Moment(i64::MIN); groups as usize].into() }
    }

    /// How long a call has to wait, if `ahead` others go first and each goes as soon as it may.
    pub(crate) fn wait(&self, ahead: u32, now: Moment) -> Option<Span> {
        let (calls, period) = self.rate;
        let earlier = (self.taken + u64::from(ahead % calls)).checked_sub(calls.into());
        let free = earlier.map_or(now, |call| self.times[self.slot(call)].plus(period).max(now));
        now.until(free.plus(period.saturating_mul(ahead / calls)))
    }

    pub(crate) fn take(&mut self, now: Moment) {
        let time = &mut self.times[self.slot(self.taken)];
        *time = now.max(*time);
        self.taken += 1;
    }

    /// Takes the next call that the limit allows, and returns when that may begin.
    pub(crate) fn book(&mut self, now: Moment) -> Moment {
        let moment = self.wait(0, now).map_or(now, |wait| now.plus(wait.duration()));
        self.take(moment);
        moment
    }

    fn slot(&self, call: u64) -> usize {
        (call / u64::from(self.rate.0.div_ceil(MOST_TIMES)) % self.times.len() as u64) as usize
    }
}
