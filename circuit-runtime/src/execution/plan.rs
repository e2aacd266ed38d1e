//! The timeout and retries of one call.

use std::sync::Arc;
use std::time::Duration;

use super::timeout::Limited;
use super::verdict::Verdict;
use crate::base::error::CallError;
use crate::base::time;
use crate::dependency::Breaker;
use crate::options::{Opt, Sources, Stated, Value};
use crate::telemetry::Count;

/// Each pause is drawn from its upper half.
const PAUSE_JITTER_DIVISOR: u64 = 2;

/// Fixed when the call begins, so that new settings never change a call halfway.
#[derive(Debug)]
pub struct Plan<'a> {
    breaker: &'a Breaker,
    timeout: Option<Duration>,
    retries: u32,
    backoff: Duration,
    max_backoff: Duration,
    retried: u32,
}

impl<'a> Plan<'a> {
    /// What the function states, with the breaker's settings laid over it.
    pub fn new(breaker: &'a Breaker, stated: &Stated) -> Self {
        let (tuned, untuned): (Option<Arc<Sources>>, Sources) =
            (breaker.dependency.function_sources(), Sources::default());
        let sources = tuned.as_deref().unwrap_or(&untuned);
        let value = |option: Opt| sources.of_function(option, stated).unwrap_or(Value::Off);
        Self {
            breaker,
            timeout: value(Opt::Timeout).time(),
            retries: value(Opt::Retries).count().unwrap_or_default(),
            backoff: value(Opt::Backoff).time().unwrap_or_default(),
            max_backoff: value(Opt::MaxBackoff).time().unwrap_or_default(),
            retried: 0,
        }
    }

    /// Puts one attempt's body under the timeout.
    pub fn limit<F: Future>(&self, body: F) -> Limited<F> {
        Limited::new(self.timeout, body)
    }

    /// Gives the ending back if it ends the call. `None` asks for a pause and another attempt.
    #[inline]
    pub fn settle<T, E>(
        &self,
        verdict: Verdict<T, E>,
        retry_if: impl FnOnce(&CallError<E>) -> bool,
    ) -> Option<Verdict<T, E>> {
        let Verdict::Failed(failure) = &verdict else { return Some(verdict) };
        let again = failure.repeatable
            && self.retried < self.retries
            && !self.breaker.state().refuses_all()
            && retry_if(&failure.why);
        (!again).then_some(verdict)
    }

    /// Waits before the next attempt of an async call.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
        self.count_retry();
    }

    /// Waits before the next attempt of a blocking call.
    pub fn pause_blocking(&mut self) {
        std::thread::sleep(self.next_pause());
        self.count_retry();
    }

    fn next_pause(&self) -> Duration {
        time::backoff(self.backoff, self.retried, self.max_backoff, PAUSE_JITTER_DIVISOR)
    }

    fn count_retry(&mut self) {
        self.retried += 1;
        self.breaker.dependency.report(|to| to.count(Count::Retry));
    }
}
