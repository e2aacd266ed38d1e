//! All that a fleet asks of the policies, and tells them.

use std::task::Waker;
use std::time::Duration;

use super::Policies;
use super::queue::{Needs, Obstacle, WaitsFor};
use super::rate::share::{Answer, Request, Share};
use crate::base::time::Moment;

/// A waiter is booked at most this many periods ahead, which bounds the size of the store's record.
const MOST_PERIODS: u32 = 8;
/// A replica draws for waiters up to four fifths of the rate, or for this many if that is more. So one hungry replica
/// cannot book every turn that the others' calls could wait for.
const MOST_CALLS: u64 = 32;
/// Low-priority waiters have a limit of their own, which may admit only a few of them.
const MOST_LOW_CALLS: u64 = 8;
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

    /// A call is refused at this obstacle.
    pub(super) fn note_refusal(&mut self, obstacle: Obstacle, now: Moment) {
        if obstacle.is_the_rate() {
            self.with_share(|share| share.note_refusal(now));
        }
    }

    /// Follows a hand-over. Has the store asked if the waiters lack a draw.
    pub(super) fn draw_for_the_line(&mut self, now: Moment) {
        if self.queue.calls() == 0 {
            self.with_share(Share::note_empty_line);
        }
        let Some((first, most)) = self.line_at_a_shared_rate(now) else { return };
        let waiting = self.queue.waiting_cost().clamp(first.cost, most);
        let needed = self.queue.ahead_of_the_line().cost.saturating_add(waiting);
        let Some((newest, since)) = self.queue.newest_of_the_first_tier() else { return };
        let patience = self.patience(now)(newest, since);
        let is_held_up = matches!(self.queue.obstacle(), Some(Obstacle::Rate(_)));
        self.with_share(|share| {
            if is_held_up {
                share.note_hold_up(now);
            }
            if needed > share.held(first.is_low, now) && !share.is_on_its_own(now) {
                let short_until = share.is_short_until(first.cost, first.is_low);
                let lacking_since = if is_held_up { since } else { now };
                share.ask_for_waiters(short_until.minus(patience), lacking_since, now);
            }
        });
    }

    /// If a shared rate holds up the line: the first waiter, and the greatest cost of waiters that is worth drawing.
    fn line_at_a_shared_rate(&self, now: Moment) -> Option<(Needs, u64)> {
        let rate = self.rate.as_ref().filter(|it| it.is_shared())?;
        self.queue.obstacle().filter(|it| it.is_the_rate())?;
        let (_, first) = self.queue.next(now)?;
        let cost_of = |calls: u64| first.cost.max(1).saturating_mul(calls);
        let most = match first.is_low {
            true => cost_of(MOST_LOW_CALLS),
            false => cost_of(MOST_CALLS).max(u64::from(rate.rate.0) * 4 / 5),
        };
        let slots = self.slots.free(self.breaker.config().max_concurrent());
        Some((first, most.min(cost_of(slots.max(1).into()))))
    }

    /// How far ahead a waiter may be booked, given since when it has waited. A low-priority one may not be, since later
    /// calls go before it.
    fn patience(&self, now: Moment) -> impl Fn(Needs, Moment) -> Duration + use<> {
        let max_wait = self.breaker.config().max_wait().unwrap_or_default();
        let period = self.rate.as_ref().map_or(Duration::ZERO, |it| it.rate.1);
        let longest = period.saturating_mul(MOST_PERIODS);
        move |needs, since| match needs.waits_for {
            _ if needs.is_low || !needs.is_call => Duration::ZERO,
            WaitsFor::Outage => longest,
            _ => since.plus(max_wait).since(now).min(longest),
        }
    }

    /// The request to the store, if one is due.
    pub(crate) fn request_a_draw(&mut self, now: Moment) -> Option<Request> {
        let mut room = self.line_at_a_shared_rate(now).map_or(0, |it| it.1);
        let (patience, config) = (self.patience(now), self.breaker.config());
        let in_line = self.queue.waiters().take_while(|(_, needs, _)| {
            let has_room = room > 0;
            room = room.saturating_sub(needs.cost);
            has_room
        });
        let in_line = in_line.map(|(_, needs, since)| (needs, patience(needs, since)));
        let waiters = self.queue.woken().map(|it| (*it, Duration::ZERO)).chain(in_line);
        self.rate.as_mut()?.share.as_mut()?.request(waiters, config.max_wait().is_some(), now)
    }

    /// Takes the store's answer, or `None` if there is none. Waiters that now have no chance are woken to be refused.
    pub(crate) fn take_answer(&mut self, answer: Option<&Answer>, now: Moment) {
        self.with_share(|share| match answer {
            Some(answer) => share.take_answer(answer, now),
            None => share.take_failure(now),
        });
        self.hand_over(now);
        let Some(rate) = &self.rate else { return };
        let max_wait = self.breaker.config().max_wait().unwrap_or_default();
        let (mut ahead, mut hopeless) = (self.queue.ahead_of_the_line().cost, Vec::new());
        for (place, needs, since) in self.queue.waiters().take(MOST_CHECKED) {
            let is_in_time = |ahead| match rate.obstacle(needs, ahead, now) {
                Some(Obstacle::Rate(Some(wait))) => Some(now.after(wait) <= since.plus(max_wait)),
                _ => None,
            };
            // A waiter that asks again leaves nothing for those ahead, and must not just join the line again.
            if needs.waits_for == WaitsFor::Limits
                && is_in_time(ahead) == Some(false)
                && is_in_time(0) != Some(true)
            {
                hopeless.push(place);
            } else {
                ahead = ahead.saturating_add(needs.cost);
            }
        }
        for place in hopeless {
            self.queue.wake(place);
        }
    }
}
