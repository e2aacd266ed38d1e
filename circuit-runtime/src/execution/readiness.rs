//! Whether a call would be admitted, for code that would rather not make one.

use std::future::poll_fn;

use tokio::task::coop;

use crate::base::time::Moment;
use crate::dependency::{Breaker, Watcher};
use crate::policies::queue::Needs;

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
    pub async fn ready(&self) {
        coop::consume_budget().await;
        let mut watcher = Watcher::new(self.clone(), self.needs_of_a_call());
        poll_fn(|cx| watcher.poll(cx)).await;
    }

    /// What a call would need if it were made from here.
    pub(super) fn needs_of_a_call(&self) -> Needs {
        Needs { is_low: super::context::inherited().is_low, ..Needs::of_a_watcher(self.cost, true) }
    }
}
