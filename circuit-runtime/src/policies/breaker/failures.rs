//! When and how the window's failures came about, which the window itself does not keep.
//!
//! Two blocks take turns, each as long as the window, so together they always cover it.

use super::running::Running;
use crate::base::reason::Causes;
use crate::base::time::{Moment, Span};
use crate::options::Window;

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    /// When the earliest failure began, and how long the slowest took.
    times: Option<(Moment, Span)>,
    causes: Causes,
    /// Streams whose readers left. They are in no window, but did not fail.
    healthy: u32,
}

#[derive(Debug)]
pub(super) struct Failures {
    /// The present block, and the one before.
    blocks: [Block; 2],
    outcomes: u32,
    began: Moment,
}

impl Failures {
    pub(super) fn new(now: Moment) -> Self {
        Self { blocks: Default::default(), outcomes: 0, began: now }
    }

    /// Follows the outcomes that enter the window.
    pub(super) fn slide(&mut self, window: Window, outcomes: u32, now: Moment) {
        self.outcomes = self.outcomes.saturating_add(outcomes);
        let is_full = match window {
            Window::Calls(size) => self.outcomes >= size,
            Window::Time(length) => now >= self.began.plus(length),
        };
        if is_full {
            *self = Self { blocks: [Block::default(), self.blocks[0]], outcomes: 0, began: now };
        }
    }

    pub(super) fn note_failure(&mut self, causes: Causes, began: Moment, now: Moment) {
        let block = &mut self.blocks[0];
        block.times = widen(block.times, Some((began, Span::new(now.since(began)))));
        block.causes = block.causes.and(causes);
    }

    #[cfg(feature = "stream")]
    pub(super) fn note_healthy(&mut self) {
        self.blocks[0].healthy = self.blocks[0].healthy.saturating_add(1);
    }

    pub(super) fn causes(&self) -> Causes {
        self.blocks[1].causes.and(self.blocks[0].causes)
    }

    /// The running calls that began among the failures and have outlived them, and the healthy
    /// streams that were left meanwhile.
    pub(super) fn undecided(&self, running: &Running, now: Moment) -> u64 {
        let Some((first, slowest)) = self.times() else { return 0 };
        let healthy: u64 = self.blocks.iter().map(|block| u64::from(block.healthy)).sum();
        running.begun_between(first, now.minus(slowest.duration())) + healthy
    }

    fn times(&self) -> Option<(Moment, Span)> {
        widen(self.blocks[0].times, self.blocks[1].times)
    }
}

fn widen(a: Option<(Moment, Span)>, b: Option<(Moment, Span)>) -> Option<(Moment, Span)> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}
