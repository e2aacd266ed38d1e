//! Distinguishes a trial that its caller gave up on from one that was dropped because a call beside it was refused.
//!
//! Suppose that `try_join_all` starts two calls while the breaker is half-open. One is the trial, and the
//! other waits. When the waiter gives up, the trial is dropped too, which says nothing against the dependency.

use std::cell::Cell;
use std::time::Duration;

use tokio::task;

use crate::base::time::Moment;

const TOGETHER: Duration = Duration::from_millis(1);

thread_local! {
    /// When a waiter was last refused on this thread, and in which task.
    static LAST_REFUSED: Cell<(Moment, Option<task::Id>)> = const { Cell::new((Moment::LONG_AGO, None)) };
}

/// A call has given up waiting.
#[cold]
pub(super) fn note_refused_waiter() {
    LAST_REFUSED.set((Moment::now(), task::try_id()));
}

/// Whether a call in this task has given up waiting just now.
#[cold]
pub(super) fn follows_a_refused_waiter(now: Moment) -> bool {
    let (refused, task) = LAST_REFUSED.get();
    (refused..=refused.plus(TOGETHER)).contains(&now) && task == task::try_id()
}
