//! The one line in which calls wait for a breaker or its limits.
//!
//! 1. A call that may wait joins the line, and sleeps. So does a *watcher*, which is `ready()` or a
//!    tower service that asks whether it is ready.
//! 2. After every change, [`Policies::hand_over`](super::Policies) takes waiters from the front for
//!    as long as there is enough for them. It wakes each with an *offer*, which keeps newcomers from
//!    taking what the waiter needs.
//! 3. The waiter comes and asks for admission again. If it fails, it goes back to its old place.
//! 4. A waiter may not come, because nothing is polling its future. After [`GRACE`] its offer lapses,
//!    and it is out of the line until it is polled. Each lapse in a row wakes twice as many waiters,
//!    so a hundred that nobody polls cost the next one a third of a second. Keys that wait for
//!    `max_concurrent_total` each take their own 50 ms.
//! 5. Where time alone will make room, the *timekeeper* is told when. That is one timer for the whole
//!    line, which works whether or not any waiter is being polled.
//!
//! The line is fair because it is in order of arrival, and because whatever comes free is offered
//! before any newcomer can ask for it. Nested calls and paused retries have an earlier [`Tier`], since
//! their work began earlier, and low-priority calls have the last. The one other exception is that [`Order`] serves the newest when the oldest keep leaving.

mod drain;
mod order;
#[cfg(test)]
mod tests;
mod waiter;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::runtime;

use super::concurrency::Loan;
use super::grade::Grade;
use crate::base::time::{Moment, Span};
use drain::Drain;
use order::Order;
pub(crate) use waiter::{Demand, Needs, Obstacle, Place, Tier, Turn, WaitsFor};

/// How long an offer is kept for a waiter that does not come for it.
const GRACE: Duration = Duration::from_millis(50);
/// `MOST_CALLS` is the most calls that may wait for one breaker or key. At most `MOST_FOR_LIMITS` of them may be
/// calls that wait only under `max_wait`.
const MOST_CALLS: u32 = 100_000;
const MOST_FOR_LIMITS: u32 = 4_096;
/// Up to this many waiters are no rush for a dependency that has just come back.
const SMALL_BACKLOG: usize = 10;

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) needs: Needs,
    pub(super) since: Moment,
    /// When its time runs out. A watcher's never does.
    pub(super) gives_up: Moment,
    /// Its number in the line for a shared rate, which the store keeps. Zero if it has none.
    pub(super) number_at_the_store: u64,
    waker: Option<Waker>,
}

/// Everything that exists only while somebody waits.
#[derive(Debug, Default)]
struct Line {
    waiters: BTreeMap<Place, Waiter>,
    /// The waiters that do not sit out every outage, so that an opening finds them without a search.
    impatient: BTreeSet<(WaitsFor, Place)>,
    /// The calls among `waiters`, by what they wait for, and how many of them are of low priority.
    calls: [u32; 3],
    low_calls: u32,
    /// The total cost of the waiting calls that are not of low priority.
    cost: u64,
    /// What kept the next waiter from an offer at the last hand-over.
    obstacle: Option<Obstacle>,

    /// Waiters that have been woken because their turn would come too late, and have yet to ask again.
    hopeless: BTreeSet<Place>,

    offers: BTreeMap<Place, Needs>,
    offered: Demand,
    /// Watchers that have been told to go ahead. Each is expected to make a call, which will come as a newcomer. So
    /// what those calls will need (`expected`) is not offered to other waiters, but any newcomer may take it.
    /// Each is kept with the moment that it began to wait.
    released: VecDeque<(Needs, Moment)>,
    expected: Demand,
    /// When the offers lapse, and how many waiters have been woken in vain since one last came.
    lapses: Moment,
    missed: u32,

