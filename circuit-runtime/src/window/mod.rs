//! Recent outcomes, counted by calls or by seconds.

mod calls;
mod seconds;

use crate::config::Window;
use crate::time::Moment;
use calls::LastCalls;
use seconds::LastSeconds;

/// The outcome of a call that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) failed: bool,
    pub(crate) slow: bool,
}

impl Sample {
    /// A call that neither failed nor was slow.
    pub(crate) const GOOD: Self = Self { failed: false, slow: false };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) calls: u64,
    pub(crate) failed: u64,
    pub(crate) slow: u64,
}

impl Counts {
    pub(crate) fn add(&mut self, sample: Sample, times: u32) {
        let times = u64::from(times);
        self.calls += times;
        self.failed += u64::from(sample.failed) * times;
        self.slow += u64::from(sample.slow) * times;
    }

    fn remove(&mut self, old: Self) {
        self.calls -= old.calls;
        self.failed -= old.failed;
        self.slow -= old.slow;
    }

    fn all_good(self) -> bool {
        self.failed == 0 && self.slow == 0
    }

    /// The shares of the calls that failed and that were slow, from 0 to 1.
    pub(crate) fn ratios(self) -> [f64; 2] {
        [self.failed, self.slow].map(|part| part as f64 / self.calls.max(1) as f64)
    }
}

/// How a window takes in good calls that it is only told of later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intake {
    /// After this many, the window holds nothing else and more of them change nothing.
    UpTo(u32),
    /// Each one counts, and belongs to the present bucket if it ends before this moment.
    Before(Moment),
}

#[derive(Debug)]
pub(crate) enum SlidingWindow {
    Calls(LastCalls),
    Seconds(LastSeconds),
}

impl SlidingWindow {
    pub(crate) fn new(window: Window, now: Moment) -> Self {
        match window {
            Window::Calls(size) => Self::Calls(LastCalls::new(size)),
            Window::Time(time) => Self::Seconds(LastSeconds::new(time, now)),
        }
    }

    /// Forgets what has grown too old.
    pub(crate) fn advance(&mut self, now: impl FnOnce() -> Moment) {
        if let Self::Seconds(window) = self {
            window.advance(now());
        }
    }

    /// Adds `times` equal outcomes, at the moment that the window last advanced to.
    pub(crate) fn add(&mut self, sample: Sample, times: u32) {
        match self {
            Self::Calls(window) => window.add(sample, times),
            Self::Seconds(window) => window.add(sample, times),
        }
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::Calls(window) => window.clear(),
            Self::Seconds(window) => window.clear(),
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        match self {
            Self::Calls(window) => window.counts,
            Self::Seconds(window) => window.counts,
        }
    }

    pub(crate) fn intake(&self) -> Intake {
        match self {
            Self::Calls(window) => Intake::UpTo(window.good_calls_that_matter()),
            Self::Seconds(window) => Intake::Before(window.end_of_second()),
        }
    }
}
