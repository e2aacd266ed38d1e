//! What keeps a call from being admitted, and how whatever comes free is offered to the waiters.

use std::time::Duration;

use super::Policies;
use super::breaker::Role;
use super::priority::{ABSENCE, ASK_AGAIN};
use super::queue::{Demand, Needs, Obstacle, WaitsFor};
use crate::base::time::{Moment, Span};

/// A waiting call that has failed as a trial gets another only once that has been due for this long.
const UNCLAIMED: Duration = Duration::from_millis(500);

impl Policies {
    /// The first thing in the way of a call, if it leaves the others what they need `ahead` of it.
    pub(super) fn obstacle(&self, needs: Needs, ahead: Demand, now: Moment) -> Option<Obstacle> {
        self.obstacle_at_the_breaker(needs, ahead, now)
            .or_else(|| self.obstacle_at_the_limits(needs, ahead, now))
    }

    /// What keeps a call from passing the breaker, if anything does. A call that would not wait for the breaker may
    /// take room that has been offered to waiters.
    pub(super) fn obstacle_at_the_breaker(
        &self,
        needs: Needs,
        ahead: Demand,
        now: Moment,
    ) -> Option<Obstacle> {
        let takes_turns = needs.role == Role::First && needs.waits_for != WaitsFor::Limits;
        let would_not_wait = needs.role != Role::Retry && needs.waits_for == WaitsFor::Limits;
        let stands_aside = || {
            let is_recovering =
                self.breaker.holds_calls_back() && !self.breaker.state().refuses_all();
            is_recovering
                && self
                    .priority
                    .as_ref()
                    .is_some_and(|it| it.stands_aside(self.breaker.journal().since(), now))
        };
        if needs.is_low && stands_aside() {
            Some(Obstacle::Priority(Span::new(ASK_AGAIN)))
        } else if would_not_wait && self.breaker.lacks_evidence(now) {
            None
        } else if let Some(refusal) = self.breaker.refusal(needs.role, now) {
            Some(Obstacle::Breaker(refusal))
        } else if needs.has_failed_a_trial
            && needs.waits_for == WaitsFor::Outage
            && let Some(wait) =
                self.breaker.trial_due_at().and_then(|it| now.until(it.plus(UNCLAIMED)))
        {
            Some(Obstacle::Tried(wait))
        } else if takes_turns && self.breaker.room(now) <= ahead.room {
            Some(Obstacle::Offered)
        } else if needs.is_of_backlog && self.queue.room_to_drain() <= ahead.backlog {
            Some(Obstacle::Drain)
        } else {
            None
        }
    }

    pub(super) fn obstacle_at_the_limits(
        &self,
        needs: Needs,
        ahead: Demand,
        now: Moment,
    ) -> Option<Obstacle> {
        let config = self.breaker.config();
        let asked = (needs.is_call && !needs.is_low).then_some(now);
        let lacks_shared = |limit| !self.slots.total.has_one(limit, ahead.slots, asked);
        if let Some(wait) = needs.is_low.then(|| self.gives_way_for(needs, ahead, now)).flatten() {
            return Some(Obstacle::Priority(wait));
        }
        // The store comes last, so that nothing is drawn for a call that lacks a slot.
        let rate = self.rate.as_ref().and_then(|it| it.obstacle(needs, ahead.cost, now));
        if matches!(rate, Some(Obstacle::Rate(_))) || !needs.needs_slot {
            rate
        } else if self.slots.free(config.max_concurrent()) <= ahead.slots {
            Some(Obstacle::Slot)
        } else if config.max_concurrent_total().is_some_and(lacks_shared) {
            Some(Obstacle::SharedSlot)
        } else {
            rate
        }
    }

    /// When a low-priority call should ask again, if it has to give way now.
    #[inline(never)]
    fn gives_way_for(&self, needs: Needs, ahead: Demand, now: Moment) -> Option<Span> {
        let priority = self.priority.as_ref().filter(|_| !self.can_never_afford(needs.cost))?;
        let (config, are_here) = (self.breaker.config(), priority.are_others_here(now));
        let lacks_slot = |limit| {
            are_here
                && self.slots.free(Some(limit)) <= ahead.slots + priority.slots_to_leave(limit, now)
        };
        let lacks_shared = |limit| self.slots.total.is_in_reserve(limit, now.minus(ABSENCE));
        let lacks_any = config.max_concurrent().is_some_and(lacks_slot)
            || config.max_concurrent_total().is_some_and(lacks_shared);
        let rate = self.rate.as_ref().filter(|_| are_here);
        (priority.wait_at_the_limit(ahead.low, now))
            .or(lacks_any.then_some(Span::new(ASK_AGAIN)))
            .or_else(|| priority.wait_at_the_rate(rate?, ahead.cost, needs.cost, now))
    }

    /// Whether the cost is over the whole rate limit, so that no wait would help.
    pub(super) fn can_never_afford(&self, cost: u64) -> bool {
        self.rate.as_ref().is_some_and(|limiter| cost > limiter.rate.0.into())
    }

    /// Follows every change.
    #[inline(never)]
    pub(super) fn hand_over(&mut self, now: Moment) {
        self.make_offers(now);
        self.draw_for_the_line(now);
    }

    /// Makes offers to as many waiters as there is enough for.
    pub(super) fn make_offers(&mut self, now: Moment) {
        if let Some(priority) = &mut self.priority {
            priority.advance(now);
        }
        let is_stalled = self.priority.as_ref().is_some_and(|it| it.is_stalled(now));
        self.queue.advance(self.breaker.is_down() || is_stalled, now);
        let needed = if self.breaker.is_throttled() { WaitsFor::Pause } else { WaitsFor::Outage };
        if self.breaker.state().refuses_all() && !self.breaker.lacks_evidence(now) {
            self.queue.dismiss(needed);
        }
        let total = self.breaker.config().max_concurrent_total();
        let mut is_backlog_held = false;
        let obstacle = loop {
            let next = match is_backlog_held {
                true => self.queue.next_beside_the_backlog(),
                false => self.queue.next(now),
            };
            let Some((place, needs)) = next else {
                break is_backlog_held.then_some(Obstacle::Drain);
            };
            let ahead = self.queue.ahead_of_the_line();
            match self.obstacle(needs, ahead, now) {
                Some(Obstacle::Drain) => is_backlog_held = true,
                // These waiters are going to be refused.
                Some(Obstacle::Rate(None)) => _ = self.queue.wake(place),
                Some(Obstacle::Breaker(_)) if needs.waits_for < needed => {
                    _ = self.queue.wake(place)
                }
                None | Some(Obstacle::SharedSlot) => {
                    let holds = |it| {
                        self.slots.total.hold(
                            it,
                            self.queue.offered_slots(),
                            self.queue.timekeeper(),
                        )
                    };
                    if !total.filter(|_| needs.needs_slot).is_none_or(holds) {
                        break Some(Obstacle::SharedSlot);
                    }
                    self.queue.offer(place, now);
                }
                obstacle => break obstacle,
            }
        };
        let wants_more = matches!(obstacle, Some(Obstacle::SharedSlot));
        let needed = self.queue.offered_slots();
        self.slots.total.settle(total, needed, wants_more, &mut self.queue.to_wake);
        let ends_at = obstacle.map(|it| it.ends_at(now));
        self.queue.rest(obstacle, ends_at.unwrap_or(Moment::NEVER), now);
    }
}
