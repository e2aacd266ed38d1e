//! One replica's side of a rate that a whole fleet shares.
//!
//! The store keeps the one record of what was spent. A replica *draws* from it, and admits calls out of what it holds.
//!
//! 1. **A busy replica draws ahead,** about what it uses in a tenth of a second. It gives back what it does not use.
//! 2. **A call that finds nothing drawn waits for the store,** for at most [`PATIENCE`]. A permit cannot wait, so it
//!    is admitted on credit, which the store is told of at once. So is a call that comes too late for its draw.
//! 3. **A call that may wait for the rate gets a place** in the store's one line. The store grants nothing that those
//!    ahead will need, and tells each replica when its first waiter's turn should come. The replica asks again then.
//! 4. **If nothing is left until some moment,** calls are refused until then without asking.
//! 5. **Without the store, a replica keeps to an equal part.**
//!
//! This file decides on calls. `exchange.rs` has what the replica and the store tell each other.

mod exchange;
mod link;
mod spending;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::queue::{Needs, Obstacle};
pub(crate) use exchange::{Answer, Applicant, Request};
pub(crate) use link::Link;
use spending::Spending;

/// The longest that a call waits for the store's answer. A store that takes longer is failing.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// How soon the store is told of something that no call is waiting for, such as refusals.
const REPORT: Duration = Duration::from_secs(2);
/// The least time before the store is told of a change in the line, so that one request tells of many.
const GATHERING: Duration = Duration::from_millis(10);
/// A waiter that lacks an equal part looks again this often, since the store may be back.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// A permit that is beyond its credit is told to try again after this long, when the store should have answered.
const ROUND_TRIP: Duration = Duration::from_millis(10);
/// A call that costs more than the lower rate of another replica has to wait for at least as long as that rate holds.
const DISPUTE: Duration = Duration::from_secs(30);
/// A replica that has never reached the store takes itself for one of this many.
const ASSUMED_REPLICAS: u64 = 10;

/// The part of the rate that this replica holds, and may spend `until` that moment.
#[derive(Clone, Copy, Debug, Default)]
struct Draw {
    amount: u64,
    /// How much of it the store has allowed to low-priority calls.
    for_low: u64,
    until: Moment,
    /// The store has recorded it as spent at this moment, and has to be told if it is spent later.
    recorded: Moment,
    /// What `Share::total` will be once the whole draw is spent. Unlike `amount`, it still shows what was unspent while
    /// the draw is on its way back to the store.
    final_total: u64,
}

/// This replica's part of the store's line.
#[derive(Clone, Copy, Debug, Default)]
struct Places {
    /// The cost of the waiters that have a place, and when the first of them should have its turn.
    cost: u64,
    turn: Moment,
    /// When the store expects to hear from this replica, if it has waiters.
    renewal: Moment,
    /// What the waiters cost when the store was last told of them, less what it granted.
    told: u64,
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
    held: Draw,
    places: Places,
    shortages: [Shortage; 2],
    /// Until when nothing is left even if every waiter leaves.
    spent_until: Moment,
    /// Some replica has calls of normal priority, to which the others give way.
    gives_way: bool,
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

    /// When the next request is due, if one is, and whether one is under way.
    due: Option<Moment>,
    is_asking: bool,
    /// Since when a call has needed an answer that has not come.
    needed: Option<Moment>,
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
        self.places.turn = now;
        self.spent_until = now;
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

    /// Whether what is held covers a call, once a cost of `ahead` has gone first.
    #[inline]
    pub(super) fn covers(&self, needs: Needs, ahead: u64, now: Moment) -> bool {
        ahead.saturating_add(needs.cost) <= self.held(needs.is_low, now)
    }

    /// Until when the store has said that nothing is left for such a call. The other replicas' waiters count only while
    /// the store is there to say when they have gone.
    pub(crate) fn is_short_until(&self, cost: u64, is_low: bool, now: Moment) -> Moment {
        // The store took this replica's draw for spent when it answered, so its answer is wrong for a call that fits in it.
        if (1..=self.lapsed(now)).contains(&cost) {
            return Moment::LONG_AGO;
        }
        let known = self.shortages[..=usize::from(is_low)].iter().filter(|it| cost >= it.cost);
        let known = known.filter(|_| !self.is_on_its_own(now));
        known.map(|it| it.until).fold(self.spent_until, Moment::max)
    }

