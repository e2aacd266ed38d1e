//! The limit on calls that begin in any period of a given length.
//!
//! A call may begin one period after the call that came a whole limit before it. So no period holds
//! more than the limit, whichever way the other side counts. A cost is so many calls at once.

pub(crate) mod share;

use std::sync::Arc;
use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::queue::{Needs, Obstacle};
use share::{Link, Share};

/// About the most start times that a limiter stores. Under a larger limit, consecutive calls form groups, and each
/// group keeps only the time of its last call.
const MOST_TIMES: u32 = 128;

#[derive(Debug)]
pub(crate) struct RateLimiter {
    pub(crate) rate: (u32, Duration),
    /// The calls that have begun.
    taken: u64,
    /// When each of the latest groups of calls began, as a ring.
    times: Box<[Moment]>,
    /// If the rate is a whole fleet's, what this replica has drawn of it.
    pub(crate) share: Option<Box<Share>>,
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

    /// When each group of calls began, and how many it has, oldest first.
    fn groups(&self) -> impl Iterator<Item = (Moment, u64)> {
        let calls =
            |nth: usize| self.rate.0.div_ceil(MOST_TIMES) - if nth == 0 { self.unused } else { 0 };
        self.times.iter().enumerate().rev().map(move |(nth, time)| (*time, calls(nth).into()))
    }

    /// Merges two usages into one that is at least as strict as each of them.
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
        Self { rate, taken: 0, times: vec![Moment(i64::MIN); groups as usize].into(), share: None }
    }

    /// A limiter for the same or another rate, in which what this one has spent stays spent.
    pub(crate) fn changed_to(mut self, rate: (u32, Duration), now: Moment) -> Self {
        if rate == self.rate {
            return self;
        }
        let mut new = Self::new(rate);
        self.usage(now).inspect(|usage| new.restore(usage));
        new.share = self.share.take();
        if let Some(share) = &mut new.share {
            share.change_rate(rate, now);
        }
        new
    }

    /// Shares the rate through `link`, or with `None` has all of it.
    pub(crate) fn share_through(&mut self, link: Option<Arc<Link>>, now: Moment) {
        let Some(link) = link else { return self.share = None };
        if self.share.is_none() {
            let mut share = Share::new(self.rate, link);
            for (time, calls) in self.usage(now).iter().flat_map(Usage::groups) {
                share.inherit(calls, time, false);
            }
            self.share = Some(Box::new(share));
        }
    }

    #[inline]
    fn shared(&self) -> Option<&Share> {
        self.share.as_deref().filter(|it| it.is_in_a_fleet())
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared().is_some()
    }

    /// The calls that this replica may begin in a period.
    pub(crate) fn allowance(&self, now: Moment) -> (u32, Duration) {
        let part = self.shared().and_then(|it| it.allowance(now).try_into().ok());
        (part.unwrap_or(self.rate.0), self.rate.1)
    }

    /// What keeps a call from beginning now, if waiters with a total cost of `ahead` go first.
    #[inline]
    pub(crate) fn obstacle(&self, needs: Needs, ahead: u64, now: Moment) -> Option<Obstacle> {
        let own = || self.check_own(ahead, needs.cost, now).err();
        let Some(share) = self.shared().filter(|_| needs.cost > 0) else {
            return own().map(Obstacle::Rate);
        };
        if share.covers(needs, ahead, now) {
            // A process that has stood still may be given an answer that is long out of date.
            return self.check_own(0, needs.cost, now).err().map(Obstacle::Rate);
        }
        match own() {
            Some(None) => Some(Obstacle::Rate(None)),
            wait => {
                share.obstacle(needs, ahead, wait.flatten().map_or(now, |it| now.after(it)), now)
            }
        }
    }

    /// Checks whether a call of this `cost` may begin at `now`, if waiters with a total cost of `ahead` go first and as
    /// soon as they may. The error is how long the call has to wait, or `None` if its cost is over the whole limit.
    /// A shared rate passes unless the store has said that nothing is left.
    pub(crate) fn check(&self, ahead: u64, cost: u64, now: Moment) -> Result<(), Option<Span>> {
        self.check_own(ahead, cost, now)?;
        let share = self.shared().filter(|it| it.held(false, now) < cost);
        let wait = share.and_then(|it| now.until(it.is_short_until(cost, false, now)));
        wait.map_or(Ok(()), |wait| Err(Some(wait)))
    }

    fn check_own(&self, ahead: u64, cost: u64, now: Moment) -> Result<(), Option<Span>> {
        let (calls, period) = (u64::from(self.rate.0), self.rate.1);
        let Some(rest) = cost.checked_sub(1) else { return Ok(()) };
        if cost > calls {
            return Err(None);
        }
        // This call may begin before the waiters that are ahead of it. It would then move their group's time
        // forward and delay them, so leave up to a group's worth of slack.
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

    /// Takes back the latest calls, which have only just begun and have sent nothing.
    pub(crate) fn give_back(&mut self, cost: u64) {
        let (group, end) = (u64::from(self.group()), self.taken);
        self.taken = end.saturating_sub(cost.min(self.rate.0.into()));
        // The groups that are now empty had overwritten times which were a period old already.
        for call in (self.taken.next_multiple_of(group)..end).step_by(group as usize) {
            self.times[self.index(call)] = Moment::LONG_AGO;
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

    /// Has a new limiter go on from another's usage, whatever that one's rate was.
    pub(crate) fn restore(&mut self, usage: &Usage) {
        for (time, calls) in usage.groups() {
            self.take(calls.min(self.rate.0.into()), time);
            if let Some(share) = &mut self.share {
                share.inherit(calls, time, true);
            }
        }
    }

    fn group(&self) -> u32 {
        self.rate.0.div_ceil(MOST_TIMES)
    }

    fn index(&self, call: u64) -> usize {
        (call / u64::from(self.group()) % self.times.len() as u64) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn no_period_holds_more_than_the_limit_and_what_is_given_back_can_be_spent_again() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let calls = random.u32(1..1_000);
            let mut limiter = RateLimiter::new((calls, Duration::from_secs(1)));
            let (mut spent, mut now) = (Vec::new(), 0);
            for _ in 0..500 {
                now += random.i64(0..30);
                let cost = random.u64(1..=u64::from(calls).div_ceil(8));
                if limiter.check(0, cost, at(now)).is_err() {
                    continue;
                }
                limiter.take(cost, at(now));
                if random.bool() {
                    limiter.give_back(cost);
                    assert!(limiter.check(0, cost, at(now)).is_ok(), "seed {seed}");
                } else {
                    spent.push((now, cost));
                }
                let recent = spent.iter().filter(|it| it.0 > now - 1_000).map(|it| it.1);
                assert!(recent.sum::<u64>() <= calls.into(), "seed {seed}");
            }
            assert!(spent.iter().map(|it| it.1).sum::<u64>() > 4 * u64::from(calls), "seed {seed}");
        }
    }
}
