//! One replica's share of a rate that is stated for a whole fleet.
//!
//! A call is admitted if it fits into the share, together with what this replica has spent in the last period.
//! The fleet's task renews the share as a short lease, and is told here what the replica spends and lacks.
//! `control/fleet/rates/` explains why the shares never add up to more than the rate.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use crate::base::time::{Moment, Span};

/// A lease is renewed this often, and lasts this long from when it was asked for.
pub(crate) const RENEWAL: Duration = Duration::from_millis(500);
pub(crate) const LEASE: Duration = Duration::from_millis(2_500);
/// About how long a first lease takes to come.
const FIRST_LEASE: Duration = Duration::from_millis(100);
/// The period is divided into this many steps, to bound the memory used. Calls within one step all count as having
/// begun with the last of them.
const STEPS: u32 = 128;
/// Until their first leases come, the replicas together may use the rate divided by this.
const UNLEASED: u32 = 20;

/// A breaker's way to the fleet that its process has joined.
#[derive(Debug)]
pub(crate) struct Link {
    /// Has the leases renewed soon.
    pub(crate) waker: Waker,
    /// How many replicas share rates, or zero if that is not known.
    pub(crate) replicas: AtomicU32,
}

/// An amount of the rate, split in two: for calls of normal priority, and for calls of low priority.
pub(crate) type ByPriority = [u64; 2];

/// What the fleet's task is told.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Use {
    /// In the last period.
    pub(crate) spent: ByPriority,
    /// The cost of the calls that were held back in about the last period.
    pub(crate) lacked: ByPriority,
    /// The largest cost among those.
    pub(crate) largest_cost: u64,
    /// All that has ever been spent.
    pub(crate) total: u64,
}

/// The terms on which calls are admitted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lease {
    pub(crate) calls: u32,
    pub(crate) period: Duration,
    pub(crate) ends: Moment,
    /// The share for when the lease has ended and no other has come.
    pub(crate) without_the_store: u32,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    first: Moment,
    last: Moment,
    spent: ByPriority,
}

#[derive(Debug)]
pub(crate) struct Share {
    link: Arc<Link>,
    pub(crate) lease: Lease,
    /// Oldest first, and their sum.
    steps: VecDeque<Step>,
    in_steps: u64,
    total: u64,
    /// What has been lacking in this half of a period and the last, with the largest cost.
    lacking: [(ByPriority, u64); 2],
    lacking_since: Moment,
    /// The fleet's task has been woken since it last asked.
    has_woken: bool,
}

impl Share {
    pub(super) fn new((calls, period): (u32, Duration), link: Arc<Link>, now: Moment) -> Self {
        let calls = (calls / UNLEASED).checked_div(link.replicas.load(Relaxed)).unwrap_or(0);
        Self {
            link,
            lease: Lease { calls, period, ends: now.plus(LEASE), without_the_store: 0 },
            steps: VecDeque::new(),
            in_steps: 0,
            total: 0,
            lacking: Default::default(),
            lacking_since: now,
            has_woken: false,
        }
    }

    pub(super) fn goes_through(&self, link: &Arc<Link>) -> bool {
        Arc::ptr_eq(&self.link, link)
    }

    /// How many calls this replica may begin in a period. If its lease ends and no other comes, it falls back to
    /// `without_the_store`. Where that is the larger share, it applies only a period later, when what the other
    /// replicas spent under their leases no longer counts.
    pub(crate) fn allowance(&self, now: Moment) -> (u32, Duration) {
        let Lease { calls, period, ends, without_the_store } = self.lease;
        let calls = match now {
            _ if now < ends => calls,
            _ if now < ends.plus(period).plus(RENEWAL) => calls.min(without_the_store),
            _ => without_the_store,
        };
        (calls, period)
    }

    /// How long a call has to wait for this replica's share, if a cost of `ahead` goes first. `None` if the call
    /// fits now. The wait is at most `RENEWAL`, since the next lease may bring a larger share.
    pub(super) fn wait(&self, ahead: u64, cost: u64, now: Moment) -> Option<Span> {
        let (calls, period) = self.allowance(now);
        let mut excess =
            self.in_steps.saturating_add(ahead).saturating_add(cost).saturating_sub(calls.into());
        if cost == 0 || excess == 0 {
            return None;
        }
        let frees_enough = |step: &&Step| {
            excess = excess.saturating_sub(step.spent.iter().sum());
            excess == 0
        };
        match self.steps.iter().find(frees_enough) {
            Some(step) => now.until(step.last.plus(period).min(now.plus(RENEWAL))),
            None => Some(Span::new(if calls == 0 { FIRST_LEASE } else { RENEWAL })),
        }
    }

    pub(super) fn take(&mut self, cost: u64, is_low: bool, now: Moment) {
        self.advance(now);
        if self.steps.back().is_none_or(|it| now >= it.first.plus(self.lease.period / STEPS)) {
            self.steps.push_back(Step { first: now, last: now, spent: [0; 2] });
        }
        if let Some(step) = self.steps.back_mut() {
            step.last = step.last.max(now);
            step.spent[usize::from(is_low)] += cost;
        }
        (self.in_steps, self.total) = (self.in_steps + cost, self.total + cost);
    }

    /// A call has not fitted. Returns the fleet's waker, if the task should hear of it at once.
    pub(crate) fn note_lack(&mut self, cost: u64, is_low: bool, now: Moment) -> Option<Waker> {
        self.advance(now);
        let is_news = self.lacking.iter().all(|it| it.0 == [0; 2]);
        let (lacked, largest) = &mut self.lacking[0];
        lacked[usize::from(is_low)] = lacked[usize::from(is_low)].saturating_add(cost);
        *largest = cost.max(*largest);
        (is_news && !std::mem::replace(&mut self.has_woken, true)).then(|| self.link.waker.clone())
    }

    pub(crate) fn report(&mut self, now: Moment) -> Use {
        self.advance(now);
        self.has_woken = false;
        let [(newer, largest), (older, earlier_largest)] = self.lacking;
        Use {
            spent: [0, 1].map(|it| self.steps.iter().map(|step| step.spent[it]).sum()),
            lacked: [0, 1].map(|it| newer[it].saturating_add(older[it])),
            largest_cost: largest.max(earlier_largest),
            total: self.total,
        }
    }

    fn advance(&mut self, now: Moment) {
        while let Some(step) =
            self.steps.front().filter(|it| it.last.plus(self.lease.period) <= now)
        {
            self.in_steps -= step.spent.iter().sum::<u64>();
            self.steps.pop_front();
        }
        let half = (self.lease.period / 2).max(RENEWAL);
        if now >= self.lacking_since.plus(2 * half) {
            (self.lacking, self.lacking_since) = (Default::default(), now);
        } else if now >= self.lacking_since.plus(half) {
            (self.lacking, self.lacking_since) =
                ([Default::default(), self.lacking[0]], self.lacking_since.plus(half));
        }
    }
}
