//! Notices a *partial failure*: most calls fail, but the breaker stays closed as others go on succeeding.

use std::time::Duration;

use crate::base::time::Moment;

/// Every outage begins with a window full of failures. It is a partial failure only if a call that
/// began this much later has succeeded.
const TO_CONFIRM: Duration = Duration::from_secs(5);
/// A partial failure is over when the share of failures falls below this fraction of `failure_rate`. The margin
/// keeps a share that hovers around the rate from being reported again and again.
const OVER_AT: f64 = 2.0 / 3.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Partial {
    #[default]
    No,
    /// Since the window reached the rate.
    Suspected(Moment),
    Confirmed(Moment),
}

impl Partial {
    /// Follows an outcome that has not opened the breaker. `reaches` says whether the failures are at
    /// a percentage, and `newest_success` is when the newest success began.
    #[inline]
    pub(super) fn follow(
        &mut self,
        reaches: impl Fn(f64) -> bool,
        rate: f64,
        newest_success: Moment,
        now: Moment,
    ) {
        *self = match *self {
            _ if !reaches(rate * OVER_AT) => Self::No,
            Self::No if reaches(rate) => Self::Suspected(now),
            Self::Suspected(since) if reaches(rate) && newest_success >= since.plus(TO_CONFIRM) => {
                Self::Confirmed(since)
            }
            unchanged => unchanged,
        };
    }

    /// When it began, once it is confirmed.
    pub(super) fn since(self) -> Option<Moment> {
        if let Self::Confirmed(since) = self { Some(since) } else { None }
    }
}
