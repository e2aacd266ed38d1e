//! How often a call is tried again, and how long it pauses first.

use std::time::Duration;

use crate::base::time::{self, Span};

/// Each pause is drawn from its upper half.
const JITTER_DIVISOR: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retries {
    pub(crate) limit: u32,
    pub(crate) backoff: Span,
    pub(crate) max_backoff: Span,
}

impl Retries {
    /// The pause before another attempt, if a call that has made `retried` may make one.
    pub(crate) fn pause(self, retried: u32) -> Option<Duration> {
        let [first, cap] = [self.backoff, self.max_backoff].map(Span::duration);
        (retried < self.limit).then(|| time::backoff(first, retried, cap, JITTER_DIVISOR))
    }
}
