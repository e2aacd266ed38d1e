//! Notices a *partial failure*: most calls fail, but the breaker stays closed as others go on succeeding.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::breaker::trip::reaches;
use crate::policies::breaker::window::Counts;

/// Every outage begins with a window full of failures. It is a partial failure only if a call that
/// began this much later has succeeded.
const TO_CONFIRM: Duration = Duration::from_secs(5);
/// It is over when the share of failures is under this part of the rate, so that a share which hovers
/// around the rate is reported once.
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
    /// Follows an outcome that has not opened the breaker. `has_reached` says that the window's
    /// failures are at the rate, and `newest_success` is when the newest success began.
    pub(super) fn follow(
        &mut self,
        (counts, rate): (Counts, f64),
        has_reached: bool,
        newest_success: Moment,
        now: Moment,
    ) {
        *self = match *self {
            _ if !reaches(counts.failed, counts.calls, rate * OVER_AT) => Self::No,
            Self::No if has_reached => Self::Suspected(now),
            Self::Suspected(since) if has_reached && newest_success >= since.plus(TO_CONFIRM) => {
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
