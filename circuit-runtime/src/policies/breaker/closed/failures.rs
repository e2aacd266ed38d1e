//! When and how the window's failures came about, and so how many calls began with them.
//!
//! Two tallies overlap. Each lasts for two windows, so the older always covers the window.

use std::time::Duration;

use crate::base::reason::Causes;
use crate::base::time::Moment;
use crate::policies::breaker::trip::reaches;
use crate::policies::breaker::window::Counts;
use crate::policies::measure::{Running, SAME_TIME};

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// When its earliest failure began, if any has `failed`.
    first: Moment,
    causes: Causes,
    failed: u32,
    /// How many of the failures were overdue, and the lowest and highest `Ticket::number` among the overdue ones.
    /// The range shows how many calls began with them. If the numbers wrap, the failures look sparse until later
    /// calls fail too.
    overdue: u32,
    numbers: (u32, u32),
    /// Streams that are not watched, or whose readers left. They are in no window, but did not fail.
    healthy: i32,
}

#[derive(Debug, Default)]
pub(super) struct Failures {
    older: Tally,
    newer: Tally,
    /// The outcomes since the newer began.
    outcomes: u64,
    /// When the window was last under its rates, and when the newest overdue failure began.
    last_sound: Moment,
    newest_overdue: Moment,
}

impl Failures {
    /// Notes that an outcome has entered a window of `size` calls. After `size` outcomes, the newer tally replaces
    /// the older.
    pub(super) fn slide(&mut self, size: u64) {
        self.outcomes += 1;
        if self.outcomes >= size {
            self.older = std::mem::take(&mut self.newer);
            self.outcomes = 0;
        }
    }

    /// Adds a failure to both tallies. `overdue` is the call's `Ticket::number` if the call was overdue.
    pub(super) fn note(&mut self, causes: Causes, began: Moment, overdue: Option<u32>) {
        self.newest_overdue =
            overdue.map_or(self.newest_overdue, |_| self.newest_overdue.max(began));
        for it in [&mut self.older, &mut self.newer] {
            it.first = if it.failed == 0 { began } else { it.first.min(began) };
            it.causes = it.causes.and(causes);
            it.failed = it.failed.saturating_add(1);
            if let Some(number) = overdue {
                let (lowest, highest) = if it.overdue == 0 { (number, number) } else { it.numbers };
                it.overdue = it.overdue.saturating_add(1);
                it.numbers = (lowest.min(number), highest.max(number));
            }
        }
    }

    /// The window is under its rates.
    pub(super) fn note_sound(&mut self, now: Moment) {
        self.last_sound = now;
    }

    pub(super) fn note_healthy(&mut self, change: i32) {
        self.older.healthy = self.older.healthy.saturating_add(change);
        self.newer.healthy = self.newer.healthy.saturating_add(change);
    }

    /// When the earliest of them began.
    pub(super) fn first(&self) -> Option<Moment> {
        (self.older.failed > 0).then_some(self.older.first)
    }

    pub(super) fn causes(&self) -> Causes {
        self.older.causes
    }

    /// Whether the failures also reach `rate` percent of the calls that began with them. `time` is how long
    /// failures take.
    ///
    /// The window alone can mislead. When a burst of calls begins together, its quick errors reach the window
    /// before its answers do, and its timeouts after them. Either can fill the window although most of the burst
    /// succeeds.
    pub(super) fn are_dense(
        &self,
        window: Counts,
        rate: f64,
        running: &Running,
        time: Duration,
        now: Moment,
    ) -> bool {
        let Tally { failed, overdue, numbers: (lowest, highest), healthy, .. } = self.older;
        if overdue <= failed / 2 {
            let (from, to) =
                (self.first().unwrap_or(now).minus(SAME_TIME), now.minus(time).plus(SAME_TIME));
            let survivors = u64::from(running.between(from, to)) + healthy.max(0) as u64;
            return reaches(window.failed, window.calls + survivors, rate);
        }
        // Most of the failures were overdue, so compare them with all the calls that began among them. But if a
        // call that began after the window reached its rate has failed overdue too, this is more than one burst.
        reaches(failed.into(), u64::from(highest - lowest) + 1, rate)
            || self.newest_overdue >= self.last_sound
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    fn opens(failures: &Failures, running: &Running) -> bool {
        let window = Counts { calls: 2, failed: 2, ..Counts::default() };
        failures.are_dense(window, 50.0, running, Duration::from_millis(20), at(220))
    }

    #[test]
    fn only_the_calls_that_began_among_the_failures_have_outlived_them() {
        let mut failures = Failures::default();
        failures.note(Causes::default(), at(100), None);
        assert!(opens(&failures, &Running::from_iter([50, 100, 150, 210])));
        assert!(!opens(&failures, &Running::from_iter([100, 150, 200])));
    }

    #[test]
    fn timeouts_count_for_their_share_of_a_burst_and_in_full_if_later_calls_time_out_too() {
        for (in_ten, began, expected) in [(4, 0, false), (6, 0, true), (1, 9, true)] {
            let mut failures = Failures { last_sound: at(5), ..Failures::default() };
            for number in (0..100).filter(|it| it % 10 < in_ten) {
                failures.note(Causes::default(), at(began), Some(number));
            }
            assert_eq!(opens(&failures, &Running::default()), expected, "{in_ten}");
        }
    }

    #[test]
    fn streams_that_stay_open_count_beside_the_failures_until_two_windows_have_passed() {
        let mut failures = Failures::default();
        failures.note(Causes::default(), at(100), None);
        failures.note_healthy(3);
        assert!(!opens(&failures, &Running::default()));
        (0..19).for_each(|_| failures.slide(10));
        assert_eq!(failures.first(), Some(at(100)));
        failures.slide(10);
        assert!(failures.first().is_none() && opens(&failures, &Running::default()));
    }
}
