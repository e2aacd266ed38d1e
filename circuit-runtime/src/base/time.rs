//! Time as the state machine sees it, with arithmetic that saturates.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use tokio::time::Instant;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// Nanoseconds since a breaker was created.
///
/// Signed, because a test's paused clock can be behind the clock that created the breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    pub(crate) const CREATION: Self = Self(0);

    #[inline]
    pub(crate) fn of(instant: Instant, creation: Instant) -> Self {
        match instant.checked_duration_since(creation) {
            Some(after) => Self(nanos(after)),
            None => Self(-nanos(creation.duration_since(instant))),
        }
    }

    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(nanos(time)))
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        earlier.until(self).map_or(Duration::ZERO, Wait::duration)
    }

    /// The wait for `later`, unless it has come.
    #[inline]
    pub(crate) fn until(self, later: Self) -> Option<Wait> {
        NonZeroU64::new(later.0.saturating_sub(self.0).max(0).unsigned_abs()).map(Wait)
    }

    pub(crate) fn second(self) -> i64 {
        self.0.div_euclid(NANOS_PER_SECOND)
    }

    pub(crate) fn start_of(second: i64) -> Self {
        Self(second.saturating_mul(NANOS_PER_SECOND))
    }
}

/// The nanoseconds until an open breaker admits trials. Few refusals are ever asked for it, so it
/// is not divided into a `Duration` until then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wait(NonZeroU64);

impl Wait {
    pub(crate) fn duration(self) -> Duration {
        Duration::from_nanos(self.0.get())
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.duration().fmt(f)
    }
}

#[inline]
pub(crate) fn nanos(time: Duration) -> i64 {
    i64::try_from(time.as_nanos()).unwrap_or(i64::MAX)
}

/// `first`, doubled `times` times but no longer than `cap`, less a random part of at most
/// `1 / jitter_divisor` so that callers who failed together do not return together.
pub(crate) fn backoff(first: Duration, times: u32, cap: Duration, jitter_divisor: u64) -> Duration {
    let factor = 2_u64.saturating_pow(times);
    let [first, cap] = [first, cap].map(|time| nanos(time).unsigned_abs());
    let full = first.saturating_mul(factor).min(cap);
    Duration::from_nanos(full - fastrand::u64(..=full / jitter_divisor))
}
