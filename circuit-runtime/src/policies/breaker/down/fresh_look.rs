//! Admits every call after an idle time, until there is fresh evidence.
//!
//! Last night's outage says nothing of tonight. A job that was refused while its first row was being tried would run
//! through all its other rows in no time, and lose them.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::measure::Running;

/// The breaker has been idle if a trial has been due for this long, and no call has come to make it.
pub(super) const IDLE: Duration = Duration::from_secs(10);
/// The most quick errors that it passes over.
const MOST_ERRORS: u32 = 100;

#[derive(Debug)]
pub(super) struct FreshLook {
    /// How many more quick errors may be only bad rows.
    errors: u32,
    /// When a failure came that it could not pass over.
    failed: Option<Moment>,
}

impl FreshLook {
    pub(super) fn passing_over(errors: u32) -> Self {
        Self { errors: errors.min(MOST_ERRORS), failed: None }
    }

    pub(super) fn note_failure(&mut self, is_quick: bool, now: Moment) {
        if is_quick && self.errors > 0 {
            self.errors -= 1;
        } else {
            self.failed.get_or_insert(now);
        }
    }

    /// Whether the evidence has come: a call is `overdue`, or one has failed and so have those that ran beside it.
    /// Errors often come before answers do, so the first failure alone is not enough.
    pub(super) fn is_over(&self, running: &Running, overdue: Span, now: Moment) -> bool {
        running.older_than(overdue, now) > 0
            || self.failed.is_some_and(|at| running.between(Moment::LONG_AGO, at) == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[test]
    fn it_lasts_until_a_call_is_overdue_or_the_calls_beside_a_failure_have_failed_too() {
        let mut look = FreshLook::passing_over(1);
        let is_over = |look: &FreshLook, began: i64, now: i64| {
            look.is_over(&Running::from_iter([began]), span(1_000), at(now))
        };
        assert!(!is_over(&look, 0, 999) && is_over(&look, 0, 1_000));
        look.note_failure(true, at(10));
        assert!(!is_over(&look, 15, 20));
        look.note_failure(true, at(20));
        assert!(!is_over(&look, 15, 30) && is_over(&look, 25, 30));
    }
}
