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

impl Default for Moment {
    fn default() -> Self {
        Self::LONG_AGO
    }
}

impl Moment {
    pub(crate) const NEVER: Self = Self(i64::MAX);
    pub(crate) const LONG_AGO: Self = Self(i64::MIN);

    #[inline]
    pub(crate) fn now() -> Self {
        let (epoch, now) = (*EPOCH, Instant::now().into_std());
        match now.checked_duration_since(epoch.into_std()) {
            Some(after) => Self(nanos(after)),
            None => Self(-nanos(epoch.into_std().duration_since(now))),
        }
    }

    pub(crate) fn instant(self) -> Instant {
        let offset = Duration::from_nanos(self.0.unsigned_abs());
        if self.0 < 0 { *EPOCH - offset } else { *EPOCH + offset }
    }

    #[inline]
    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(nanos(time)))
    }

    #[inline]
    pub(crate) fn after(self, time: Span) -> Self {
        Self(self.0.saturating_add_unsigned(time.0.get() - 1))
    }

    pub(crate) fn minus(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(time)))
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.span_since(earlier).duration()
    }

    /// Like [`Self::since`], without the division that a `Duration` takes.
    #[inline]
    pub(crate) fn span_since(self, earlier: Self) -> Span {
        Span::of_nanos(self.max(earlier).0.abs_diff(earlier.0).min(i64::MAX.unsigned_abs()))
    }

    /// The wait for `later`, unless it has come.
    #[inline]
    pub(crate) fn until(self, later: Self) -> Option<Span> {
        (self < later).then(|| later.span_since(self))
    }
}

/// A length of time in one word, which `Option` adds nothing to. It holds up to 292 years.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(NonZeroU64);

impl Span {
    #[inline]
    pub(crate) const fn new(time: Duration) -> Self {
        Self::of_nanos(nanos(time).unsigned_abs())
    }

    #[inline]
    const fn of_nanos(nanos: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(nanos))
    }

    #[inline]
    pub(crate) fn seconds(self) -> f64 {
        (self.0.get() - 1).cast_signed() as f64 / 1e9
    }

    /// In seconds, without a division.
    #[inline]
    pub(crate) fn roughly(self) -> f32 {
        (self.0.get() - 1).cast_signed() as f32 * 1e-9
    }

    #[inline]
    pub(crate) fn micros(self) -> u64 {
        (self.0.get() - 1) / 1_000
    }

    #[inline]
    pub(crate) const fn duration(self) -> Duration {
        Duration::from_nanos(self.0.get() - 1)
    }

    #[inline]
    pub(crate) fn times(self, factor: u32) -> Self {
        let nanos = (self.0.get() - 1).saturating_mul(factor.into());
        Self::of_nanos(nanos.min(i64::MAX.unsigned_abs()))
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.duration().fmt(f)
    }
}

#[inline]
pub(crate) const fn nanos(time: Duration) -> i64 {
    const SECOND: i64 = 1_000_000_000;
    match time.as_secs() < (i64::MAX / SECOND) as u64 {
        true => time.as_secs() as i64 * SECOND + time.subsec_nanos() as i64,
        false => i64::MAX,
    }
}

/// A moment this many milliseconds after the epoch.
#[cfg(test)]
pub(crate) const fn at(millis: i64) -> Moment {
    Moment(millis * 1_000_000)
}

#[cfg(test)]
pub(crate) const fn span(millis: u64) -> Span {
    Span::new(Duration::from_millis(millis))
}

/// `first`, doubled `times` times but no longer than `cap`.
pub(crate) fn doubled(first: Duration, times: u32, cap: Duration) -> Duration {
    let [first, cap] = [first, cap].map(|time| nanos(time).unsigned_abs());
    Duration::from_nanos(first.saturating_mul(2_u64.saturating_pow(times)).min(cap))
}

/// `time`, less a random part of at most `1 / divisor`, so that callers who failed together do not return together.
pub(crate) fn jittered(time: Duration, divisor: u64) -> Duration {
    let full = nanos(time).unsigned_abs();
    Duration::from_nanos(full - fastrand::u64(..=full / divisor))
}
