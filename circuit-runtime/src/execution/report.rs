//! What a call tells the recorder and the log: its refusal, its waits, its skipped retries, and each attempt.

use std::sync::Arc;
use std::time::Duration;

use super::context;
use crate::base::error::Refusal;
use crate::base::sync::shielded;
use crate::base::time::{Moment, Span};
use crate::dependency::trouble::Limit;
use crate::dependency::{Breaker, Dependency};
use crate::policies::Stay;
use crate::policies::breaker::window::Sample;
use crate::policies::breaker::{Judgement, Outcome};
use crate::policies::queue::Obstacle;
use crate::policies::retry::Skip;
use crate::telemetry::{Count, Instruments};

/// A shorter wait for a limit is ordinary queueing, and no trouble.
const LONG_WAIT: Duration = Duration::from_millis(250);

/// The metric handles with which an attempt was counted as in flight. `None` if they are the handles that the meter
/// keeps, so that the attempt needs no copy.
pub(super) type Handles = Option<Arc<Instruments>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Ended {
    pub(super) outcome: Outcome,
    pub(super) judgement: Judgement,
    pub(super) elapsed: Span,
    /// The usual time, or one of the limits, has changed.
    pub(super) has_learned: bool,
}

/// Counts an attempt as in flight. A recorder has to be listening.
#[inline]
pub(super) fn begin(dependency: &Dependency, now: Moment) -> Handles {
    dependency.meter.add_in_flight(1);
    let mut own = None;
    shielded(|| {
        dependency.with_instruments(now, |to| {
            own = to.kept_by().is_none().then(|| Arc::clone(to));
            dependency.meter.publish_in_flight(to);
        });
    });
    own
}

impl Ended {
    /// Reports how the attempt ended. If it was `counted` as in flight, this also takes it off that count.
    /// `is_heard` says that a recorder listens on this thread.
    #[inline(always)]
    pub(super) fn report(
        self,
        breaker: &Breaker,
        counted: Option<Handles>,
        is_heard: bool,
        now: Moment,
    ) {
        let meter = &breaker.dependency.meter;
        if counted.is_some() {
            meter.add_in_flight(-1);
        }
        // The recorder that heard it begin may be local to another thread.
        match counted.and_then(|own| own.or_else(|| (!is_heard).then(|| meter.kept())?)) {
            Some(held) => self.report_to_held(breaker, held, is_heard, now),
            None if is_heard => self.report_to_current(breaker, now),
            None => {}
        }
    }

    #[inline]
    fn report_to_current(self, breaker: &Breaker, now: Moment) {
        let dependency = &*breaker.dependency;
        shielded(|| {
            dependency.with_instruments(now, |to| {
                dependency.meter.publish_in_flight(to);
                self.write(breaker, to);
            });
        });
    }

    #[inline(never)]
    fn report_to_held(
        self,
        breaker: &Breaker,
        held: Arc<Instruments>,
        is_heard: bool,
        now: Moment,
    ) {
        let is_leased = held.is_leased(now);
        shielded(move || {
            breaker.dependency.meter.publish_in_flight(&held);
            if is_leased {
                self.write(breaker, &held);
            }
        });
        if !is_leased && is_heard {
            self.report_to_current(breaker, now);
        }
    }

    #[inline]
    fn write(self, breaker: &Breaker, to: &Instruments) {
        let Self { outcome, judgement, elapsed, has_learned } = self;
        let sample = judgement.sample();
        to.count(match outcome {
            Outcome::Success => Count::Success,
            Outcome::Failure => Count::Failure,
            Outcome::Timeout => Count::Timeout,
            Outcome::Ignored | Outcome::Limited => Count::Ignored,
            Outcome::ClientTimeout if judgement.has_failed() => Count::Timeout,
            Outcome::ClientTimeout | Outcome::LeftQuiet | Outcome::LostRace => Count::Cancelled,
            Outcome::OutOfTime => Count::DeadlineExceeded,
            Outcome::Dropped if judgement.has_failed() => Count::Abandoned,
            Outcome::Dropped => Count::Cancelled,
        });
        if sample.is_some_and(|sample| sample.slow) {
            to.count(Count::Slow);
        }
        to.record_duration(elapsed);
        let moves_ratios = sample.is_some_and(|it| it != Sample::GOOD || !to.ratios_are_zero());
        if breaker.key.is_none() && (moves_ratios || has_learned) {
            breaker.dependency.publish_readings(to);
        }
    }
}

