//! Waits until a breaker would admit a call, for `ready()` and for tower's readiness.

use std::task::{Context, Poll, ready};

use super::Breaker;
use crate::base::time::Moment;
use crate::policies::queue::{Needs, Place};

/// Waits in the queue like a call, but makes none.
pub(crate) struct Watcher {
    breaker: Breaker,
    needs: Needs,
    place: Option<Place>,
    /// When it began to wait.
    since: Moment,
}

impl Watcher {
    pub(crate) fn new(breaker: Breaker, needs: Needs) -> Self {
        Self { breaker, needs, place: None, since: Moment::LONG_AGO }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(place) = self.place {
                ready!(self.breaker.poll_turn(place, cx.waker(), false));
            }
            let now = Moment::now();
            if self.place.is_none() {
                self.since = now;
            }
            self.place =
                self.breaker.update(now, |it| it.watch(self.needs, self.place, self.since, now));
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
            self.breaker.update(now, |it| it.leave(place, self.since, now));
        }
    }
}
