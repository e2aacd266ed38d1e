//! When and how the window's failures came about, and so how many calls began with them.
//!
//! Two tallies overlap. Each lasts for two windows, so the older always covers the window.

use std::time::Duration;

use super::running::{Running, SAME_TIME};
use super::trip::reaches;
use super::window::Counts;
use crate::base::reason::Causes;
use crate::base::time::Moment;

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// When its earliest failure began.
    first: Option<Moment>,
    causes: Causes,
    failed: u64,
    /// How many of those were overdue, and the lowest and the highest of their numbers.
    overdue: u64,
    numbers: Option<(u64, u64)>,
    /// Streams that are not watched, or whose readers left. They are in no window, but did not fail.
    healthy: i64,
}

#[derive(Debug, Default)]
pub(super) struct Failures {
    older: Tally,
    newer: Tally,
    /// The outcomes since the newer began.
    outcomes: u64,
}

impl Failures {
    /// Follows an outcome that enters the window.
    pub(super) fn slide(&mut self, window: Counts) {
        self.outcomes += 1;
        if self.outcomes >= window.calls {
            *self = Self { older: self.newer, ..Self::default() };
        }
    }

    /// `overdue` is the call's number, if it was.
    pub(super) fn note(&mut self, causes: Causes, began: Moment, overdue: Option<u64>) {
        for it in [&mut self.older, &mut self.newer] {
            it.first = Some(it.first.unwrap_or(began).min(began));
            (it.causes, it.failed) = (it.causes.and(causes), it.failed + 1);
            if let Some(number) = overdue {
                let (lowest, highest) = it.numbers.unwrap_or((number, number));
                (it.overdue, it.numbers) =
                    (it.overdue + 1, Some((lowest.min(number), highest.max(number))));
            }
        }
    }

    pub(super) fn note_healthy(&mut self, change: i64) {
        self.older.healthy += change;
        self.newer.healthy += change;
    }

    /// When the earliest of them began.
    pub(super) fn first(&self) -> Option<Moment> {
        self.older.first
    }

    pub(super) fn causes(&self) -> Causes {
        self.older.causes
    }

    /// Whether the failures reach `rate` percent of the calls that began with them, too. A burst's
    /// quick errors reach the window before its answers, and its timeouts after them.
    /// `time` is how long failures take.
    pub(super) fn are_dense(
        &mut self,
        window: Counts,
        rate: f64,
        running: &Running,
        time: Duration,
        now: Moment,
    ) -> bool {
        let Tally { first, failed, overdue, numbers, healthy, .. } = self.older;
        let Some((lowest, highest)) = numbers.filter(|_| 2 * overdue > failed) else {
            let (from, to) =
                (first.unwrap_or(now).minus(SAME_TIME), now.minus(time).plus(SAME_TIME));
            let survivors = u64::from(running.between(from, to)) + healthy.max(0).unsigned_abs();
            return reaches(window.failed, window.calls + survivors, rate);
        };
        if highest - lowest >= 2 * window.calls {
            // More of the calls between them may yet fail, so none is forgotten meanwhile.
            self.outcomes = 0;
        }
        reaches(failed, highest - lowest + 1, rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    fn opens(failures: &mut Failures, running: &Running) -> bool {
        let window = Counts { calls: 2, failed: 2, slow: 0 };
        failures.are_dense(window, 50.0, running, Duration::from_millis(20), at(220))
    }

    #[test]
    fn only_the_calls_that_began_among_the_failures_have_outlived_them() {
        let mut failures = Failures::default();
        failures.note(Causes::default(), at(100), None);
        assert!(opens(&mut failures, &Running::from_iter([50, 100, 150, 210])));
        assert!(!opens(&mut failures, &Running::from_iter([100, 150, 200])));
    }

    #[test]
    fn timeouts_count_for_their_share_of_the_calls_in_whatever_order_they_come() {
        for (in_ten, expected) in [(2, false), (4, false), (6, true), (10, true)] {
            let mut numbers: Vec<u64> = (0..1_000).filter(|it| it % 10 < in_ten).collect();
            fastrand::Rng::with_seed(21).shuffle(&mut numbers);
            let mut failures = Failures::default();
            let has_opened = (1..).zip(numbers).any(|(nth, number)| {
                failures.note(Causes::default(), at(0), Some(number));
                failures.slide(Counts { calls: 100, failed: 100, slow: 0 });
                nth >= 20 && opens(&mut failures, &Running::default())
            });
            assert_eq!(has_opened, expected, "{in_ten}");
        }
    }
}
