//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::task::coop;

use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::dependency::Breaker;
use crate::policies::queue::WaiterId;

impl Breaker {
    /// Whether the breaker and its limits would admit a call now, after those that are waiting.
    ///
    /// It reserves and counts nothing, so another call may take the room first.
    pub fn is_ready(&self) -> bool {
        let now = Moment::now();
        self.update(now, |it| it.is_ready(self.cost, now))
    }

    /// Waits until [`Self::is_ready`], as a consumer does before it takes a message.
    ///
    /// Everything that waits here is woken together, even for a single trial. To be admitted in turn,
    /// give the call `wait_while_open` too.
    pub async fn ready(&self) {
        coop::consume_budget().await;
        while let Some((watcher, until)) = self.watch() {
            let mut timer = pin!(Timer::Stopped);
            poll_fn(|cx| match self.poll_turn(watcher.id, cx.waker().clone()) {
                Poll::Pending if until != Moment::NEVER => timer.as_mut().poll_until(until, cx),
                turn => turn,
            })
            .await;
        }
    }

    /// `None` if it is ready, and otherwise with the time at which to look again.
    fn watch(&self) -> Option<(Watcher<'_>, Moment)> {
        let now = Moment::now();
        let (id, until) = self.update(now, |it| {
            let has_room = it.has_room_at(now);
            let until =
                Some(has_room.max(it.has_rate_at(self.cost, now))).filter(|at| now < *at)?;
            if it.breaker.room(now) == 0 {
                it.breaker.note_demand(now);
            }
            Some((it.queue.watch(has_room)?, until))
        })?;
        Some((Watcher { breaker: self, id }, until))
    }
}

struct Watcher<'a> {
    breaker: &'a Breaker,
    id: WaiterId,
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.breaker.update(Moment::now(), |it| it.queue.leave(self.id));
    }
}
