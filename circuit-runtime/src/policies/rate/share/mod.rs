//! One replica's side of a rate that a whole fleet shares.
//!
//! The store keeps the one record of what was spent. A replica *draws* from it, and admits calls out of what it holds.
//!
//! 1. **A busy replica draws ahead,** about what it uses in a tenth of a second. It gives back what it does not use.
//! 2. **A call that finds nothing drawn waits for the store,** for at most [`PATIENCE`]. A permit cannot wait, so it
//!    is admitted on credit, which the store is told of at once.
//! 3. **A call that may wait for the rate gets a booking:** a draw that begins later. The store books in the order in
//!    which it is asked, which is the order of the calls on all replicas.
//! 4. **If nothing is left until some moment,** calls are refused until then without asking.
//! 5. **Without the store, a replica keeps to an equal part.**
//!
//! This file decides on calls. `exchange.rs` has what the replica and the store tell each other.

mod exchange;
mod link;
mod spending;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::queue::{Needs, Obstacle};
pub(crate) use exchange::{Answer, Request};
pub(crate) use link::Link;
use spending::Spending;

/// The longest that a call waits for the store's answer. A store that takes longer is failing.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// How soon the store is told of something that no call is waiting for, such as refusals.
const REPORT: Duration = Duration::from_secs(2);
/// The least time before the store is asked again for waiters that it has already kept waiting.
const REPEAT: Duration = Duration::from_millis(100);
/// A waiter that lacks an equal part looks again this often, since the store may be back.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// A permit that is beyond its credit is told to try again after this long, when the store should have answered.
const ROUND_TRIP: Duration = Duration::from_millis(10);
/// A replica that has never reached the store takes itself for one of this many.
const ASSUMED_REPLICAS: u64 = 10;

/// Part of the rate that this replica holds, and may spend `from` one moment `until` another.
#[derive(Clone, Copy, Debug)]
struct Draw {
    amount: u64,
    from: Moment,
    until: Moment,
    /// The store has recorded it as spent at this moment or later. `stamp` is that time on the store's clock.
    recorded: Moment,
    stamp: u64,
}

/// The store has said that nothing is left for a call of this cost or more.
#[derive(Clone, Copy, Debug, Default)]
struct Shortage {
    cost: u64,
    until: Moment,
}

/// Each pair of values is for calls of normal and of low priority.
#[derive(Debug, Default)]
pub(crate) struct Share {
    link: Arc<Link>,
    /// The rate as this replica states it.
    rate: (u32, Duration),
    /// What the fleet may spend in that period. It is less if another replica states a lower rate.
    limit: u64,
    /// Earliest first.
    held: VecDeque<Draw>,
    /// How much of what is held the store has allowed to low-priority calls.
    for_low: u64,
    shortages: [Shortage; 2],
    /// What the store last had left, less what has been spent since without drawing it.
    left: u64,

    spending: Spending,
    /// All that has been spent, and at what total the replica draws ahead again.
    total: u64,
    draws_again_at: u64,
    /// The latest call's cost.
    cost: u64,
    /// Since the last request: what was spent, and how much of that had not been drawn.
    taken: [u64; 2],
    on_credit: [u64; 2],
    refused: u64,
    delayed: u64,
    /// When the first waiter was last found waiting for the rate itself.
    held_up: Moment,

    /// When the next request is due, if one is, and when the request that is under way was due.
    due: Option<Moment>,
    asked: Option<Moment>,
    /// The fleet's task has yet to hear of `due`.
    is_news: bool,
    /// The store has to hear of something besides unused draws.
    has_to_tell: bool,
    /// The store has lost its record. Until this moment, the other replicas may not have restored their parts.
    doubted_until: Moment,
    history: exchange::History,
}

impl Share {
    pub(super) fn new(rate: (u32, Duration), link: Arc<Link>) -> Self {
        Self {
            link,
            rate,
            limit: rate.0.into(),
            cost: 1,
            draws_again_at: u64::MAX,
            ..Self::default()
        }
    }

    pub(super) fn change_rate(&mut self, rate: (u32, Duration), now: Moment) {
        self.rate = rate;
        self.limit = rate.0.into();
        self.shortages = Default::default();
        self.ask_by(now);
    }

