//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::task::{self, coop};

use crate::base::state::State;
use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::dependency::{Breaker, Watcher};
use crate::policies::Policies;
use crate::policies::queue::Needs;

/// The longest wait of a task that has been seen to leave its own waiting calls unpolled.
const BEHIND_ITS_OWN_CALLS: Duration = Duration::from_millis(10);
/// The longest wait for a ramp, which makes room only as its calls end.
const BEHIND_A_RAMP: Duration = Duration::from_secs(1);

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
    /// whole rate limit, no wait would help: it returns at once, and the call is refused.
    ///
    /// It waits for a ramp for at most a second, and hardly at all in a task that leaves its own waiting
    /// calls unpolled. Otherwise such a task could wait for itself. Under `max_concurrent` it still can, as
    /// with any semaphore, so go on polling your running calls while you await this.
    pub async fn ready(&self) {
        coop::consume_budget().await;
        let mut watcher = Watcher::new(self.clone(), self.needs_of_a_call());
        let now = Moment::now();
        let mut goes_anyway = self.update(now, |it| longest_wait(it, now)).map(|it| now.plus(it));
        let mut timer = pin!(Timer::Stopped);
        poll_fn(|cx| match (watcher.poll(cx), goes_anyway) {
            (Poll::Pending, Some(moment)) => {
                ready!(timer.as_mut().poll_until(moment, cx));
                goes_anyway = None;
                if self.state() == State::Closed { Poll::Ready(()) } else { Poll::Pending }
            }
            (polled, _) => polled,
        })
        .await;
    }

    /// What a call would need if it were made from here.
    pub(super) fn needs_of_a_call(&self) -> Needs {
        Needs { is_low: super::context::inherited().is_low, ..Needs::of_a_watcher(self.cost, true) }
    }
}

/// A task may await `ready()` while its earlier calls sit unpolled in a `FuturesUnordered`. If only those calls
/// can make room, each would wait for the other. So while the breaker is closed, two kinds of wait are cut short.
fn longest_wait(Policies { breaker, queue, .. }: &mut Policies, now: Moment) -> Option<Duration> {
    if breaker.state() == State::Closed && queue.is_neglected_by(task::try_id(), now) {
        Some(BEHIND_ITS_OWN_CALLS)
    } else if breaker.is_ramping() {
        queue.test_for_neglect(task::try_id(), now);
        Some(BEHIND_A_RAMP)
    } else {
        None
    }
}
