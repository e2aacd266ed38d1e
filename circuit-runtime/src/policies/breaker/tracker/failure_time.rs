//! How long failures take, and so when a running call has outlived them.
//!
//! Suppose that a model answers in 30 s, and fails in 50 ms during an outage. A trial that is still
//! running after 150 ms has evidently got through, so the breaker closes without waiting for its answer.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::{caps, measure};

/// A call has outlived the failures when it has run for this many times as long.
const FACTOR: u32 = 3;
/// A call has to run for at least this long to have outlived the failures, since shorter times vary by chance.
pub(super) const SHORTEST_LIFE: Duration = Duration::from_millis(100);
/// Failures have become quick when one was quick that began this long after the newest slow one. Otherwise some calls
/// may still be hanging while others get a quick error.
const APART: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FailureTime {
    /// A moving mean of how long the last few failures took.
    mean: Option<Span>,
    /// When the newest quick failure began, and the newest slow one.
    quick: Moment,
    slow: Moment,
}

impl FailureTime {
    pub(super) fn mix(&mut self, time: Span) {
        self.mean = Some(measure::mix(self.mean, time, 4));
    }

    pub(super) fn raise(&mut self, time: Span) {
        self.mean = self.mean.max(Some(time));
    }

    pub(super) fn note_speed(&mut self, began: Moment, is_quick: bool) {
        let newest = if is_quick { &mut self.quick } else { &mut self.slow };
        *newest = began.max(*newest);
    }

    /// If the newest failures were quick, the moment since which no call that has failed was slow.
    pub(super) fn quick_since(self) -> Option<Moment> {
        Some(self.quick.minus(APART)).filter(|it| *it > self.slow)
    }

    pub(super) fn get(self) -> Duration {
        self.mean.map_or(Duration::ZERO, Span::duration).min(caps::FAILURE)
    }

    /// The age at which a call has outlived the failures, which is `least` or more.
    pub(super) fn outlived_after(self, least: Duration) -> Span {
        Span::new(self.get().saturating_mul(FACTOR).max(least))
    }

    /// How long a call has to run to pass for a success. `None` unless answers are known to take far longer.
    pub(super) fn sign_of_life(self, usual: Option<Span>) -> Option<Span> {
        let age = self.mean.and(Some(self.outlived_after(SHORTEST_LIFE)))?;
        (age.times(2) < usual?).then_some(age)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    #[test]
    fn a_call_proves_life_only_where_answers_are_slower_than_failures() {
        for (failure, usual, age) in [
            (2, Some(9_000), Some(100)),
            (500, Some(9_000), Some(1_500)),
            (500, Some(900), None),
            (2, None, None),
        ] {
            let mut time = FailureTime::default();
            time.mix(span(failure));
            assert_eq!(time.sign_of_life(usual.map(span)), age.map(span));
        }
    }
}
