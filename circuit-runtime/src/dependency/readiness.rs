//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::Breaker;
use crate::base::time::Moment;
use crate::policies::queue::{Needs, Place};

impl Breaker {
    /// Whether the breaker and its limits would admit a call now, after those that are waiting.
    ///
    /// It reserves and counts nothing, so another call may take the room first.
    pub fn is_ready(&self) -> bool {
        let now = Moment::now();
        self.update(now, |it| it.is_ready(self.cost, now))
    }

    /// Waits in line until a call would be admitted, as a consumer does before it takes a message.
    ///
    /// It reserves nothing, so give the call `wait_while_open` too. If the handle's cost is over the
    /// whole rate limit, no wait would help: it returns at once, and the call is refused.
    pub async fn ready(&self) {
        coop::consume_budget().await;
        let mut watcher = Watcher::new(self.clone(), Needs::of_a_watcher(self.cost, true));
        poll_fn(|cx| watcher.poll(cx)).await;
    }
}

/// Waits in the queue like a call, but makes none.
pub(crate) struct Watcher {
    breaker: Breaker,
    needs: Needs,
    place: Option<Place>,
}

impl Watcher {
    pub(crate) fn new(breaker: Breaker, needs: Needs) -> Self {
        Self { breaker, needs, place: None }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(place) = self.place {
                ready!(self.breaker.poll_turn(place, cx.waker(), false));
            }
            let now = Moment::now();
            self.place = self.breaker.update(now, |it| it.watch(self.needs, self.place, now));
            if self.place.is_none() {
                return Poll::Ready(());
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(place) = self.place {
            let now = Moment::now();
            self.breaker.update(now, |it| it.queue.leave(place, now));
        }
    }
}
