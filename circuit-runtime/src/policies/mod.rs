//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.

pub(crate) mod breaker;
pub(crate) mod choice;
pub(crate) mod concurrency;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod retry;

use std::sync::Arc;
use std::time::Duration;

use crate::base::error::Refusal;
use crate::base::sync::atomic::AtomicU32;
use crate::base::time::Moment;
use crate::options::Config;
use breaker::{Machine, Role};
use choice::Recent;
use concurrency::Slots;
use queue::{Line, Queue};
use rate::RateLimiter;
use retry::{Budget, Retries, Skip};

/// No other key says when it frees one of the slots that all share.
pub(crate) const TOTAL_RECHECK: Duration = Duration::from_millis(50);

/// What the policies remember for one name or key. What every call writes comes first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Policies {
    pub(crate) breaker: Machine,
    pub(crate) budget: Budget,
    /// Whether there is a limit on calls in flight or on their rate.
    pub(crate) has_limits: bool,
    /// Only a key that has been a candidate of `choose` has this.
    pub(crate) recent: Option<Box<Recent>>,
    pub(crate) queue: Queue,
    pub(crate) slots: Slots,
    pub(crate) rate: Option<Box<RateLimiter>>,
}

impl Policies {
    pub(crate) fn new(config: Arc<Config>, taken_by_all: Arc<AtomicU32>, now: Moment) -> Self {
        Self {
            has_limits: has_limits(&config),
            rate: config.rate_limit().map(RateLimiter::new).map(Box::new),
            breaker: Machine::new(config, now),
            slots: Slots::new(taken_by_all),
            recent: None,
            queue: Queue::default(),
            budget: Budget::new(now),
        }
    }

    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        if self.rate.as_ref().map(|limiter| limiter.rate) != config.rate_limit() {
            self.rate = config.rate_limit().map(RateLimiter::new).map(Box::new);
        }
        self.has_limits = has_limits(&config);
        self.breaker.reconfigure(config, now);
        self.notify_all();
    }

    /// Tells the policies the time, runs `action`, and passes on to the waiters what has changed.
    #[inline(always)]
    pub(crate) fn update<R>(&mut self, now: Moment, action: impl FnOnce(&mut Self) -> R) -> R {
        let generation = self.breaker.generation;
        if !self.breaker.admits_every_call() && self.queue.len(Line::Breaker) > 0 {
            self.breaker.note_demand(now);
        }
        self.breaker.advance(now);
        let result = action(self);
        if !self.queue.is_empty() || self.breaker.intake.is_some() {
            self.offer(self.breaker.generation != generation, now);
        }
        result
    }

    #[inline(never)]
    fn offer(&mut self, is_new_state: bool, now: Moment) {
        self.breaker.meter(self.queue.len(Line::Breaker), now);
        if is_new_state {
            self.notify_all();
        }
        let slots = self.slots.free(self.breaker.config.max_concurrent());
        self.queue.offer(slots, self.room(now), now);
        if self.queue.len(Line::Watchers) > 0 {
            self.queue.tell_watchers(self.has_room_at(now));
        }
    }

    /// The breaker's room for its line, less what it has promised to those who wait for the limits.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        self.breaker.room(now).saturating_sub(self.queue.promised())
    }

    pub(crate) fn notify_all(&mut self) {
        Line::ALL.into_iter().for_each(|line| self.queue.notify_all(line));
    }

    /// When the breaker and the limit on calls in flight may admit a call behind all that wait:
    /// `LONG_AGO` if they would now, and `NEVER` if time alone will not bring that about.
    pub(crate) fn has_room_at(&self, now: Moment) -> Moment {
        let config = &self.breaker.config;
        if let Some(refusal) = self.breaker.refusal(Role::First, now) {
            refusal.ends_at(now)
        } else if self.queue.len(Line::Breaker) >= self.room(now).max(1)
            || self.slots.free(config.max_concurrent()) <= self.queue.len(Line::Limits)
        {
            Moment::NEVER
        } else if self.slots.are_all_taken(config.max_concurrent_total()) {
            now.plus(TOTAL_RECHECK)
        } else {
            Moment::LONG_AGO
        }
    }

    /// Whether a call would be admitted now.
    pub(crate) fn is_ready(&self, cost: u64, now: Moment) -> bool {
        self.has_room_at(now).max(self.has_rate_at(cost, now)) <= now
    }

    /// Like [`Self::has_room_at`], for the rate limit.
    pub(crate) fn has_rate_at(&self, cost: u64, now: Moment) -> Moment {
        let ahead = self.queue.cost_ahead(None);
        match self.rate.as_ref().map(|limiter| limiter.check(ahead, cost, now)) {
            Some(Err(wait)) => Refusal::RateLimited(wait).ends_at(now),
            _ => Moment::LONG_AGO,
        }
    }

    /// Follows the end of a first attempt.
    #[inline]
    pub(crate) fn earn_retries(&mut self) {
        self.budget.earn(|| self.breaker.config.retry_budget());
    }

    /// Whether the breaker limits nothing, and the budget has a retry to spare.
    pub(crate) fn may_hedge(&mut self, now: Moment) -> bool {
        self.breaker.admits_every_call()
            && (self.breaker.config.retry_budget().is_none() || self.budget.has_one(now))
    }

    /// Spends the budget on a retry that is `due` later, unless that is plainly going to be refused.
    /// `invited` is the function's retries, if the server has named the wait for this one.
    pub(crate) fn allow_retry(
        &mut self,
        invited: Option<Retries>,
        cost: u64,
        (due, now): (Moment, Moment),
    ) -> Result<(), Skip> {
        if invited.is_some_and(|retries| self.breaker.holds_for(retries).is_some()) {
            return Ok(());
        }
        let config = &self.breaker.config;
        let last_chance = due.plus(config.max_wait().unwrap_or_default());
        let too_soon =
            || self.rate.as_ref()?.check(0, cost, last_chance).err().map(Refusal::RateLimited);
        match self.breaker.refusal(Role::Retry, now).or_else(too_soon) {
            Some(refusal) => Err(Skip::Refused(refusal)),
            None if invited.is_some() || config.retry_budget().is_none() => Ok(()),
            None if self.budget.spend(now) => Ok(()),
            None => Err(Skip::Budget),
        }
    }
}

fn has_limits(config: &Config) -> bool {
    config.max_concurrent().or(config.max_concurrent_total()).is_some()
        || config.rate_limit().is_some()
}