    /// The store has said that a call which is not covered cannot begin before this moment.
    pub(crate) fn earliest_turn(&self, needs: Needs, has_a_place: bool, now: Moment) -> Moment {
        if needs.cost > self.limit {
            now.plus(DISPUTE)
        } else if has_a_place && !self.is_on_its_own(now) {
            self.places.turn
        } else {
            self.is_short_until(needs.cost, needs.is_low, now)
        }
    }

    /// Whether a low-priority call that is refused has to give way to normal ones.
    pub(crate) fn gives_way(&self, now: Moment) -> bool {
        self.gives_way && !self.is_on_its_own(now)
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
        let has_a_place = ahead.saturating_sub(self.held(false, now)) < self.places.cost;
        let known = wait_until(fits.max(self.earliest_turn(needs, has_a_place, now)));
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
        let left = (self.left + freed).min(self.limit).saturating_sub(self.on_credit.iter().sum());
        left.max(self.lapsed(now))
    }

    /// What is unspent of a draw whose time has run out. Calls may have it on credit until the store's next answer.
    fn lapsed(&self, now: Moment) -> u64 {
        if now < self.held.until { 0 } else { self.held.final_total.saturating_sub(self.total) }
    }

    fn is_on_its_own(&self, now: Moment) -> bool {
        self.link.is_failing.load(Relaxed) || now < self.doubted_until || self.is_overdue(now)
    }

    /// Whether calls have gone on without an answer that they needed.
    pub(crate) fn is_overdue(&self, now: Moment) -> bool {
        now >= self.gives_up_on_the_store(now)
    }

    fn gives_up_on_the_store(&self, now: Moment) -> Moment {
        self.needed.unwrap_or(now).plus(PATIENCE)
    }

    fn replicas(&self) -> u64 {
        match self.link.replicas.load(Relaxed) {
            0 => ASSUMED_REPLICAS,
            replicas => replicas.into(),
        }
    }

    /// What such a call could be given out of the draw.
    #[inline]
    pub(crate) fn held(&self, is_low: bool, now: Moment) -> u64 {
        let most = if is_low { self.held.for_low } else { u64::MAX };
        if now < self.held.until { self.held.amount.min(most) } else { 0 }
    }

    #[inline]
    pub(crate) fn take(&mut self, cost: u64, is_low: bool, now: Moment) {
        self.spending.add(cost, self.rate.1, now);
        self.total += cost;
        self.taken[usize::from(is_low)] += cost;
        self.cost = cost;
        let drawn = cost.min(self.held(is_low, now));
        self.held.amount -= drawn;
        self.held.for_low -= if is_low { drawn } else { 0 };
        self.has_to_tell |= drawn > 0 && now > self.held.recorded;
        if drawn < cost {
            self.take_on_credit(cost - drawn, is_low, now);
        }
        if self.total >= self.draws_again_at {
            self.draws_again_at = u64::MAX;
            self.ask_by(now);
        }
    }

    #[inline(never)]
    fn take_on_credit(&mut self, amount: u64, is_low: bool, now: Moment) {
        if self.is_on_its_own(now) {
            self.left = self.left.saturating_sub(amount.saturating_mul(self.replicas()));
            self.ask_by(now.plus(REPORT));
        } else {
            self.on_credit[usize::from(is_low)] += amount;
            self.needed.get_or_insert(now);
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

    /// A call that has waited `since` then is admitted.
    pub(crate) fn note_wait(&mut self, since: Moment, now: Moment) {
        if since <= self.held_up {
            self.delayed += 1;
            self.ask_by(now.plus(REPORT));
        }
    }

    /// Has the store asked in time, given what holds up the line and the `cost` of its calls.
    pub(crate) fn note_line(&mut self, obstacle: Option<Obstacle>, cost: u64, now: Moment) {
        if matches!(obstacle, Some(Obstacle::Rate(_))) {
            self.held_up = now;
        }
        if self.is_on_its_own(now) {
            return;
        }
        self.needed =
            matches!(obstacle, Some(Obstacle::Store(_))).then(|| self.needed.unwrap_or(now));
        let soon = self.history.answered.plus(GATHERING);
        let due = match obstacle {
            Some(Obstacle::Store(_)) => now,
            Some(Obstacle::Rate(_)) if cost == self.places.told => self.places.renewal,
            Some(Obstacle::Rate(_)) => self.places.renewal.min(soon),
            _ if self.places.cost > 0 => soon,
            _ => return,
        };
        // The line is looked at again after each answer.
        if !self.is_asking {
            self.ask_by(due.max(now));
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
