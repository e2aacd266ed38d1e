//! Recent outcomes, counted by calls or by seconds.

mod calls;
mod seconds;

use crate::base::time::Moment;
use crate::options::Window;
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

impl From<Sample> for Counts {
    fn from(Sample { failed, slow }: Sample) -> Self {
        Self { calls: 1, failed: failed.into(), slow: slow.into() }
    }
}

impl Counts {
    pub(crate) fn add(&mut self, sample: Sample) {
        self.calls += 1;
        self.failed += u64::from(sample.failed);
        self.slow += u64::from(sample.slow);
    }

    /// Whether none of the calls failed or was slow.
    #[inline]
    pub(crate) fn is_clean(self) -> bool {
        self.failed == 0 && self.slow == 0
    }

    fn remove(&mut self, old: Self) {
        self.calls -= old.calls;
        self.failed -= old.failed;
        self.slow -= old.slow;
    }

    /// The shares of the calls that failed and that were slow, from 0 to 1.
    pub(crate) fn ratios(self) -> [f64; 2] {
        [self.failed, self.slow].map(|part| part as f64 / self.calls.max(1) as f64)
    }
}

#[derive(Debug)]
pub(crate) enum SlidingWindow {
    Calls(LastCalls),
    Seconds(LastSeconds),
}

impl SlidingWindow {
    /// The seconds of a time window are counted from `origin`.
    pub(crate) fn new(window: Window, origin: Moment, now: Moment) -> Self {
        match window {
            Window::Calls(size) => Self::Calls(LastCalls::new(size)),
            Window::Time(time) => Self::Seconds(LastSeconds::new(time, origin, now)),
        }
    }

    /// Forgets what has grown too old.
    #[inline]
    pub(crate) fn advance(&mut self, now: Moment) {
        if let Self::Seconds(window) = self {
            window.advance(now);
        }
    }

    /// Adds an outcome, at the moment that the window last advanced to.
    #[inline]
    pub(crate) fn add(&mut self, sample: Sample) {
        match self {
            Self::Calls(window) => window.add(sample),
            Self::Seconds(window) => window.add(sample),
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
}
