//! The limit on calls that begin in any period of a given length.
//!
//! A call may begin one period after the call that came a whole limit before it. So no period holds
//! more than the limit, whichever way the other side counts. A cost is so many calls at once.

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

/// The part of a limiter that still holds calls back.
#[derive(Clone, Debug)]
pub(crate) struct Usage {
    pub(crate) rate: (u32, Duration),
    /// When each group of calls began, newest first. There is at least one.
    times: Box<[Moment]>,
    /// The calls that the newest group is short of.
    unused: u32,
}

impl Usage {
    pub(crate) fn expires(&self) -> Moment {
        self.times[0].plus(self.rate.1)
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.times)
    }

    /// A usage that allows no call which either would refuse.
    pub(crate) fn or_more(self, other: Option<&Self>) -> Self {
        let Some(other) = other else { return self };
        let later = |nth: usize| self.times.get(nth).max(other.times.get(nth)).copied();
        let is_one_group = self.times.len().max(other.times.len()) == 1;
        let unused = if is_one_group { self.unused.min(other.unused) } else { 0 };
        Self { rate: self.rate, times: (0..).map_while(later).collect(), unused }
    }
}

impl RateLimiter {
    pub(crate) fn new(rate @ (calls, _): (u32, Duration)) -> Self {
        let groups = calls.div_ceil(calls.div_ceil(MOST_TIMES)) + 1;
        Self { rate, taken: 0, times: vec![Moment(i64::MIN); groups as usize].into() }
    }

    /// Fails with how long a call has to wait, if a cost of `ahead` goes first and as soon as it may.
    /// A cost over the whole limit has no such time.
    pub(crate) fn check(&self, ahead: u64, cost: u64, now: Moment) -> Result<(), Option<Span>> {
        let (calls, period) = (u64::from(self.rate.0), self.rate.1);
        let Some(rest) = cost.checked_sub(1) else { return Ok(()) };
        if cost > calls {
            return Err(None);
        }
        // If this call goes before those ahead of it, it renews the time of a group that they count on.
        let slack = if ahead > 0 { u64::from(self.group()) - 1 } else { 0 };
        let ahead = ahead.saturating_add(rest + slack);
        let earlier = (self.taken + ahead % calls).checked_sub(calls);
        let free = earlier.map_or(now, |call| self.times[self.index(call)].plus(period).max(now));
        let periods = (ahead / calls).try_into().unwrap_or(u32::MAX);
        now.until(free.plus(period.saturating_mul(periods))).map_or(Ok(()), |it| Err(Some(it)))
    }

    /// Follows a check that has passed.
    pub(crate) fn take(&mut self, cost: u64, now: Moment) {
        let (group, end) = (u64::from(self.group()), self.taken + cost);
        while self.taken < end {
            let time = &mut self.times[self.index(self.taken)];
            *time = now.max(*time);
            self.taken = (self.taken + 1).next_multiple_of(group).min(end);
        }
    }

    /// `None` if no call is left in the period.
    pub(crate) fn usage(&self, now: Moment) -> Option<Usage> {
        let group = u64::from(self.group());
        let groups = (0..self.taken.div_ceil(group)).rev().take(self.times.len());
        let times = groups.map(|nth| self.times[self.index(nth * group)]);
        let times: Box<[Moment]> = times.take_while(|it| it.plus(self.rate.1) > now).collect();
        let unused = (self.taken.next_multiple_of(group) - self.taken) as u32;
        (!times.is_empty()).then_some(Usage { rate: self.rate, times, unused })
    }

    /// Has a new limiter go on from another's usage of the same rate.
    pub(crate) fn restore(&mut self, Usage { rate, times, unused }: &Usage) {
        if *rate == self.rate {
            self.times.iter_mut().zip(times.iter().rev()).for_each(|(own, time)| *own = *time);
            self.taken = times.len() as u64 * u64::from(self.group()) - u64::from(*unused);
        }
    }

    fn group(&self) -> u32 {
        self.rate.0.div_ceil(MOST_TIMES)
    }

    fn index(&self, call: u64) -> usize {
        (call / u64::from(self.group()) % self.times.len() as u64) as usize
    }
}
