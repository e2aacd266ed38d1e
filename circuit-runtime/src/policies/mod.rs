//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.

pub(crate) mod breaker;
mod caps;
pub(crate) mod choice;
pub(crate) mod concurrency;
mod handover;
pub(crate) mod priority;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod retry;

use std::sync::Arc;

use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::options::{Config, RateScope};
use breaker::{Machine, Role};
use choice::Record;
use concurrency::{Slots, Total};
use priority::Priority;
use queue::{Needs, Obstacle, Queue};
use rate::RateLimiter;
use retry::{Budget, Retries, Skip};

/// What the policies remember for one name or key. What every call writes comes first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Policies {
    pub(crate) breaker: Machine,
    pub(crate) budget: Budget,
    /// Whether there is a limit on calls in flight or on their rate, or any call has been of low priority.
    has_limits: bool,
    /// Only a key that has been a candidate of `choose` has this.
    pub(crate) record: Option<Box<Record>>,
    pub(crate) queue: Queue,
    pub(crate) slots: Slots,
    pub(crate) rate: Option<Box<RateLimiter>>,
    /// Only a breaker that has had a low-priority call has this.
    pub(crate) priority: Option<Box<Priority>>,
}

impl Policies {
    pub(crate) fn new(config: Arc<Config>, total: Total, now: Moment) -> Self {
        let mut policies = Self {
            has_limits: has_limits(&config),
            rate: config.rate_limit().map(RateLimiter::new).map(Box::new),
            breaker: Machine::new(config, now),
            slots: Slots::new(total),
            record: None,
            priority: None,
            queue: Queue::default(),
            budget: Budget::new(now),
        };
        policies.share_the_rate(now);
        policies
    }

    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        let (old, new) = (self.rate.take(), config.rate_limit());
        self.rate = new.map(|rate| {
            Box::new(old.map_or_else(|| RateLimiter::new(rate), |it| it.changed_to(rate, now)))
        });
        self.has_limits = has_limits(&config) || self.priority.is_some();
        self.breaker.reconfigure(config, now);
        self.share_the_rate(now);
    }

    /// Follows a change of the options, or of the fleet that the process is in.
    pub(crate) fn share_the_rate(&mut self, now: Moment) {
        let is_shared = self.breaker.config().rate_scope() == RateScope::Fleet;
        let link = is_shared.then(|| self.slots.total.fleet()).flatten();
        self.rate.iter_mut().for_each(|rate| rate.share_through(link.clone(), now));
    }

    /// If the rate is shared with a fleet, records that a call was held back by the rate or by its low priority.
    /// The fleet uses that to decide this replica's share.
    pub(crate) fn note_lack(&mut self, needs: Needs, obstacle: Obstacle, now: Moment) {
        let share = self.rate.as_mut().and_then(|it| it.share.as_mut());
        if let (Some(share), Obstacle::Rate(Some(_)) | Obstacle::Priority(_)) = (share, obstacle) {
            self.queue.to_wake.extend(share.note_lack(needs.cost, needs.is_low, now));
        }
    }

    /// Tells the policies the time, runs `action`, and passes on to the waiters what has changed. Also
    /// returns whether there may have been a transition, or anything else to announce.
    #[inline(always)]
    pub(crate) fn update<R>(
        &mut self,
        now: Moment,
        action: impl FnOnce(&mut Self) -> R,
    ) -> (R, bool) {
        let was_quiet = self.is_quiet(now);
        if !was_quiet {
            self.advance(now);
        }
        let result = action(self);
        self.breaker.assert_invariants();
        if !self.queue.is_idle() {
            self.hand_over(now);
        }
        (result, !(was_quiet && self.breaker.is_quiet(now) && self.queue.to_wake.is_empty()))
    }

    #[inline(always)]
    fn is_quiet(&self, now: Moment) -> bool {
        self.breaker.is_quiet(now) && self.queue.is_idle()
    }

    /// What time has freed goes to the waiters, before any newcomer can ask for it.
    #[inline(never)]
    fn advance(&mut self, now: Moment) {
        if let Some(Obstacle::Breaker(_)) = self.queue.obstacle() {
            self.breaker.note_demand(now);
        }
        self.breaker.advance(now);
        if self.queue.rings_at().is_some_and(|at| at <= now) {
            self.hand_over(now);
        }
    }

    /// Whether nothing could stand in the way of a first attempt.
    #[inline]
    pub(crate) fn admits_every_call(&self) -> bool {
        self.breaker.admits_every_call() && !self.has_limits && self.queue.is_idle()
    }

    /// Comes before a low-priority call or watcher is considered. `patience` is how long it would wait.
    pub(crate) fn note_low_priority(&mut self, patience: Option<Span>, now: Moment) {
        self.has_limits = true;
        self.priority
            .get_or_insert_with(|| Box::new(Priority::new(&self.breaker, now)))
            .note_low(patience, now);
    }

    /// When the newest call that has succeeded began, whatever its priority.
    pub(crate) fn newest_success(&self) -> Moment {
        let low = self.priority.as_ref().map_or(Moment::LONG_AGO, |it| it.newest_success());
        self.breaker.newest_success().max(low)
    }

    /// Follows the end of a first attempt.
    #[inline]
    pub(crate) fn earn_retries(&mut self) {
        self.budget.earn(|| self.breaker.config().retry_budget());
    }

    /// Whether the breaker limits nothing, and the budget has a retry to spare.
    pub(crate) fn may_hedge(&mut self, now: Moment) -> bool {
        self.breaker.admits_every_call()
            && (self.breaker.config().retry_budget().is_none() || self.budget.has_one(now))
    }

    /// Decides whether a retry that is `due` later may be made, and spends the budget on it. A retry that the
    /// breaker or the rate is plainly going to refuse is skipped now. `is_invited` says that the server has named
    /// the wait, in which case the retry costs no budget. `sits_out` is the function's retries, if the function
    /// waits for pauses to end.
    pub(crate) fn allow_retry(
        &mut self,
        (is_invited, sits_out): (bool, Option<Retries>),
        (cost, is_low): (u64, bool),
        (due, now): (Moment, Moment),
    ) -> Result<(), Skip> {
        let waits = sits_out.is_some_and(|it| self.breaker.pause_to_sit_out(it).is_some());
        let gives_way = is_low && self.priority.as_ref().is_some_and(|it| it.are_others_here(now));
        let config = self.breaker.config();
        let last_chance = due.plus(config.max_wait().unwrap_or_default());
        let too_soon =
            || self.rate.as_ref()?.check(0, cost, last_chance).err().map(Refusal::RateLimited);
        match self.breaker.refusal(Role::Retry, now).or_else(too_soon).filter(|_| !waits) {
            Some(refusal) => Err(Skip::Refused(refusal)),
            None if is_invited || config.retry_budget().is_none() => Ok(()),
            None if gives_way && !self.budget.has_some_to_spare(now) => Err(Skip::Budget),
            None if self.budget.spend(now) => Ok(()),
            None => Err(Skip::Budget),
        }
    }
}

fn has_limits(config: &Config) -> bool {
    config.max_concurrent().or(config.max_concurrent_total()).is_some()
        || config.rate_limit().is_some()
}
