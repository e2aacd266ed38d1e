//! What the rest of the runtime can read of the policies, and the news that it has to pass on outside the lock.

use std::task::Waker;

use super::Policies;
use super::breaker::{Blame, Change, Machine, Symptoms};
use super::priority::Report;
use super::rate::Usage;
use crate::base::time::Moment;

impl Policies {
    #[inline]
    pub(crate) fn breaker(&self) -> &Machine {
        &self.breaker
    }

    pub(crate) fn waiting_calls(&self) -> u32 {
        self.queue.calls()
    }

    pub(crate) fn low_priority(&self, now: Moment) -> Report {
        self.priority.as_ref().map(|it| it.report(now)).unwrap_or_default()
    }

    /// What has been spent of the rate limit, if any of that still holds calls back.
    pub(crate) fn spent(&self, now: Moment) -> Option<Usage> {
        self.rate.as_ref()?.usage(now)
    }

    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    pub(crate) fn is_rate_shared(&self) -> bool {
        self.rate.as_ref().is_some_and(|it| it.is_shared())
    }
}

/// News.
impl Policies {
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.breaker.journal().has_news() || !self.queue.to_wake.is_empty()
    }

    pub(crate) fn take_waker(&mut self) -> Option<Waker> {
        self.queue.to_wake.pop_front()
    }

    pub(crate) fn take_change(&mut self) -> Option<Change> {
        self.breaker.journal_mut().take_change()
    }

    pub(crate) fn take_overdue_calls(&mut self) -> u32 {
        self.breaker.journal_mut().take_overdue_calls()
    }

    /// See [`Machine::blame`].
    #[inline]
    pub(crate) fn blame(&mut self, blame: Blame, now: Moment) -> bool {
        self.breaker.blame(blame, now)
    }

    pub(crate) fn symptoms(&mut self) -> &mut Symptoms {
        self.breaker.journal_mut().symptoms_mut()
    }
}
