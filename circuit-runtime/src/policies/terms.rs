//! The options of a function that the policies go by.

use super::retry::Retries;
use crate::base::time::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    /// The longest that an attempt may run: its timeout or its deadline, whichever is shorter.
    pub(crate) longest_attempt: Option<Span>,
    pub(crate) wait_while_open: Option<Span>,
    pub(crate) retries: Retries,
    pub(crate) has_fallback: bool,
}

impl Terms {
    /// Whether the call waits for a pause or a short outage to end, instead of being refused. Retries show that the function's author
    /// is willing to wait. A fallback shows that the author would rather have a result at once.
    #[inline]
    pub(crate) fn would_rather_wait(&self) -> bool {
        self.retries.limit > 0 && !self.has_fallback
    }
}
