//! When and how the window's failures came about, and so how many calls began with them.
//!
//! Two blocks take turns, each as long as the window, so together they always cover it.

use std::time::Duration;

use super::running::{Running, SAME_TIME};
use super::trip::reaches;
use super::window::Counts;
use crate::base::reason::Causes;
use crate::base::time::Moment;
use crate::options::Window;

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    /// When its earliest failure began.
    first: Option<Moment>,
    causes: Causes,
    calls: u64,
    failed: u64,
    /// How many of those were overdue, and the lowest and the highest of their numbers.
    overdue: u64,
    numbers: Option<(u64, u64)>,
    /// Streams that are not watched, or whose readers left. They are in no window, but did not fail.
    healthy: i64,
}

#[derive(Debug, Default)]
pub(super) struct Failures {
    /// The present block, and the one before.
    blocks: [Block; 2],
    outcomes: u32,
    began: Moment,
}

impl Failures {
    /// Follows an outcome that enters the window.
    pub(super) fn slide(&mut self, window: Window, now: Moment) {
        self.blocks[0].calls += 1;
        self.outcomes = self.outcomes.saturating_add(1);
        let is_full = match window {
            Window::Calls(size) => self.outcomes >= size,
            Window::Time(length) => now >= self.began.plus(length),
        };
        if is_full {
            (self.blocks, self.outcomes, self.began) = ([Block::default(), self.blocks[0]], 0, now);
        }
    }

    /// `overdue` is the call's number, if it was.
    pub(super) fn note(&mut self, causes: Causes, began: Moment, overdue: Option<u64>) {
        let block = &mut self.blocks[0];
        block.first = Some(block.first.unwrap_or(began).min(began));
        (block.causes, block.failed) = (block.causes.and(causes), block.failed + 1);
        block.overdue += u64::from(overdue.is_some());
        block.numbers = widest([block.numbers, overdue.map(|it| (it, it))]);
    }

    pub(super) fn note_healthy(&mut self, change: i64) {
        self.blocks[0].healthy += change;
    }

    pub(super) fn causes(&self) -> Causes {
        self.blocks[1].causes.and(self.blocks[0].causes)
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
        let [present, before] = self.blocks;
        let failed = present.failed + before.failed;
        let (first, last) = widest([present.numbers, before.numbers]).unwrap_or_default();
        if 2 * (present.overdue + before.overdue) <= failed {
            let from = before.first.or(present.first).unwrap_or(now).minus(SAME_TIME);
            let outlived = u64::from(running.between(from, now.minus(time).plus(SAME_TIME)));
            return reaches(
                window.failed,
                window.calls + outlived + (present.healthy + before.healthy).max(0) as u64,
                rate,
            );
        }
        if last - first >= present.calls + before.calls {
            // More of the calls between them may yet fail, so none is forgotten meanwhile.
            (self.outcomes, self.began) = (0, now);
        }
        reaches(failed, last - first + 1, rate)
    }
}

fn widest(ranges: [Option<(u64, u64)>; 2]) -> Option<(u64, u64)> {
    ranges.into_iter().flatten().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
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
                failures.slide(Window::Calls(100), at(0));
                nth >= 20 && opens(&mut failures, &Running::default())
            });
            assert_eq!(has_opened, expected, "{in_ten}");
        }
    }
}
