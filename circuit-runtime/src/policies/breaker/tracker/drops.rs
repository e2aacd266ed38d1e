//! Tells callers who gave up on a dependency from callers who left for reasons of their own.

use std::time::Duration;

use super::{FIRST_LIMIT, Tracker};
use crate::base::time::{Moment, Span};
use crate::options::{Config, Opt};
use crate::policies::breaker::rules::Rules;
use crate::policies::breaker::ticket::{Ticket, Weight};
use crate::policies::breaker::window::Sample;
use crate::policies::measure::Running;

/// A caller who leaves sooner has not given up on the dependency, however quick that usually is.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
/// Patient callers are taken to have gone when none has been answered for this long.
const ALLOWANCE_LASTS: Duration = Duration::from_secs(30);

/// When the present run of overdue drops began, and its latest.
#[derive(Debug, Default)]
pub(super) struct OverdueDrops {
    first: Moment,
    latest: Moment,
    /// About the longest time that the deadline of an answered call has allowed, and when one last did.
    allowance: Option<Box<(Span, Moment)>>,
}

impl OverdueDrops {
    fn allowance(&self, now: Moment) -> Option<Span> {
        let (allowed, at) = **self.allowance.as_ref()?;
        (now < at.plus(ALLOWANCE_LASTS)).then_some(allowed)
    }

    /// Notes that a caller dropped an overdue call after `took`, and returns whether that looks like a timeout
    /// which all callers share. It does not if another call has been running twice as long, as happens with long
    /// polls. Nor does it until such drops have gone on for long enough to see whether any caller waits that long.
    fn is_timeout(&mut self, took: Span, running: &Running, now: Moment) -> bool {
        let is_same_run = now < self.latest.plus(FIRST_LIMIT).after(took);
        let first = if is_same_run { self.first } else { now };
        self.first = first;
        self.latest = now;
        now >= first.after(took.times(2)) && running.older_than(took.times(2), now) == 0
    }
}

impl Tracker {
    /// A call has been answered whose deadline `allowed` it this long.
    pub(crate) fn note_allowance(&mut self, allowed: Span, now: Moment) {
        let known = self.drops.allowance(now);
        if known.is_none_or(|it| allowed.times(2) > it) {
            **self.drops.allowance.get_or_insert_with(|| Box::new((allowed, now))) = (allowed, now);
        }
    }

    /// Whether a deadline that came after this long says nothing (rule 13): no call is overdue so soon, and other
    /// callers allow twice as long. If the dependency hangs, their calls will show it.
    pub(crate) fn was_hasty(&self, allowed: Span, now: Moment) -> bool {
        allowed < self.silence.limit() && Some(allowed.times(2)) <= self.drops.allowance(now)
    }

    /// Decides what a call counts as when its caller has left after waiting for `took`.
    #[inline(never)]
    pub(in crate::policies::breaker) fn weigh_drop(
        &mut self,
        ticket: &Ticket,
        config: &Config,
        rules: &Rules,
        took: Span,
        timeout: Option<Span>,
        now: Moment,
    ) -> Weight {
        let has_passed = |limit: Option<Duration>| limit.is_some_and(|it| took.duration() >= it);
        let learns = rules.watches_calls && !config.states(Opt::AbandonedAfter);
        let usual = self.usual.time().map(|it| it.duration().max(SHORTEST_WAIT));
        let long_enough = usual.or(timeout.map(Span::duration)).filter(|_| learns);
        let is_late = has_passed(long_enough.or(config.abandoned_after()));
        let is_overdue = ticket.is_watched && took >= self.silence.limit();
        let age = now.span_since(ticket.stamp).max(took);
        let fails = has_passed(config.slow_call())
            || if learns {
                is_overdue && self.drops.is_timeout(age, &self.running, now)
            } else {
                is_late
            };
        match (fails, is_late) {
            (true, _) => Weight::Full(Sample { slow: rules.is_slow(took), ..Sample::FAILED }),
            (false, true) => Weight::ForRecovery(Sample::FAILED),
            (false, false) => Weight::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[test]
    fn overdue_drops_are_timeouts_once_nobody_has_been_seen_to_wait_longer() {
        let (mut drops, nobody, patient) =
            (OverdueDrops::default(), Running::default(), Running::from_iter([0]));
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