/// Counts a call that never ran.
#[inline]
pub(super) fn refusal(breaker: &Breaker, refusal: Refusal) {
    context::with_enclosing(breaker.circuit(), |outer| outer.holding.nested.note_refusal());
    #[cfg(feature = "admin")]
    breaker.count_refusal();
    let count = match refusal {
        Refusal::Open(_) => Count::RejectedOpen,
        Refusal::Ramp(_) => Count::RejectedRamp,
        Refusal::Full => Count::RejectedFull,
        Refusal::Priority => Count::RejectedPriority,
        Refusal::RateLimited(_) => Count::RejectedRate,
        Refusal::Deadline => Count::RejectedDeadline,
    };
    breaker.count(count, 0);
    if let Some(limit) = Limit::behind(refusal) {
        breaker.note_refusal(limit);
    }
}

#[cold]
pub(super) fn joined_the_queue(breaker: &Breaker, stay: Option<Stay>, is_low: bool) {
    if is_low {
        breaker.count(Count::Delayed, 0);
    }
    let meter = &breaker.dependency.meter;
    meter.add_waiting(1);
    breaker.dependency.report(|to| meter.publish_waiting(to));
    if let Some(Stay { obstacle: Obstacle::Rate(Some(wait)), since, .. }) = stay
        && wait.duration() >= LONG_WAIT
    {
        breaker.expect_a_delay(Limit::Rate, since.after(wait), since);
    }
}

/// The call has been admitted, has been refused or has been dropped.
#[cold]
pub(super) fn left_the_queue(breaker: &Breaker, stay: Stay) {
    let (meter, waited) = (&breaker.dependency.meter, Moment::now().span_since(stay.since));
    meter.add_waiting(-1);
    breaker.dependency.report(|to| {
        meter.publish_waiting(to);
        to.record_wait(waited);
    });
    if let Some(limit) = Limit::waited_for(stay.obstacle).filter(|_| waited.duration() >= LONG_WAIT)
    {
        breaker.note_delay(limit);
    }
}

/// A wait before an attempt has ended, or its call has been dropped.
#[cold]
pub(super) fn backed_off(breaker: &Breaker, since: Moment) {
    breaker.dependency.report(|to| to.record_wait(Moment::now().span_since(since)));
}

pub(super) fn skipped_retry(breaker: &Breaker, skip: Skip) {
    breaker.count(count_of(skip), 0);
    let limit = match skip {
        Skip::Budget => Some(Limit::RetryBudget),
        Skip::Refused(refusal) => Limit::behind(refusal),
        _ => None,
    };
    if let Some(limit) = limit {
        breaker.note_skipped_retry(limit);
    }
}

fn count_of(skip: Skip) -> Count {
    match skip {
        Skip::Budget => Count::SkippedBudget,
        Skip::Declined => Count::SkippedDeclined,
        Skip::TimedOut => Count::SkippedTimedOut,
        Skip::Written => Count::SkippedWritten,
        Skip::Nested => Count::SkippedNested,
        Skip::ServerWait => Count::SkippedServerWait,
        Skip::Deadline | Skip::Refused(Refusal::Deadline) => Count::SkippedDeadline,
        Skip::Trial => Count::SkippedTrial,
        Skip::Refused(Refusal::Open(_)) => Count::SkippedOpen,
        Skip::Refused(Refusal::Ramp(_)) => Count::SkippedRamp,
        Skip::Refused(Refusal::Full | Refusal::Priority) => Count::SkippedFull,
        Skip::Refused(Refusal::RateLimited(_)) => Count::SkippedRate,
    }
}
