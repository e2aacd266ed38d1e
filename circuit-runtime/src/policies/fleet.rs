//! All that a fleet asks of the policies, and tells them.

use std::task::Waker;
use std::time::Duration;

use super::Policies;
use super::queue::{Needs, Obstacle, Place, Waiter, WaitsFor};
use super::rate::share::{Answer, Applicant, Request, Share};
use crate::base::time::Moment;
use crate::options::Config;

/// A replica has places for waiters up to four fifths of the rate, or for this many if that is more. So one hungry
/// replica cannot take every turn that the others' calls could wait for.
const MOST_CALLS: u32 = 32;
/// Low-priority waiters have a limit of their own, which may admit only a few of them.
const MOST_LOW_CALLS: u32 = 8;
/// After an answer, this many waiters are checked for whether they still have a chance.
const MOST_CHECKED: usize = 8_192;

impl Policies {
    /// Opens, or stays open, because `failing` of `voters` replicas have been open since `began`.
    pub(crate) fn borrow_opening(&mut self, failing: u32, voters: u32, began: Moment, now: Moment) {
        self.breaker.borrow_opening(failing, voters, began, now);
    }

    /// Shortens the wait, because another replica has recovered.
    pub(crate) fn try_soon(&mut self, now: Moment) {
        self.breaker.try_soon(now);
    }

    /// Runs `action` if the rate is stated for a fleet. Every change to a share goes through here, so that the fleet's
    /// task hears when a request is due.
    #[inline]
    pub(crate) fn with_share<R>(&mut self, action: impl FnOnce(&mut Share) -> R) -> Option<R> {
        let share = self.rate.as_mut()?.share.as_deref_mut()?;
        let result = action(share);
        // The circuit looks for news only if there is somebody to wake.
        if share.has_news() && self.queue.to_wake.is_empty() {
            self.queue.to_wake.push_back(Waker::noop().clone());
        }
        Some(result)
    }

    /// When a request to the store is due, if the fleet's task has yet to hear of that.
    pub(crate) fn take_request_time(&mut self) -> Option<Moment> {
        self.rate.as_mut()?.share.as_mut()?.take_news()
    }

    /// Takes the cost of a call that is admitted. It has `waited` since then, if it has.
    #[inline]
    pub(super) fn spend(&mut self, needs: Needs, waited: Option<Moment>, now: Moment) {
        let Some(rate) = &mut self.rate else { return };
        rate.take(needs.cost, now);
        self.with_share(|share| {
            share.take(needs.cost, needs.is_low, now);
            if let Some(since) = waited {
                share.note_wait(since, now);
            }
        });
    }

    /// Takes back the cost of an attempt that has only just begun, and has sent nothing.
    pub(super) fn refund(&mut self, cost: u64, now: Moment) {
        let Some(rate) = &mut self.rate else { return };
        rate.give_back(cost);
        self.with_share(|share| share.give_back(cost, now));
    }

    /// A call is refused at this obstacle. Returns the one that it is told of.
    pub(super) fn note_refusal(
        &mut self,
        needs: Needs,
        obstacle: Obstacle,
        now: Moment,
    ) -> Obstacle {
        let (Obstacle::Rate(Some(wait)) | Obstacle::Store(wait)) = obstacle else {
            return obstacle;
        };
        let gives_way = self.with_share(|share| {
            share.note_refusal(now);
            needs.is_low && share.gives_way(now)
        });
        if gives_way == Some(true) { Obstacle::Priority(wait) } else { obstacle }
    }

    /// Follows a hand-over. Has the store asked if the waiters need that.
    pub(super) fn draw_for_the_line(&mut self, now: Moment) {
        let (obstacle, cost) = (self.queue.obstacle(), self.queue.waiting_cost());
        self.with_share(|share| share.note_line(obstacle, cost, now));
    }

    /// The request to the store, if one is due.
    pub(crate) fn request_a_draw(&mut self, now: Moment) -> Option<Request> {
        let (rate, config) = (self.rate.as_mut()?, self.breaker.config());
        let is_at_the_rate = self.queue.obstacle().is_some_and(Obstacle::is_the_rate);
        let slots =
            if is_at_the_rate { self.slots.free(config.max_concurrent()).max(1) } else { 0 };
        let mut room = u64::from(rate.rate.0) * 4 / 5;
        let in_line = self.queue.waiters().zip(0..slots).map_while(|((place, waiter), nth)| {
            let Waiter { needs, number_at_the_store: number, .. } = *waiter;
            let most = if needs.is_low { MOST_LOW_CALLS } else { MOST_CALLS };
            let has_room = nth < most || room > 0 && !needs.is_low;
            room = room.saturating_sub(needs.cost);
            let patience = last_turn(waiter, config).since(now);
            has_room.then_some(Applicant { place: Some(place), needs, number, patience })
        });
        let woken = |&needs| Applicant { place: None, needs, number: 0, patience: Duration::MAX };
        let waiters = self.queue.woken().map(woken).chain(in_line);
        let has_max_wait = config.max_wait().is_some();
        rate.share.as_mut()?.request(waiters, self.queue.waiting_cost(), has_max_wait, now)
    }

    /// Takes the store's answer, or `None` if there is none.
    pub(crate) fn take_answer(&mut self, answer: Option<&Answer>, now: Moment) {
        let placed = self.with_share(|share| share.take_answer(answer, now)).unwrap_or_default();
        for (place, number) in placed {
            if let Some(waiter) = self.queue.waiter_mut(place) {
                waiter.number_at_the_store = number;
            }
        }
        // The offers come first, so that no waiter is turned away whose cost has just been granted.
        self.make_offers(now);
        self.wake_the_hopeless(now);
        self.hand_over(now);
    }

    /// Wakes the waiters that have no place at the store and whose turn would come too late, so that they are refused.
    fn wake_the_hopeless(&mut self, now: Moment) {
        let share = self.rate.as_ref().and_then(|it| it.share.as_deref());
        let is_at_the_rate = self.queue.obstacle().is_some_and(Obstacle::is_the_rate);
        let Some(share) = share.filter(|_| is_at_the_rate) else { return };
        let is_hopeless = |(_, waiter): &(Place, &Waiter)| {
            let last_turn = last_turn(waiter, self.breaker.config()).max(now);
            waiter.number_at_the_store == 0
                && share.earliest_turn(waiter.needs, false, now) > last_turn
        };
        let hopeless = self.queue.waiters().take(MOST_CHECKED).filter(is_hopeless);
        for place in Vec::from_iter(hopeless.map(|it| it.0)) {
            self.queue.wake_as_hopeless(place);
        }
    }
}

/// The latest turn that a waiter would accept. A call that may wait for nothing else still waits for the store's answer.
fn last_turn(waiter: &Waiter, config: &Config) -> Moment {
    match waiter.needs.waits_for {
        WaitsFor::Limits => {
            waiter.gives_up.min(waiter.since.plus(config.max_wait().unwrap_or_default()))
        }
        _ => waiter.gives_up,
    }
}