    /// Until the process joins a fleet, the whole rate is its own.
    #[inline]
    pub(crate) fn is_in_a_fleet(&self) -> bool {
        self.link.has_joined.load(Relaxed)
    }

    /// How much this replica may spend in a period.
    pub(super) fn allowance(&self, now: Moment) -> u64 {
        if self.is_on_its_own(now) { (self.limit / self.replicas()).max(1) } else { self.limit }
    }

    /// When what is held covers a call, if it does once a cost of `ahead` has gone first.
    #[inline]
    pub(super) fn covers(&self, needs: Needs, ahead: u64, now: Moment) -> Option<Moment> {
        let mut lacking = ahead.saturating_add(needs.cost);
        if needs.is_low && lacking > self.for_low {
            return None;
        }
        // A call with nothing ahead must never fare worse than one behind others, or it would be woken in vain again and
        // again. So it waits for every draw before its own, and for no booking where it could go without a draw.
        let mut from = Moment::LONG_AGO;
        for draw in self.held.iter().filter(|it| now < it.until) {
            from = from.max(draw.from);
            if draw.amount >= lacking {
                return (from <= now || needs.can_wait && !self.is_on_its_own(now)).then_some(from);
            }
            lacking -= draw.amount;
        }
        None
    }

    /// Until when the store has said that nothing is left for such a call.
    pub(crate) fn is_short_until(&self, cost: u64, is_low: bool) -> Moment {
        let known = self.shortages[..=usize::from(is_low)].iter().filter(|it| cost >= it.cost);
        known.map(|it| it.until).max().unwrap_or_default()
    }

    /// What is in the way of a call that is not covered. By this replica's own calls alone, it would fit at `fits`.
    pub(super) fn obstacle(
        &self,
        needs: Needs,
        ahead: u64,
        fits: Moment,
        now: Moment,
    ) -> Option<Obstacle> {
        let amount = ahead.saturating_add(needs.cost);
        let wait_until = |moment| now.until(moment).map(|wait| Obstacle::Rate(Some(wait)));
        let known = wait_until(fits.max(self.is_short_until(needs.cost, needs.is_low)));
        if known.is_some() {
            known
        } else if self.is_on_its_own(now) {
            wait_until(self.fits_the_part(amount, needs.cost, now).min(now.plus(LOOK_AGAIN)))
        } else if needs.can_wait {
            Some(Obstacle::Store(self.gives_up_on_the_store(now).span_since(now)))
        } else if ahead == 0 && self.on_credit == [0; 2] || amount <= self.credit(now) {
            None
        } else {
            Some(Obstacle::Rate(Some(Span::new(ROUND_TRIP))))
        }
    }

    /// When `amount` fits into an equal part of the rate, which is at least one call of this `cost`. A replica that
    /// has had more than its part is not stopped at once: it may also spend an equal part of what was left.
    fn fits_the_part(&self, amount: u64, cost: u64, now: Moment) -> Moment {
        if amount <= self.left / self.replicas() {
            return now;
        }
        let room = self.allowance(now).max(cost).checked_sub(amount);
        room.map_or(Moment::NEVER, |room| self.spending.falls_to(room, self.rate.1))
    }

    /// What the store probably has left.
    fn credit(&self, now: Moment) -> u64 {
        let periods = now.since(self.history.answered).div_duration_f64(self.rate.1);
        let freed = (self.limit as f64 * periods.min(1.0)) as u64;
        (self.left + freed).min(self.limit).saturating_sub(self.on_credit.iter().sum())
    }

    pub(crate) fn is_on_its_own(&self, now: Moment) -> bool {
        self.link.is_failing.load(Relaxed)
            || now < self.doubted_until
            || now >= self.gives_up_on_the_store(now)
    }

    fn gives_up_on_the_store(&self, now: Moment) -> Moment {
        self.due.into_iter().chain(self.asked).fold(now, Moment::min).plus(PATIENCE)
    }

    fn replicas(&self) -> u64 {
        match self.link.replicas.load(Relaxed) {
            0 => ASSUMED_REPLICAS,
            replicas => replicas.into(),
        }
    }

    /// What such a call could be given out of the draws that are held, now or later.
    pub(crate) fn held(&self, is_low: bool, now: Moment) -> u64 {
        let held: u64 = self.held.iter().filter(|it| now < it.until).map(|it| it.amount).sum();
        if is_low { held.min(self.for_low) } else { held }
    }

