//! What a call or a watcher does while it stands in the queue.

use std::task::{Poll, Waker};

use tokio::runtime;

use super::queue::{Demand, Needs, Place, Tier, Turn};
use super::{Grade, Policies};
use crate::base::time::Moment;

impl Policies {
    /// Whether a call would be admitted now, after all that wait.
    pub(crate) fn is_ready(&mut self, needs: Needs, now: Moment) -> bool {
        if needs.is_low {
            self.note_low_priority(None, now);
        }
        let ahead = self.queue.ahead_of_a_newcomer();
        let obstacle = match self.breaker.lacks_evidence(now) {
            true => self.obstacle_at_the_limits(needs, ahead, now),
            false => self.obstacle(needs, ahead, now),
        };
        !self.queue.holds_a_call_before(needs) && obstacle.is_none()
    }

    /// A watcher that came at `since` asks, perhaps again from its `old` place. Returns its place if it has to wait.
    pub(crate) fn watch(
        &mut self,
        needs: Needs,
        old: Option<Place>,
        since: Moment,
        now: Moment,
    ) -> Option<Place> {
        if let Some(place) = old {
            self.queue.leave(place, now);
        }
        let may_go = match old {
            _ if self.can_never_afford(needs.cost) => return None,
            Some(_) => self.obstacle(needs, Demand::default(), now).is_none(),
            None if needs.needs_slot => self.is_ready(needs, now),
            None => self.breaker.refusal(needs.role, now).is_none(),
        };
        if !may_go {
            return self.queue.join(
                if needs.is_low { Tier::Low } else { Tier::Normal },
                old,
                needs,
                since,
            );
        }
        if old.is_some() {
            self.queue.release(needs, since, now);
        }
        None
    }

    /// Ready once the waiter at `place` should ask again. It swaps `waker` for the one from before, which the caller
    /// drops outside the lock. `runtime` and `make_timekeeper` are for [`Queue::keep_time`](super::queue::Queue::keep_time).
    pub(crate) fn poll_turn(
        &mut self,
        place: Place,
        waker: &mut Option<Waker>,
        runtime: Option<runtime::Id>,
        make_timekeeper: impl FnOnce(bool) -> Waker,
    ) -> Poll<()> {
        let turn = self.queue.poll(place, waker);
        if turn.is_pending() {
            self.queue.keep_time(runtime, make_timekeeper);
        }
        turn
    }

    /// The queue's timekeeper, and when its timer should ring.
    pub(crate) fn alarm(&self) -> Option<(&Waker, Moment)> {
        self.queue.timekeeper().zip(self.queue.rings_at())
    }

    /// The waiter at `place`, which came at `since`, is dropped.
    pub(crate) fn leave(&mut self, place: Place, since: Moment, now: Moment) {
        self.queue.note_departure(place, now.span_since(since), now);
        self.queue.leave(place, now);
        self.queue.pass_on(place);
    }

    /// The attempt that had this `turn` has ended, or has answered with a stream.
    pub(crate) fn end_turn(&mut self, turn: Turn, grade: Grade, now: Moment) {
        self.queue.note_end(turn, grade, now);
    }
}
