//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.

pub(crate) mod breaker;
pub(crate) mod concurrency;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod retry;

use std::sync::Arc;

use crate::base::error::Refusal;
use crate::base::sync::atomic::AtomicU32;
use crate::base::time::Moment;
use crate::options::Config;
use breaker::{Kind, Machine};
use concurrency::Slots;
use queue::Queue;
use rate::RateLimiter;
use retry::{Budget, Skip};

/// What the policies remember for one name or key. What every call writes comes first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Policies {
    pub(crate) breaker: Machine,
    budget: Budget,
    /// Whether there is a limit on calls in flight or on their rate.
    pub(crate) has_limits: bool,
    pub(crate) slots: Slots,
    pub(crate) rate: Option<RateLimiter>,
    pub(crate) queue: Queue,
}

impl Policies {
    pub(crate) fn new(config: Arc<Config>, taken_by_all: Arc<AtomicU32>, now: Moment) -> Self {
        Self {
            has_limits: has_limits(&config),
            rate: config.rate_limit().map(RateLimiter::new),
            breaker: Machine::new(config, now),
            slots: Slots::new(taken_by_all),
            queue: Queue::default(),
            budget: Budget::new(now),
        }
    }

    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        if self.rate.as_ref().map(|limiter| limiter.rate) != config.rate_limit() {
            self.rate = config.rate_limit().map(RateLimiter::new);
        }
        self.has_limits = has_limits(&config);
        self.breaker.reconfigure(config, now);
        self.queue.notify_all();
    }

    /// Follows the end of a first attempt.
    #[inline]
    pub(crate) fn earn_retries(&mut self) {
        self.budget.earn(|| self.breaker.config.retry_budget());
    }

    /// Spends the budget on a retry that is `due` later, unless that is plainly going to be refused.
    pub(crate) fn allow_retry(&mut self, due: Moment, now: Moment) -> Result<(), Skip> {
        let config = &self.breaker.config;
        let last_chance = due.plus(config.max_wait().unwrap_or_default());
        let too_soon = || self.rate.as_ref()?.wait(0, last_chance).map(Refusal::RateLimited);
        match self.breaker.refusal(Kind::Retry, now).or_else(too_soon) {
            Some(refusal) => Err(Skip::Refused(refusal)),
            None if config.retry_budget().is_none() || self.budget.spend(now) => Ok(()),
            None => Err(Skip::Budget),
        }
    }

    /// Follows whatever may have freed a slot for a waiter.
    #[inline]
    pub(crate) fn offer_slots(&mut self) {
        if let Some(limit) = self.breaker.config.max_concurrent().filter(|_| !self.queue.is_empty())
        {
            self.queue.offer_slots(self.slots.free(Some(limit)));
        }
    }
}

fn has_limits(config: &Config) -> bool {
    config.max_concurrent().or(config.max_concurrent_total()).is_some()
        || config.rate_limit().is_some()
}
