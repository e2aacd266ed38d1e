//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::task::coop;

use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::dependency::{Breaker, Watcher};
use crate::policies::breaker::Machine;
use crate::policies::queue::Needs;

/// The longest wait for a ramp.
const BEHIND_A_RAMP: Duration = Duration::from_secs(1);
/// A caller that `ready()` has let through makes its call within this time, if anything polls that call.
const TO_MAKE_A_CALL: Duration = Duration::from_millis(5);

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
    /// It waits for a ramp for at most a second. Go on polling your running calls while you await it: under
    /// `max_concurrent` it would otherwise wait for them for ever, as any semaphore would.
    pub async fn ready(&self) {
        coop::consume_budget().await;
        let needs = Needs { can_wait: true, ..self.needs_of_a_call() };
        let mut watcher = Watcher::new(self.clone(), needs);
        let mut past_a_ramp = pin!(self.give_up_on_a_ramp());
        poll_fn(|cx| match watcher.poll(cx) {
            Poll::Pending => past_a_ramp.as_mut().poll(cx),
            ready => ready,
        })
        .await;
    }

    /// Ends when `ready()` should stop waiting for a ramp. It looks for one each second, as one may begin meanwhile.
    ///
    /// A ramp makes room only as its calls end. Those calls may sit in a `FuturesUnordered` that the caller polls
    /// only after `ready()`, so each would wait for the other. If the caller's last turn has led to no call,
    /// it is evidently behind with its polling, and gets the next turn almost at once.
    async fn give_up_on_a_ramp(&self) {
        let mut timer = pin!(Timer::Stopped);
        loop {
            let began = Moment::now();
            let was_ramping = self.circuit().peek(Machine::is_ramping);
            let is_behind = was_ramping && {
                poll_fn(|cx| timer.as_mut().poll_until(began.plus(TO_MAKE_A_CALL), cx)).await;
                self.circuit().peek(Machine::awaits_a_call)
            };
            if !is_behind {
                poll_fn(|cx| timer.as_mut().poll_until(began.plus(BEHIND_A_RAMP), cx)).await;
            }
            if self.circuit().peek(Machine::is_ramping) {
                return self.circuit().take(|it| it.await_a_call());
            }
        }
    }

    /// What a call would need if it were made from here.
    pub(super) fn needs_of_a_call(&self) -> Needs {
        Needs { is_low: super::context::inherited().is_low, ..Needs::of_a_watcher(self.cost, true) }
    }
}
