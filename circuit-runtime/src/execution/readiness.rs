//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::task::{self, coop};

use crate::base::state::State;
use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::dependency::{Breaker, Watcher};
use crate::policies::queue::Needs;

/// A task may await `ready()` while its earlier calls sit unpolled in a `FuturesUnordered`. If only those calls
/// can make room, as under a ramp, each would wait for the other. So such a task waits for only this long.
const BEHIND_ITS_OWN_CALLS: Duration = Duration::from_millis(10);

impl Breaker {
    /// Whether the breaker and its limits would admit a call now, after those that are waiting.
    ///
    /// It reserves and counts nothing, so another call may take the room first.
    pub fn is_ready(&self) -> bool {
        let now = Moment::now();
        self.update(now, |it| it.is_ready(self.needs_of_a_call(), now))
    }

    /// Waits in line until a call would be admitted, as a consumer does before it takes a message.
    ///
    /// It reserves nothing, so give the call `wait_while_open` too. If the handle's cost is over the
    /// whole rate limit, no wait would help: it returns at once, and the call is refused. It also returns
    /// early, while the breaker is closed, in a task that has left its own waiting calls unpolled.
    pub async fn ready(&self) {
        coop::consume_budget().await;
        let mut watcher = Watcher::new(self.clone(), self.needs_of_a_call());
        let now = Moment::now();
        let is_behind_its_own = self.circuit().read(|it| {
            it.breaker.state() == State::Closed && it.queue.is_neglected_by(task::try_id(), now)
        });
        let goes_anyway = is_behind_its_own.then(|| now.plus(BEHIND_ITS_OWN_CALLS));
        let mut timer = pin!(Timer::Stopped);
        poll_fn(|cx| match (watcher.poll(cx), goes_anyway) {
            (Poll::Pending, Some(moment)) => timer.as_mut().poll_until(moment, cx),
            (polled, _) => polled,
        })
        .await;
    }

    /// What a call would need if it were made from here.
    pub(super) fn needs_of_a_call(&self) -> Needs {
        Needs { is_low: super::context::inherited().is_low, ..Needs::of_a_watcher(self.cost, true) }
    }
}
