//! All that a fleet asks of the policies, and tells them.

use std::sync::Arc;
use std::time::Duration;

use super::Policies;
use super::queue::Obstacle;
use super::rate::share::{Lease, Link, Use};
use crate::base::time::Moment;

impl Policies {
    /// Connects all the keys of this breaker to a fleet. Returns whether that is news, in which case each has to
    /// [`Self::share_the_rate`].
    pub(crate) fn join_fleet(&self, link: &Arc<Link>) -> bool {
        self.slots.total.join_fleet(link)
    }

    /// Opens, or stays open, because `failing` of `voters` replicas have been open since `began`.
    pub(crate) fn borrow_opening(&mut self, failing: u32, voters: u32, began: Moment, now: Moment) {
        self.breaker.borrow_opening(failing, voters, began, now);
    }

    /// Shortens the wait, because another replica has recovered.
    pub(crate) fn try_soon(&mut self, now: Moment) {
        self.breaker.try_soon(now);
    }

    /// The rate as it is stated, and how many calls of it this replica may begin in a period.
    pub(crate) fn allowance(&self, now: Moment) -> Option<((u32, Duration), u32)> {
        self.rate.as_ref().map(|it| (it.rate, it.allowance(now).0))
    }

    pub(crate) fn lease_mut(&mut self) -> Option<&mut Lease> {
        Some(&mut self.rate.as_mut()?.share.as_mut()?.lease)
    }

    /// Reports this replica's use of a rate that it shares with a fleet. If calls are queued for the rate, the
    /// report asks for their cost plus twice what was spent, since waiting callers would use far more than they ask
    /// for at one time.
    pub(crate) fn report_share(&mut self, now: Moment) -> Option<Use> {
        let mut usage = self.rate.as_mut()?.share.as_mut()?.report(now);
        // A waiter that has been woken has yet to spend. If it did not count, the lease that woke it would be given
        // back before it could run.
        let mut woken = [0_u64; 2];
        for needs in self.queue.woken() {
            let sum = &mut woken[usize::from(needs.is_low)];
            *sum = sum.saturating_add(needs.cost);
            usage.largest_cost = usage.largest_cost.max(needs.cost);
        }
        usage.lacked = [0, 1].map(|it| usage.lacked[it].max(woken[it]));
        if let Some((_, needs)) = self.queue.next(now)
            && let Some(Obstacle::Rate(_) | Obstacle::Priority(_)) = self.queue.obstacle()
        {
            let priority = usize::from(needs.is_low);
            let waiting = needs.cost.saturating_mul(self.queue.calls().max(1).into());
            usage.lacked[priority] =
                usage.lacked[priority].max(waiting.saturating_add(2 * usage.spent[priority]));
            usage.largest_cost = usage.largest_cost.max(needs.cost);
        }
        Some(usage)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;
    use crate::base::time::at;
    use crate::options::{Config, RateScope};
    use crate::policies::concurrency::Total;
    use crate::policies::queue::{Needs, Tier};

    #[test]
    fn a_waiter_counts_as_demand_until_it_has_taken_the_share_that_it_was_offered() {
        let config = Config::builder().rate_limit(9_000, Duration::from_secs(3));
        let config = config.rate_scope(RateScope::Fleet).build().unwrap();
        let total = Total::default();
        total.join_fleet(&Arc::new(Link { waker: Waker::noop().clone(), replicas: 0.into() }));
        let mut policies = Policies::new(Arc::new(config), total, at(0));
        let demand = |it: &mut Policies| {
            it.report_share(at(100)).map(|usage| (usage.lacked, usage.largest_cost))
        };

        let needs = Needs { is_call: true, ..Needs::of_a_watcher(1_000, true) };
        policies.update(at(0), |it| it.queue.join(Tier::Normal, None, needs, at(0)).unwrap());
        assert_eq!(demand(&mut policies), Some(([1_000, 0], 1_000)));

        policies.update(at(100), |it| it.lease_mut().unwrap().calls = 1_000);
        assert_eq!(policies.queue.ahead_of_the_line().cost, 1_000, "the waiter has its offer");
        assert_eq!(demand(&mut policies), Some(([1_000, 0], 1_000)));
    }
}
