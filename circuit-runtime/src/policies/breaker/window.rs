//! Recent outcomes, counted by calls or by seconds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::time::Moment;
use crate::options::Window;

/// Longer time windows grow on demand, so that thousands of quiet keys do not each pay for an hour.
const SECONDS_RESERVED: u64 = 64;

/// The outcome of a call that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) failed: bool,
    pub(crate) slow: bool,
    /// It is an *ordinary error*: a failure that kept its caller waiting no longer than an answer does.
    /// Only a breaker that tolerates those tells them from other failures.
    pub(crate) ordinary: bool,
}

impl Sample {
    /// A call that neither failed nor was slow.
    pub(crate) const GOOD: Self = Self { failed: false, slow: false, ordinary: false };
    /// A failure that counts in full.
    pub(crate) const FAILED: Self = Self { failed: true, ..Self::GOOD };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) calls: u64,
    pub(crate) failed: u64,
    pub(crate) slow: u64,
    /// Those of the failures that were ordinary errors.
    pub(crate) ordinary: u64,
}

impl Counts {
    pub(super) fn with(self, sample: Sample) -> Self {
        Self {
            calls: self.calls + 1,
            failed: self.failed + u64::from(sample.failed),
            slow: self.slow + u64::from(sample.slow),
            ordinary: self.ordinary + u64::from(sample.ordinary),
        }
    }

    /// The same calls, if the ordinary errors among them had not failed.
    pub(super) fn without_ordinary_errors(self) -> Self {
        Self { failed: self.failed - self.ordinary, ordinary: 0, ..self }
    }

    /// Whether none of the calls failed or was slow.
    #[inline]
    pub(crate) fn is_clean(self) -> bool {
        self.failed == 0 && self.slow == 0
    }

    fn without(self, old: Self) -> Self {
        Self {
            calls: self.calls - old.calls,
            failed: self.failed - old.failed,
            slow: self.slow - old.slow,
            ordinary: self.ordinary - old.ordinary,
        }
    }

    /// The shares of the calls that failed and that were slow, from 0 to 1.
    pub(crate) fn ratios(self) -> [f64; 2] {
        [self.failed, self.slow].map(|part| part as f64 / self.calls.max(1) as f64)
    }
}

#[derive(Debug)]
enum Kept {
    /// A ring with four bits for each call, and the place that the next one overwrites.
    Calls { ring: Box<[u8]>, size: u32, next: u32 },
    /// Each second that had a call, oldest first, and the present one. That never goes back, even if
    /// threads report their times out of order.
    Seconds { seconds: VecDeque<(u64, Counts)>, length: u64, present: u64 },
}

#[derive(Debug)]
pub(super) struct SlidingWindow {
    counts: Counts,
    /// Seconds are counted from here.
    origin: Moment,
    kept: Kept,
}

impl SlidingWindow {
    pub(super) fn new(window: Window, origin: Moment) -> Self {
        let kept = match window {
            Window::Calls(size) => {
                Kept::Calls { ring: vec![0; size.div_ceil(2) as usize].into(), size, next: 0 }
            }
            Window::Time(time) => {
                let seconds =
                    VecDeque::with_capacity(time.as_secs().min(SECONDS_RESERVED) as usize);
                Kept::Seconds { seconds, length: time.as_secs(), present: 0 }
            }
        };
        Self { counts: Counts::default(), origin, kept }
    }

    #[inline]
    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    /// Forgets what has grown too old.
    pub(super) fn advance(&mut self, now: Moment) {
        let Kept::Seconds { seconds, length, present } = &mut self.kept else { return };
        *present = now.since(self.origin).as_secs().max(*present);
        while let Some(&(_, old)) = seconds.front().filter(|it| *present - it.0 >= *length) {
            self.counts = self.counts.without(old);
            seconds.pop_front();
        }
    }

    /// When a time window moves on by a second.
    pub(super) fn next_second(&self) -> Moment {
        match self.kept {
            Kept::Seconds { present, .. } => self.origin.plus(Duration::from_secs(present + 1)),
            Kept::Calls { .. } => Moment::NEVER,
        }
    }

    /// Adds an outcome, at the moment that the window last advanced to.
    #[inline]
    pub(super) fn add(&mut self, sample: Sample) {
        // If every place holds a good call, it does not matter which is the oldest.
        let is_full =
            matches!(self.kept, Kept::Calls { size, .. } if self.counts.calls == u64::from(size));
        if !(sample == Sample::GOOD && is_full && self.counts.is_clean()) {
            self.push(sample);
        }
    }

    fn push(&mut self, sample: Sample) {
        match &mut self.kept {
            Kept::Calls { ring, size, next } => {
                let (byte, shift) = (&mut ring[*next as usize / 2], *next % 2 * 4);
                if self.counts.calls == u64::from(*size) {
                    let old = u64::from(*byte >> shift);
                    self.counts = self.counts.without(Counts {
                        calls: 1,
                        failed: old & 1,
                        slow: old >> 1 & 1,
                        ordinary: old >> 2 & 1,
                    });
                }
                let bits = u8::from(sample.failed)
                    | u8::from(sample.slow) << 1
                    | u8::from(sample.ordinary) << 2;
                *byte = *byte & !(0b1111 << shift) | bits << shift;
                *next = if *next + 1 < *size { *next + 1 } else { 0 };
            }
            Kept::Seconds { seconds, present, .. } => match seconds.back_mut() {
                Some((second, counts)) if second == present => *counts = counts.with(sample),
                _ => seconds.push_back((*present, Counts::default().with(sample))),
            },
        }
        self.counts = self.counts.with(sample);
        debug_assert!(self.counts.failed.max(self.counts.slow) <= self.counts.calls);
        debug_assert!(self.counts.ordinary <= self.counts.failed);
    }

    /// Empties the window. The ring need not be zeroed, since it is not read again until all of it has been
    /// overwritten.
    pub(super) fn clear(&mut self) {
        self.counts = Counts::default();
        if let Kept::Seconds { seconds, .. } = &mut self.kept {
            seconds.clear();
        }
    }
}