    order: Order,
    /// The breaker was down at the last hand-over.
    was_down: bool,
    drain: Option<Drain>,
    /// The timekeeper, with the runtime whose timer it uses.
    timekeeper: Option<(Waker, Option<runtime::Id>)>,
    rings_at: Option<Moment>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    line: Option<Box<Line>>,
    /// To be woken once the lock is released. No waker is dropped under the lock either.
    pub(crate) to_wake: VecDeque<Waker>,
    joined: u64,
}

impl Queue {
    /// Whether nobody waits, and no backlog is draining.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.line.is_none()
    }

    /// The calls that wait.
    pub(crate) fn calls(&self) -> u32 {
        self.line.as_ref().map_or(0, |it| it.calls.iter().sum::<u32>() + it.offered.calls)
    }

    /// Whether a call that waits only for limits could join the line, whatever its priority.
    pub(crate) fn has_room(&self) -> bool {
        let most = MOST_FOR_LIMITS - MOST_FOR_LIMITS / 4;
        self.line.as_ref().is_none_or(|it| it.calls[WaitsFor::Limits as usize] < most)
    }

    /// Whether a call that would go before a newcomer with these needs is in the line without an offer.
    pub(crate) fn holds_a_call_before(&self, needs: Needs) -> bool {
        self.line.as_ref().is_some_and(|it| {
            it.calls.iter().sum::<u32>() > if needs.is_low { 0 } else { it.low_calls }
        })
    }

    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        self.line.as_ref()?.obstacle
    }

    /// What a newcomer has to leave for the waiters: whatever has been offered to them. While a limit holds up the
    /// line, the newcomer also leaves the cost of the waiting calls of normal priority, so that cheap calls cannot
    /// starve a costly one.
    pub(crate) fn ahead_of_a_newcomer(&self) -> Demand {
        let Some(line) = &self.line else { return Demand::default() };
        let is_at_limits = line.obstacle.is_some_and(Obstacle::is_a_limit);
        let cost = line.offered.cost.saturating_add(if is_at_limits { line.cost } else { 0 });
        Demand { cost, ..line.offered }
    }

    /// What the next waiter has to leave for those that were woken before it.
    pub(crate) fn ahead_of_the_line(&self) -> Demand {
        self.line.as_ref().map_or(Demand::default(), |it| it.offered + it.expected)
    }

    /// Adds a waiter that has waited `since` then, at its `old` place if it has had one. `None` if
    /// the line is full.
    pub(crate) fn join(
        &mut self,
        tier: Tier,
        old: Option<Place>,
        needs: Needs,
        since: Moment,
    ) -> Option<Place> {
        let line = self.line.get_or_insert_default();
        // Low-priority calls leave a quarter of the line to the others.
        let most = |calls: u32| if needs.is_low { calls - calls / 4 } else { calls };
        let is_full = line.calls.iter().sum::<u32>() >= most(MOST_CALLS)
            || needs.waits_for == WaitsFor::Limits
                && line.calls[WaitsFor::Limits as usize] >= most(MOST_FOR_LIMITS);
        if is_full && needs.is_call && old.is_none() {
            return None;
        }
        self.joined += 1;
        let place = Place { tier, number: old.map_or(self.joined, |it| it.number) };
        if needs.waits_for != WaitsFor::Outage {
            line.impatient.insert((needs.waits_for, place));
        }
        line.calls[needs.waits_for as usize] += u32::from(needs.is_call);
        line.low_calls += u32::from(needs.is_call && needs.is_low);
        line.cost =
            line.cost.wrapping_add(if needs.is_call && !needs.is_low { needs.cost } else { 0 });
        line.waiters.insert(
            place,
            Waiter { needs, since, gives_up: Moment::NEVER, number_at_the_store: 0, waker: None },
        );
        Some(place)
    }

    /// Ready once the waiter has a reason to ask again. It swaps `waker` for the one from before,
    /// which the caller drops outside the lock.
    pub(crate) fn poll(&mut self, place: Place, waker: &mut Option<Waker>) -> Poll<()> {
        let Some(waiter) = self.line.as_mut().and_then(|it| it.waiters.get_mut(&place)) else {
            return Poll::Ready(());
        };
        std::mem::swap(&mut waiter.waker, waker);
        Poll::Pending
    }

    /// Takes out a waiter that asks again or gives up, along with any offer that it has.
    pub(crate) fn leave(&mut self, place: Place, now: Moment) {
        self.wake(place);
        let Some(line) = &mut self.line else { return };
        line.hopeless.remove(&place);
        // Tasks run in about the order in which they were woken. So when the first waiter with an offer comes, the
        // others get a fresh `GRACE`, and a runtime that is merely busy lets no offer lapse.
        if line.offers.first_key_value().is_some_and(|(first, _)| *first == place) {
            line.lapses = now.plus(GRACE);
        }
        if let Some(needs) = line.offers.remove(&place) {
            line.offered = line.offered - needs.demand();
        }
    }

    /// The waiter at `place` is about to leave unanswered after this long.
    pub(crate) fn note_departure(&mut self, place: Place, after: Span, now: Moment) {
        if let Some(line) = &mut self.line
            && line.oldest().is_none_or(|oldest| place <= oldest)
        {
            line.order.note_departure(after, now);
        }
    }

    /// The waiter that was at `place` has left for good. If it was woken to borrow a slot, the next
    /// call in the same attempt can have that.
    pub(crate) fn pass_on(&mut self, place: Place) {
        if let Tier::Nested(loan) = place.tier {
            self.wake_borrower(loan);
        }
    }

    /// A watcher that has waited `since` then has been told to go ahead.
    pub(crate) fn release(&mut self, needs: Needs, since: Moment, now: Moment) {
        if let Some(line) = &mut self.line {
            line.start_grace(now);
            line.released.push_back((needs, since));
            line.expected = line.expected + needs.demand();
        }
    }

    /// Follows any admission, of a call that has `waited` since then or has not. A newcomer is taken for the call of
    /// a watcher that has been let go, and so as having waited with it. Returns the attempt's turn, if the queue has
    /// to hear of its end.
    pub(crate) fn note_admission(
        &mut self,
        needs: Needs,
        mut waited: Option<Moment>,
        now: Moment,
    ) -> Option<Turn> {
        let mut drains_since = None;
        if let Some(line) = &mut self.line {
            if waited.is_none()
                && let Some((needs, since)) = line.released.pop_front()
            {
                line.expected = line.expected - needs.demand();
                waited = Some(since);
            }
            if waited.is_some() {
                line.missed = 0;
            }
            if let Some(drain) = line.drain.as_mut().filter(|_| needs.is_of_backlog) {
                drain.admit();
                drains_since = Some(now);
            }
        }
        waited.or(drains_since).map(|since| Turn { since, drains_since })
    }

    /// Follows the end of an attempt that has waited, or that counts towards a draining backlog.
    pub(crate) fn note_end(&mut self, turn: Turn, grade: Grade, now: Moment) {
        let Some(line) = &mut self.line else { return };
        if grade.is_an_answer() {
            line.order.note_answer();
        } else if matches!(grade, Grade::GaveUp | Grade::Left) {
            line.order.note_departure(now.span_since(turn.since), now);
        }
        if let Some((drain, admitted)) = line.drain.as_mut().zip(turn.drains_since) {
            drain.record(grade, admitted, now);
        }
    }

    /// How many more of a backlog may be let in now.
    pub(crate) fn room_to_drain(&self) -> u32 {
        self.line.as_ref().and_then(|it| it.drain.as_ref()).map_or(u32::MAX, Drain::room)
    }

    /// Wakes the first call that waits in the attempt whose loan has come back.
    pub(crate) fn wake_borrower(&mut self, loan: Loan) {
        let tier = Tier::Nested(loan);
        let nested = Place { tier, number: 0 }..Place { tier, number: u64::MAX };
        let first = self.line.as_ref().and_then(|it| Some(*it.waiters.range(nested).next()?.0));
        if let Some(place) = first {
            _ = self.wake(place);
        }
    }

    /// Takes a waiter out of the line with no offer, and has it ask again.
    pub(crate) fn wake(&mut self, place: Place) -> Option<Needs> {
        let line = self.line.as_mut()?;
        let Waiter { needs, waker, .. } = line.waiters.remove(&place)?;
        line.impatient.remove(&(needs.waits_for, place));
        line.calls[needs.waits_for as usize] -= u32::from(needs.is_call);
        line.low_calls -= u32::from(needs.is_call && needs.is_low);
        line.cost =
            line.cost.wrapping_sub(if needs.is_call && !needs.is_low { needs.cost } else { 0 });
        self.to_wake.extend(waker);
        Some(needs)
    }
}

