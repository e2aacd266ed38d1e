//! Tells code inside a body when that body will be dropped, so that it can give what it has before then.

use std::cell::Cell;

use super::context;
use crate::base::time::Moment;

thread_local!(static NEAREST: Cell<Moment> = const { Cell::new(Moment::NEVER) });

/// Lives while a body with a time limit is being polled.
pub(super) struct TimeLimit {
    outer: Moment,
}

impl TimeLimit {
    #[inline]
    pub(super) fn enter(limit: Moment) -> Self {
        Self { outer: NEAREST.replace(NEAREST.get().min(limit)) }
    }
}

impl Drop for TimeLimit {
    #[inline]
    fn drop(&mut self) {
        NEAREST.set(self.outer);
    }
}

/// The first of the timeouts and deadlines around the caller.
pub(crate) fn nearest_time_limit() -> Moment {
    NEAREST.get().min(context::inherited().deadline)
}
