//! Time as the policies see it, with arithmetic that saturates.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use once_cell::sync::Lazy;
use tokio::time::Instant;

/// Nanoseconds on tokio's clock, since the program first read it.
///
/// Signed, because a test's paused clock can be behind the clock that was read first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

static EPOCH: Lazy<Instant> = Lazy::new(Instant::now);

impl Moment {
    #[inline]
    pub(crate) fn now() -> Self {
        let (epoch, now) = (*EPOCH, Instant::now());
        match now.checked_duration_since(epoch) {
            Some(after) => Self(nanos(after)),
            None => Self(-nanos(epoch.duration_since(now))),
        }
    }

    #[inline]
    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(nanos(time)))
    }

    pub(crate) fn minus(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(time)))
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
