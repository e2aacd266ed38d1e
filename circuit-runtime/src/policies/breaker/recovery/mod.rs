//! Recovery from overload.
//!
//! A server that has failed under load answers a single trial well, and fails again as soon as all its
//! traffic is back. So the breaker looks for signs that load was the cause. If it finds one, it closes
//! with a [`Ramp`] that gives the traffic back gradually.

mod ramp;
mod slowdown;

use std::time::Duration;

use super::pace::Pace;
use super::rush::Rush;
use crate::base::reason::Reason;
use crate::base::time::{Moment, Span};
pub(super) use ramp::Ramp;
use slowdown::Slowdown;

/// Opening again this soon after closing, not counting the time that failures take, is a *relapse*.
const RELAPSE: Duration = Duration::from_secs(30);
/// A dependency has settled under its full load after this many answers' time, and at least this long.
const TO_SETTLE: u32 = 3;
const SHORTEST_SETTLING: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// Limits the calls in flight after an overload. A ramp exists only while the breaker is closed.
    ramp: Option<Box<Ramp>>,
    slowdown: Slowdown,
    /// When the dependency last got all its traffic back.
    recovered: Moment,
    /// When an overdue call was last answered during an outage. It is kept only if that closed the breaker.
    answered_late: Moment,
    /// Since when full load has shown itself to be too much, so that the next closing needs a ramp. `LONG_AGO` if
    /// it has not.
    overloaded: Moment,
}

impl Recovery {
    #[inline]
    pub(super) fn ramp(&self) -> Option<&Ramp> {
        self.ramp.as_deref()
    }

    #[inline]
    pub(super) fn ramp_mut(&mut self) -> Option<&mut Ramp> {
        self.ramp.as_deref_mut()
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.overloaded != Moment::LONG_AGO
    }

    pub(super) fn overloaded_since(&self) -> Option<Moment> {
        self.is_overloaded().then_some(self.overloaded)
    }

    fn set_overloaded(&mut self, is_overloaded: bool, now: Moment) {
        let since = self.overloaded_since().unwrap_or(now);
        self.overloaded = if is_overloaded { since } else { Moment::LONG_AGO };
    }

    pub(super) fn have_answers_slowed(&self) -> bool {
        self.slowdown.has_slowed()
    }

    pub(super) fn have_answers_begun_to_slow(&self) -> bool {
        self.slowdown.has_begun_to_slow()
    }

    /// A call that began `gap` after the last one to be answered has succeeded under full load.
    #[inline]
    pub(super) fn note_answer(&mut self, took: Span, gap: Span) {
        self.slowdown.add(took, gap);
    }

    pub(super) fn note_late_answer(&mut self, now: Moment) {
        self.answered_late = now;
    }

    /// Whether it had had all its traffic back for long enough by this `moment`, if answers take the `usual` time.
    pub(super) fn had_settled_by(&self, moment: Moment, usual: Option<Span>) -> bool {
        let time = usual.map_or(Duration::ZERO, |it| it.times(TO_SETTLE).duration());
        moment.since(self.recovered) >= time.max(SHORTEST_SETTLING)
    }

    /// The breaker opens on its own evidence, which may show overload.
    pub(super) fn note_opening(
        &mut self,
        reason: Reason,
        failure_time: Duration,
        has_borne_the_load: bool,
        now: Moment,
    ) {
        // When load causes a hang, answers slow down first, and `slowdown` sees that. So a hang soon after a
        // recovery is not by itself a relapse. It is one only if a late answer closed the breaker, since answers
        // are now later still.
        let recovered = reason.hung_calls().map_or(self.recovered, |_| Moment::LONG_AGO);
        let closed = recovered.max(self.answered_late);
        let is_relapse = now.since(closed) < RELAPSE + 2 * failure_time && !has_borne_the_load;
        let is_overloaded = self.ramp.is_some() || self.slowdown.has_slowed() || is_relapse;
        self.set_overloaded(is_overloaded, now);
    }

    /// Ends the ramp, if there is one. Returns the pace of the ramp's trials, so that the outage can keep it, and
    /// when the next trial is due if the latest is still unanswered.
    pub(super) fn stop_ramp(&mut self) -> (Pace, Option<Moment>) {
        self.ramp.take().map_or((Pace::default(), None), |ramp| ramp.pace())
    }

    /// The breaker closes for `reason` after an outage that had this `cause`.
    pub(super) fn note_closing(
        &mut self,
        cause: Reason,
        reason: Reason,
        needs_no_ramp: bool,
        now: Moment,
    ) {
        if self.answered_late < now {
            self.answered_late = Moment::LONG_AGO;
        }
        if !matches!(reason, Reason::Answered(_)) {
            // Stuck calls take at least a minute to be noticed, which is too late to count as a relapse. So assume
            // overload from the start.
            if let Reason::Stuck { .. } = cause {
                self.set_overloaded(true, now);
            }
            self.recovered = now;
        }
        self.set_overloaded(self.is_overloaded() && !needs_no_ramp, now);
    }

    pub(super) fn start_ramp(&mut self, outage: Pace, rush: Rush, now: Moment) {
        debug_assert!(self.ramp.is_none() && self.is_overloaded());
        let mut ramp = Ramp::new(self.slowdown.mean().unwrap_or_default(), outage, now);
        ramp.rush = rush;
        self.ramp = Some(Box::new(ramp));
    }

    /// The ramp has not been needed since `recovered`.
    pub(super) fn finish_ramp(&mut self, recovered: Moment) {
        debug_assert!(self.ramp.is_some());
        self.ramp = None;
        self.recovered = recovered;
        self.overloaded = Moment::LONG_AGO;
    }

    /// A person has taken over, so earlier outages say nothing about the next.
    pub(super) fn forget(&mut self) {
        self.ramp = None;
        self.recovered = Moment::LONG_AGO;
        self.answered_late = Moment::LONG_AGO;
        self.overloaded = Moment::LONG_AGO;
    }
}