/// The steps of a hand-over, in their order.
impl Queue {
    /// Applies the passing of time. `is_down` says that the breaker admits no more than trials.
    pub(super) fn advance(&mut self, is_down: bool, now: Moment) {
        let Some(line) = &mut self.line else { return };
        if std::mem::replace(&mut line.was_down, is_down) || is_down {
            let is_a_rush = !is_down && line.waiters.len() > SMALL_BACKLOG;
            line.drain = is_a_rush.then(|| Drain::new(now));
        }
        line.order.advance(now);
        let is_holding = line.calls[WaitsFor::Outage as usize] > 0;
        line.drain.take_if(|drain| !drain.advance(is_holding, now));
        let outstanding = line.offers.len() + line.released.len();
        if outstanding > 0 && now >= line.lapses {
            line.offers = Default::default();
            line.offered = Default::default();
            line.released = Default::default();
            line.expected = Default::default();
            let more = line.missed;
            line.missed = more.saturating_mul(2).saturating_add(outstanding as u32);
            for _ in 0..more {
                let Some((place, _)) = self.next(now) else { break };
                self.wake(place);
            }
        }
    }

    /// Wakes every waiter that would not wait for `needed`, such as a call with only `max_wait` when the breaker
    /// has opened. Each then asks again, and is refused.
    pub(super) fn dismiss(&mut self, needed: WaitsFor) {
        while let Some(&(waits_for, place)) = self.line.as_ref().and_then(|it| it.impatient.first())
            && waits_for < needed
        {
            self.wake(place);
        }
    }

