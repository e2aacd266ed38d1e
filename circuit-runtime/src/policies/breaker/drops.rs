//! Tells callers who gave up on a dependency from callers who left for reasons of their own.

use std::time::Duration;

use super::running::Running;
use super::usual::{FIRST_LIMIT, Usual};
use crate::base::time::{Moment, Span};

/// A caller who leaves sooner has not given up on the dependency, however quick that usually is.
const SHORTEST_PATIENCE: Duration = Duration::from_millis(50);

/// Whether a caller who left after `took` gave up. `first_limit` holds until a call has succeeded.
pub(super) fn is_late(took: Span, usual: &Usual, first_limit: Option<Duration>) -> bool {
    let limit = usual.time().map(|it| it.duration().max(SHORTEST_PATIENCE)).or(first_limit);
    limit.is_some_and(|limit| took.duration() >= limit)
}

/// When the present run of overdue drops began, and its latest.
#[derive(Debug)]
pub(super) struct OverdueDrops {
    first: Moment,
    latest: Moment,
}

impl OverdueDrops {
    pub(super) const NONE: Self = Self { first: Moment::LONG_AGO, latest: Moment::LONG_AGO };

    /// Whether this one is a timeout that the callers share. It is not if others wait twice as
    /// long, as they do for long polls, or until there has been time to see whether they do.
    pub(super) fn is_timeout(&mut self, took: Span, running: &Running, now: Moment) -> bool {
        let is_same_run = now < self.latest.plus(FIRST_LIMIT).after(took);
        let first = if is_same_run { self.first } else { now };
        *self = Self { first, latest: now };
        now >= first.after(took.times(2)) && running.older_than(took.times(2), now) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[test]
    fn overdue_drops_are_timeouts_once_nobody_has_been_seen_to_wait_longer() {
        let (mut drops, nobody, patient) =
            (OverdueDrops::NONE, Running::default(), Running::from_iter([0]));
        let steps = [
            (2_000, &nobody),
            (5_999, &nobody),
            (6_000, &nobody),
            (6_000, &patient),
            (99_000, &nobody),
        ];
        let verdicts = steps.map(|(now, running)| drops.is_timeout(span(2_000), running, at(now)));
        assert_eq!(verdicts, [false, false, true, false, false]);
    }
}
