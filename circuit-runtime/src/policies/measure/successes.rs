//! How often successes come, and so whether they have stopped.
//!
//! One client may flood a healthy dependency with requests for missing items. Nine calls in ten then
//! fail, but the other calls succeed as often as they did before. Only a real outage stops them.
//!
//! A success counts here only if it began after all earlier ones. Slow calls from before an outage
//! go on succeeding for a long time, and say nothing about the present.

use std::ops::Range;
use std::time::Duration;

use super::Mean;
use crate::base::time::{Moment, Span};
use crate::policies::caps;

/// Successes have *paused* when none has come for this many times the usual gap between two, and for this long.
const GAPS: f32 = 12.0;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Successes have *stopped* only if, in addition, none has come for `SHORTEST_STOP`, and more than `FAILURES` calls
/// have failed meanwhile.
const SHORTEST_STOP: Duration = Duration::from_millis(500);
const FAILURES: u32 = 10;
/// Nobody can have succeeded while nobody called. So a longer time than this with no call counts as one usual gap.
const LONGEST_LULL: Duration = Duration::from_secs(2);
/// The usual gap between successes is a mean over about this many gaps.
const KEPT: u8 = 16;

#[derive(Debug, Default)]
pub(crate) struct Successes {
    /// When the newest success began, and when it came.
    newest: Moment,
    heard: Moment,
    /// The usual gap between successes, in seconds.
    usual_gap: Mean<KEPT>,
    /// The breaker has opened or closed since the newest success, so the next gap is no usual one.
    is_interrupted: bool,
    /// The failures that began since the newest success came.
    failures: u32,
    /// When the first of those began and ended, and when the latest ended.
    first_failure: Range<Moment>,
    last_failure: Moment,
    /// The time since the newest success in which nobody called, if there was any.
    idle: Option<Span>,
    /// The longest recent gap in seconds, and until when it is remembered. Traffic that comes in bursts has a few
    /// long gaps among many short ones, and those must not look like an outage. So successes have not stopped until
    /// this gap has been exceeded by a quarter.
    longest_gap: (f32, Moment),
}

impl Successes {
    pub(crate) fn newest(&self) -> Moment {
        self.newest
    }

    pub(crate) fn heard(&self) -> Moment {
        self.heard
    }

    pub(crate) fn have_paused(&self, now: Moment) -> bool {
        let silence = now.since(self.heard);
        silence >= SHORTEST_PAUSE && self.has_missed_gaps(silence, 1.0)
    }

    /// Whether this `silence` is `GAPS` usual gaps long, times the `doubt` about those.
    fn has_missed_gaps(&self, silence: Duration, doubt: f32) -> bool {
        silence.as_secs_f32() >= GAPS * doubt * self.usual_gap().unwrap_or_default()
    }

    pub(crate) fn usual_gap(&self) -> Option<f32> {
        self.usual_gap.get()
    }

    #[inline]
    pub(crate) fn note_success(&mut self, began: Moment, now: Moment) {
        if began <= self.newest {
            return;
        }
        if !std::mem::take(&mut self.is_interrupted) && self.heard != Moment::LONG_AGO {
            self.learn(now.span_since(self.heard), now);
        }
        self.newest = began;
        self.heard = now;
        self.failures = 0;
        self.idle = None;
    }

    #[inline]
    fn learn(&mut self, gap: Span, now: Moment) {
        let seconds = gap.min(Span::new(caps::GAP)).roughly();
        self.usual_gap.add(seconds);
        if gap > Span::new(SHORTEST_STOP / 2)
            && gap <= Span::new(caps::RHYTHM)
            && seconds * 1.25 >= self.longest_gap(now)
        {
            self.longest_gap = (seconds.max(self.longest_gap(now)), now.plus(2 * caps::RHYTHM));
        }
    }

    fn longest_gap(&self, now: Moment) -> f32 {
        if now < self.longest_gap.1 { self.longest_gap.0 } else { 0.0 }
    }

    /// Whether enough have come to go by, with no lull since the last.
    pub(crate) fn are_known(&self) -> bool {
        self.usual_gap.count() >= KEPT / 2 && self.idle.is_none()
    }

    fn idle_time(&self) -> Duration {
        self.idle.map_or(Duration::ZERO, Span::duration)
    }

    pub(crate) fn note_failure(&mut self, began: Moment, now: Moment) {
        let lull = began.since(self.heard.max(self.last_failure));
        self.last_failure = self.last_failure.max(now);
        if lull > LONGEST_LULL {
            let idle =
                lull.saturating_sub(Duration::from_secs_f32(self.usual_gap().unwrap_or_default()));
            self.idle = Some(Span::new(self.idle_time() + idle));
        }
        if began >= self.heard {
            if self.failures == 0 || lull > LONGEST_LULL {
                self.first_failure = began..now;
            }
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// The breaker has opened or closed.
    pub(crate) fn interrupt(&mut self) {
        self.is_interrupted = true;
        self.failures = 0;
    }

    /// If successes have stopped, returns when the first failure since the last success or lull began and ended.
    pub(crate) fn stopped(&self, now: Moment) -> Option<Range<Moment>> {
        // A mean of few gaps may be far too short.
        let doubt = (f32::from(KEPT) / f32::from(self.usual_gap.count().max(1))).sqrt();
        let silence = now.since(self.heard);
        let with_calls = silence.saturating_sub(self.idle_time());
        let has_stopped = self.failures > FAILURES
            && with_calls >= SHORTEST_STOP
            && self.has_missed_gaps(with_calls, doubt)
            && silence.as_secs_f32() >= 1.25 * self.longest_gap(now);
        (has_stopped || self.heard == Moment::LONG_AGO).then(|| self.first_failure.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    /// A success every `gap` milliseconds, this many times, and then eleven failures.
    fn after(gap: i64, successes: i64) -> Successes {
        let mut known = Successes::default();
        (1 - successes..=0).for_each(|nth| known.note_success(at(nth * gap), at(nth * gap)));
        (1..=11).for_each(|it| known.note_failure(at(it), at(it)));
        known
    }

    fn stops_at(known: &Successes) -> i64 {
        (0..).find(|&it| known.stopped(at(it)).is_some()).unwrap()
    }

    #[test]
    fn it_waits_for_twelve_gaps_and_for_longer_where_few_are_known() {
        for (gap, successes, expected) in [(10, 99, 500), (100, 99, 1_200), (100, 5, 2_400)] {
            let known = after(gap, successes);
            assert!((known.usual_gap().unwrap() - gap as f32 / 1e3).abs() < 1e-4);
            assert!(stops_at(&known).abs_diff(expected) <= 1, "{gap} {successes}");
        }
    }

    #[test]
    fn a_long_gap_is_expected_again_unless_an_outage_caused_it() {
        for (is_outage, expected) in [(false, 10_000), (true, 500)] {
            let mut known = after(10, 99);
            if is_outage {
                known.interrupt();
            }
            (0..200).for_each(|it| known.note_success(at(8_000 + it), at(8_000 + it)));
            (0..11).for_each(|_| known.note_failure(at(8_200), at(8_200)));
            assert!((stops_at(&known) - 8_199).abs_diff(expected) <= 1, "{is_outage}");
        }
    }
}