    /// The waiter whose turn it is.
    pub(super) fn next(&self, now: Moment) -> Option<(Place, Needs)> {
        let line = self.line.as_ref()?;
        let (first, oldest) = line.waiters.first_key_value()?;
        let newest_first =
            first.tier >= Tier::Retry && line.order.serves_the_newest(now.span_since(oldest.since));
        let (place, waiter) = match newest_first {
            true => line.waiters.range(..=Place { number: u64::MAX, ..*first }).next_back()?,
            false => (first, oldest),
        };
        Some((*place, waiter.needs))
    }

    /// The first waiter that would not sit out an outage, and so is not held back with its backlog.
    pub(super) fn next_beside_the_backlog(&self) -> Option<(Place, Needs)> {
        let line = self.line.as_ref()?;
        let (_, place) = line.impatient.first()?;
        Some((*place, line.waiters.get(place)?.needs))
    }

    /// The waiters without an offer, in their order.
    pub(super) fn waiters(&self) -> impl Iterator<Item = (Place, &Waiter)> {
        self.line.iter().flat_map(|it| &it.waiters).map(|(place, it)| (*place, it))
    }

    pub(super) fn waiter_mut(&mut self, place: Place) -> Option<&mut Waiter> {
        self.line.as_mut()?.waiters.get_mut(&place)
    }

    /// Has a waiter ask again as a newcomer, which may take nothing that the others wait for.
    pub(super) fn wake_as_hopeless(&mut self, place: Place) {
        if let Some((_, line)) = self.wake(place).zip(self.line.as_mut()) {
            line.hopeless.insert(place);
        }
    }

    pub(super) fn is_hopeless(&self, place: Place) -> bool {
        self.line.as_ref().is_some_and(|it| it.hopeless.contains(&place))
    }

