//! When and how calls have failed, and so which running calls have outlived the failures.
//!
//! Two blocks take turns, each as long as the window, so together they always cover it.

use std::time::Duration;

use super::running::{Running, SAME_TIME};
use super::window::Counts;
use crate::base::reason::Causes;
use crate::base::time::{Moment, Span};
use crate::options::Window;

const PROOF_FACTOR: u32 = 3;
/// Quicker failures vary that much for no reason.
const SHORTEST_PROOF: Duration = Duration::from_millis(100);

/// Failures that were overdue, and the numbers of the first and the last of them.
#[derive(Clone, Copy, Debug)]
struct Overdue {
    calls: u32,
    first: u32,
    last: u32,
}

impl Overdue {
    /// The numbers wrap.
    fn and(self, other: Self) -> Self {
        let is_before = |a: u32, b: u32| a.wrapping_sub(b).cast_signed() < 0;
        Self {
            calls: self.calls.saturating_add(other.calls),
            first: if is_before(other.first, self.first) { other.first } else { self.first },
            last: if is_before(self.last, other.last) { other.last } else { self.last },
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Block {
    /// When its earliest failure began.
    first: Moment,
    causes: Causes,
    failed: u32,
    overdue: Option<Overdue>,
    /// Streams that are not watched, or whose readers left. They are in no window, but did not fail.
    healthy: u32,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            first: Moment::NEVER,
            causes: Causes::default(),
            failed: 0,
            overdue: None,
            healthy: 0,
        }
    }
}

#[derive(Debug)]
pub(super) struct Failures {
    /// The present block, and the one before.
    blocks: [Block; 2],
    outcomes: u32,
    began: Moment,
    /// A moving mean of how long the last few failures took. It outlasts the window.
    time: Option<Span>,
}

impl Failures {
    pub(super) fn new(now: Moment) -> Self {
        Self { blocks: Default::default(), outcomes: 0, began: now, time: None }
    }

    /// Follows a window that holds no more failures.
    pub(super) fn clear(&mut self, now: Moment) {
        *self = Self { time: self.time, ..Self::new(now) };
    }

    /// Follows an outcome that enters the window.
    pub(super) fn slide(&mut self, window: Window, now: Moment) {
        self.outcomes = self.outcomes.saturating_add(1);
        let is_full = match window {
            Window::Calls(size) => self.outcomes >= size,
            Window::Time(length) => now >= self.began.plus(length),
        };
        if is_full {
            (self.blocks, self.outcomes, self.began) = ([Block::default(), self.blocks[0]], 0, now);
        }
    }

    pub(super) fn note(&mut self, causes: Causes, began: Moment, overdue: Option<u32>) {
        let block = &mut self.blocks[0];
        let overdue = overdue.map(|number| Overdue { calls: 1, first: number, last: number });
        block.overdue = block.overdue.into_iter().chain(overdue).reduce(Overdue::and);
        block.failed = block.failed.saturating_add(1);
        block.first = block.first.min(began);
        block.causes = block.causes.and(causes);
    }

    pub(super) fn note_time(&mut self, time: Span) {
        let mix = |mean: Span| Span::new(mean.duration() * 3 / 4 + time.duration() / 4);
        self.time = Some(self.time.map_or(time, mix));
    }

    /// Follows a return to full load, after which failures may be of another kind.
    pub(super) fn forget_time(&mut self) {
        self.time = None;
    }

    /// Calls have hung for this long, whatever the ones that ended did.
    pub(super) fn note_hang(&mut self, time: Span) {
        self.time = self.time.max(Some(time));
    }

    pub(super) fn note_healthy(&mut self) {
        self.blocks[0].healthy = self.blocks[0].healthy.saturating_add(1);
    }

    /// A stream that was taken for healthy has come to an outcome of its own.
    pub(super) fn take_back_healthy(&mut self) {
        if let Some(block) = self.blocks.iter_mut().rev().find(|it| it.healthy > 0) {
            block.healthy -= 1;
        }
    }

    /// When the earliest of the window's failures began.
    pub(super) fn first(&self) -> Option<Moment> {
        self.blocks.iter().filter(|it| it.first != Moment::NEVER).map(|it| it.first).min()
    }

    pub(super) fn causes(&self) -> Causes {
        self.blocks[1].causes.and(self.blocks[0].causes)
    }

    pub(super) fn time(&self) -> Duration {
        self.time.map_or(Duration::ZERO, Span::duration)
    }

    /// How long a call has to run to pass for a success. `None` unless answers are known to take far longer.
    pub(super) fn proof(&self, usual: Option<Span>) -> Option<Span> {
        let proof = self.time?.times(PROOF_FACTOR).max(Span::new(SHORTEST_PROOF));
        (proof.times(2) < usual?).then_some(proof)
    }

    /// The calls that began among the window's failures and did not fail with them, but are not in
    /// the window. Quick errors reach it before the answers to the same burst, and timeouts after.
    pub(super) fn survivors(&self, window: Counts, running: &Running, now: Moment) -> u64 {
        let Some(first) = self.first() else { return 0 };
        let healthy: u64 = self.blocks.iter().map(|block| u64::from(block.healthy)).sum();
        let (from, to) = (first.minus(SAME_TIME), now.minus(self.time()).plus(SAME_TIME));
        u64::from(running.between(from, to)) + healthy + self.answered_long_ago(window)
    }

    /// As many calls as bring the overdue failures down to the share that they had when they began.
    fn answered_long_ago(&self, Counts { calls, failed, .. }: Counts) -> u64 {
        let overdue = self.blocks.iter().filter_map(|it| it.overdue).reduce(Overdue::and);
        let Some(Overdue { calls: overdue, first, last }) = overdue else { return 0 };
        let share_then = f64::from(overdue) / (f64::from(last.wrapping_sub(first)) + 1.0);
        let all: f64 = self.blocks.iter().map(|block| f64::from(block.failed)).sum();
        let rate = failed as f64 / calls as f64;
        let excess = (rate * f64::from(overdue) / all - share_then).max(0.0);
        (calls as f64 * excess / (rate - excess)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[test]
    fn a_call_proves_life_only_where_answers_are_slower_than_failures() {
        for (failure, usual, proof) in [
            (2, Some(9_000), Some(100)),
            (500, Some(9_000), Some(1_500)),
            (500, Some(900), None),
            (2, None, None),
        ] {
            let mut failures = Failures::new(at(0));
            failures.note_time(span(failure));
            assert_eq!(failures.proof(usual.map(span)), proof.map(span));
        }
    }

    #[test]
    fn timeouts_that_arrive_together_count_for_their_share_of_the_burst() {
        for (every, first, rate) in [(5, 0, 20), (5, u32::MAX - 99, 20), (1, 0, 60)] {
            let mut failures = Failures::new(at(0));
            for nth in 0..60 {
                failures.note(Causes::default(), at(0), Some(first.wrapping_add(nth * every)));
            }
            let window = Counts { calls: 100, failed: 60, slow: 0 };
            let survivors = failures.survivors(window, &Running::default(), at(5_000));
            assert_eq!(60 * 100 / (100 + survivors), rate);
        }
    }
}