    #[inline]
    pub(crate) fn take(&mut self, cost: u64, is_low: bool, now: Moment) {
        self.spending.add(cost, self.rate.1, now);
        self.total += cost;
        self.taken[usize::from(is_low)] += cost;
        self.cost = cost;
        match self.held.front_mut() {
            Some(draw) if !is_low && cost < draw.amount && now < draw.until && draw.from <= now => {
                draw.amount -= cost;
            }
            _ => self.take_from_any(cost, is_low, now),
        }
        if self.total >= self.draws_again_at {
            self.draws_again_at = u64::MAX;
            self.ask_by(now);
        }
    }

    #[inline(never)]
    fn take_from_any(&mut self, cost: u64, is_low: bool, now: Moment) {
        let mut rest = cost;
        if is_low {
            rest = cost.min(self.for_low);
            self.for_low -= rest;
        }
        let mut on_credit = cost - rest;
        for draw in self.held.iter_mut().filter(|it| it.from <= now && now < it.until) {
            let part = rest.min(draw.amount);
            draw.amount -= part;
            rest -= part;
            self.has_to_tell |= part > 0 && now > draw.recorded;
        }
        self.held.retain(|it| it.amount > 0);
        on_credit += rest;
        if on_credit > 0 && self.is_on_its_own(now) {
            self.left = self.left.saturating_sub(on_credit.saturating_mul(self.replicas()));
            self.ask_by(now.plus(REPORT));
        } else if on_credit > 0 {
            self.on_credit[usize::from(is_low)] += on_credit;
            self.ask_by(now);
        }
    }

    /// Counts calls that began before this share was made. The store is told of them unless it `knows` them.
    pub(super) fn inherit(&mut self, amount: u64, time: Moment, knows: bool) {
        self.spending.add(amount, self.rate.1, time);
        self.total += if knows { 0 } else { amount };
    }

    /// The latest calls have sent nothing, so the store gets their cost back.
    pub(crate) fn give_back(&mut self, cost: u64, now: Moment) {
        self.spending.give_back(cost);
        self.total = self.total.saturating_sub(cost);
        self.ask_by(now);
    }

    pub(crate) fn note_refusal(&mut self, now: Moment) {
        self.refused += 1;
        self.ask_by(now.max(self.history.answered.plus(REPORT)));
    }

    /// The first waiter has to wait for the rate, and not just for the store's answer.
    pub(crate) fn note_hold_up(&mut self, now: Moment) {
        self.held_up = now;
    }

    /// A call that has waited `since` then is admitted.
    pub(crate) fn note_wait(&mut self, since: Moment, now: Moment) {
        if since <= self.held_up {
            self.delayed += 1;
            self.ask_by(now.plus(REPORT));
        }
    }

    /// No waiter is left. One that is slow to come may take its draw later than the store has recorded. Other calls
    /// may not, or a period could hold more than the limit.
    pub(crate) fn note_empty_line(&mut self) {
        self.held.iter_mut().for_each(|it| it.until = it.until.min(it.recorded));
    }

    /// Waiters lack a draw, the latest `since` then, and the store can give them none before `moment`.
    pub(crate) fn ask_for_waiters(&mut self, moment: Moment, since: Moment, now: Moment) {
        // The waiters are looked at again after each answer.
        if self.asked.is_none() {
            let is_repeat = since < self.history.requested;
            let earliest = if is_repeat { self.history.answered.plus(REPEAT) } else { now };
            self.ask_by(moment.max(earliest).clamp(now, now.plus(REPORT)));
        }
    }

    /// Has a request made at `moment` at the latest.
    pub(crate) fn ask_by(&mut self, moment: Moment) {
        self.has_to_tell = true;
        self.look_by(moment);
    }

    /// Has a request made at `moment` if there is anything to tell by then.
    fn look_by(&mut self, moment: Moment) {
        if self.due.is_none_or(|due| moment < due) && self.is_in_a_fleet() {
            self.due = Some(moment);
            self.is_news = true;
        }
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.is_news
    }

    /// When the next request is due, if the fleet's task has yet to hear of that.
    pub(crate) fn take_news(&mut self) -> Option<Moment> {
        std::mem::take(&mut self.is_news).then_some(self.due?)
    }
}