    /// The total cost of the calls of normal priority that have no offer.
    pub(super) fn waiting_cost(&self) -> u64 {
        self.line.as_ref().map_or(0, |it| it.cost)
    }

    /// The needs of the waiters that have been told to go ahead, and have yet to come.
    pub(super) fn woken(&self) -> impl Iterator<Item = &Needs> {
        self.line.iter().flat_map(|it| it.offers.values().chain(it.released.iter().map(|it| &it.0)))
    }

    /// How many slots have been offered to waiters that have yet to come.
    pub(super) fn offered_slots(&self) -> u32 {
        self.line.as_ref().map_or(0, |it| it.offered.slots)
    }

    pub(super) fn offer(&mut self, place: Place, now: Moment) {
        if let Some((needs, line)) = self.wake(place).zip(self.line.as_mut()) {
            line.start_grace(now);
            line.offers.insert(place, needs);
            line.offered = line.offered + needs.demand();
        }
    }

    /// Ends a hand-over that stopped at `obstacle`, which time alone may remove `at` that moment.
    pub(super) fn rest(&mut self, obstacle: Option<Obstacle>, at: Moment, now: Moment) {
        let Some(line) = &mut self.line else { return };
        line.obstacle = obstacle;
        let has_offers = !line.offers.is_empty() || !line.released.is_empty();
        if line.waiters.is_empty() && line.offers.is_empty() {
            self.to_wake.extend(line.timekeeper.take().map(|it| it.0));
            line.rings_at = None;
            self.line.take_if(|it| !has_offers && it.drain.is_none());
            return;
        }
        let grows = line.drain.as_ref().filter(|_| !line.waiters.is_empty());
        let times = [has_offers.then_some(line.lapses), grows.map(Drain::grows_at), Some(at)];
        let next = times.into_iter().flatten().filter(|&it| now < it && it != Moment::NEVER).min();
        // A timer that rings too early does no harm, so it is set anew only when it has to be.
        let set = line.rings_at.filter(|&it| now < it);
        let rings_at = set.into_iter().chain(next).min();
        if std::mem::replace(&mut line.rings_at, rings_at) != rings_at {
            self.to_wake.extend(line.timekeeper.as_ref().map(|it| it.0.clone()));
        }
    }
}

/// The timekeeper is a waker. When it is woken, it runs a hand-over and sets its timer for [`Self::rings_at`].
impl Queue {
    pub(crate) fn rings_at(&self) -> Option<Moment> {
        self.line.as_ref()?.rings_at
    }

    pub(crate) fn timekeeper(&self) -> Option<&Waker> {
        Some(&self.line.as_ref()?.timekeeper.as_ref()?.0)
    }

    /// Makes sure that the line has a timekeeper that works for a waiter on `runtime`. One runtime may stand still
    /// while another's tasks wait, so waiters on different runtimes get a timekeeper that needs no runtime. `make`
    /// builds a timekeeper, and is told whether to use the waiter's runtime.
    pub(crate) fn keep_time(
        &mut self,
        runtime: Option<runtime::Id>,
        make: impl FnOnce(bool) -> Waker,
    ) {
        let Some(line) = &mut self.line else { return };
        let runtime = match &line.timekeeper {
            Some((_, own)) if own.is_none() || *own == runtime => return,
            Some(_) => None,
            None => runtime,
        };
        let new = make(runtime.is_some());
        self.to_wake.push_back(new.clone());
        self.to_wake.extend(line.timekeeper.replace((new, runtime)).map(|it| it.0));
    }
}

impl Line {
    /// The longest waiter among those that are not nested.
    fn oldest(&self) -> Option<Place> {
        self.waiters.range(Place { tier: Tier::Retry, number: 0 }..).next().map(|it| *it.0)
    }

    fn start_grace(&mut self, now: Moment) {
        if self.offers.is_empty() && self.released.is_empty() {
            self.lapses = now.plus(GRACE);
        }
    }
}
