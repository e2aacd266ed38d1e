//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.
//!
//! [`Policies`] is the one door to them, and its fields are private. An attempt comes in through [`Policies::admit`],
//! holds a [`Pass`] while it runs, and goes out through [`Policies::end`]. Each file beside this one is a part of the
//! door, and is the only kind of code that speaks to more than one policy.

// Some of the door is there only for a fleet.
#![cfg_attr(not(feature = "fleet"), allow(dead_code))]

mod admit;
pub(crate) mod breaker;
mod caps;
pub(crate) mod choice;
mod choosing;
mod concurrency;
mod end;
mod fleet;
mod grade;
mod handover;
mod measure;
mod nesting;
mod pass;
mod patience;
mod priority;
pub(crate) mod queue;
pub(crate) mod rate;
mod readings;
mod repeating;
pub(crate) mod retry;
mod terms;
mod waiting;

use std::sync::Arc;

use crate::base::reason::Reason;
use crate::base::state::Control;
use crate::base::time::{Moment, Span};
use crate::options::{Config, RateScope};
pub(crate) use admit::{Denial, Purpose, Request};
use breaker::Machine;
use choice::Record;
pub(crate) use choosing::Entry;
use concurrency::Slots;
pub(crate) use concurrency::Total;
pub(crate) use end::{Effects, Ending};
pub(crate) use grade::Grade;
pub(crate) use pass::{Holding, Pass};
pub(crate) use patience::{Patience, Stay};
use priority::Priority;
use queue::{Obstacle, Queue};
use rate::{RateLimiter, Usage};
use retry::{Budget, Repeats};
pub(crate) use terms::Terms;

/// What the policies remember for one name or key. What every call writes comes first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Policies {
    breaker: Machine,
    budget: Budget,
    /// Whether there is a limit on calls in flight or on their rate, or any call has been of low priority.
    has_limits: bool,
    /// Only a key that has been a candidate of `choose` has this.
    record: Option<Box<Record>>,
    /// Only a breaker whose budget has run out, or that has had a call with `wait_while_open`, has this.
    repeats: Option<Box<Repeats>>,
    queue: Queue,
    slots: Slots,
    rate: Option<Box<RateLimiter>>,
    /// Only a breaker that has had a low-priority call has this.
    priority: Option<Box<Priority>>,
}

impl Policies {
    pub(crate) fn new(config: Arc<Config>, total: Total, now: Moment) -> Self {
        let mut policies = Self {
            has_limits: has_limits(&config),
            rate: config.rate_limit().map(RateLimiter::new).map(Box::new),
            breaker: Machine::new(config, now),
            slots: Slots::new(total),
            record: None,
            repeats: None,
            priority: None,
            queue: Queue::default(),
            budget: Budget::new(now),
        };
        policies.share_the_rate(now);
        policies
    }

    /// The access of another key to the slots that all keys share.
    pub(crate) fn share_total(&self) -> Total {
        self.slots.total.share()
    }

    /// Goes on from what the same key had spent of its rate when it was evicted.
    pub(crate) fn restore(&mut self, spent: &Usage) {
        if let Some(rate) = &mut self.rate {
            rate.restore(spent);
        }
    }

    pub(crate) fn control(&mut self, control: Control, reason: Reason, now: Moment) {
        self.breaker.control(control, reason, now);
    }

    /// Notes whether `ready()` has let a caller past a full ramp, and awaits its call.
    pub(crate) fn await_a_call(&mut self) {
        self.breaker.await_a_call(true);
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

    /// Follows a change of the options.
    fn share_the_rate(&mut self, now: Moment) {
        let is_shared = self.breaker.config().rate_scope() == RateScope::Fleet;
        let link = is_shared.then(|| self.slots.total.fleet());
        if let Some(rate) = &mut self.rate {
            rate.share_through(link, now);
        }
        self.with_share(|_| ());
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

    #[inline]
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
    fn admits_every_call(&self) -> bool {
        self.breaker.admits_every_call() && !self.has_limits && self.queue.is_idle()
    }

    /// Comes before a low-priority call or watcher is considered. `patience` is how long it would wait.
    fn note_low_priority(&mut self, patience: Option<Span>, now: Moment) {
        self.has_limits = true;
        self.priority
            .get_or_insert_with(|| Box::new(Priority::new(&self.breaker, now)))
            .note_low(patience, now);
    }
}

fn has_limits(config: &Config) -> bool {
    config.max_concurrent().or(config.max_concurrent_total()).is_some()
        || config.rate_limit().is_some()
}
