//! Whether a failed call is tried again, and how long it backs off first.

mod blip;
mod budget;
mod company;

use std::time::Duration;

use crate::base::error::Refusal;
use crate::base::time::{self, Span};
use blip::Blip;
pub(crate) use budget::{Budget, Expense};
use company::Company;
pub(crate) use company::Failures;

/// The first backoff is shortened at random by up to a half, so that callers do not retry together.
const JITTER_DIVISOR: u64 = 2;
/// Later ones are shortened far less, or they would miss the end of a blip that a plain loop outlasts. Nor does a call
/// that the server has turned away gain anything by coming early.
const LEAST_JITTER_DIVISOR: u64 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retries {
    pub(crate) limit: u32,
    pub(crate) backoff: Span,
    pub(crate) max_backoff: Span,
    /// A stated `max_backoff` also caps the waits that the server asks for.
    pub(crate) states_max_backoff: bool,
}

/// What a breaker remembers of the calls that it repeats.
#[derive(Debug, Default)]
pub(crate) struct Repeats {
    pub(crate) blip: Blip,
    pub(crate) company: Company,
}

/// The pause before a retry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) length: Duration,
    /// No further one is allowed, or would end before the deadline.
    pub(crate) is_last: bool,
}

/// A part of a call's span, in 65,535ths, which keeps the call's future small.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Saved(u16);

impl Saved {
    pub(crate) const NONE: Self = Self(0);
}

/// What makes a failure unfit to repeat. It passes from a call to the attempt that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caveat {
    None,
    /// A limit has refused it, so it says nothing about the dependency of the attempt around it. It may be repeated.
    Limited,
    /// The same request would get the same answer.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Final,
    /// It may have been carried out.
    TimedOut,
    /// It has sent a request that is not safe to repeat.
    #[cfg_attr(not(any(feature = "reqwest", feature = "tower")), allow(dead_code))]
    Written,
    /// A nested call has made all the retries that it could.
    Retried,
}

/// Why a retry is not made.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Skip {
    Budget,
    Declined,
    TimedOut,
    Written,
    Nested,
    ServerWait,
    Deadline,
    Trial,
    Refused(Refusal),
}

/// `retry_if` gives `None` if the function does not state it.
pub(crate) fn check(caveat: Caveat, retry_if: impl FnOnce() -> Option<bool>) -> Result<(), Skip> {
    if caveat == Caveat::Retried {
        return Err(Skip::Nested);
    }
    match retry_if() {
        Some(false) => Err(Skip::Declined),
        None if caveat == Caveat::TimedOut => Err(Skip::TimedOut),
        None if caveat == Caveat::Written => Err(Skip::Written),
        None if caveat == Caveat::Final => Err(Skip::Declined),
        _ => Ok(()),
    }
}

impl Retries {
    /// The longest wait of the server's that a call sits out.
    pub(crate) fn longest_wait(self, max_pause: Option<Duration>) -> Duration {
        let max_pause = max_pause.filter(|_| !self.states_max_backoff).unwrap_or_default();
        max_pause.max(self.max_backoff.duration())
    }

    /// The sum of its longest backoffs, which is how long a plain retry loop waits in all.
    pub(crate) fn span(self) -> Duration {
        let doubling = (0..self.limit.min(u64::BITS)).map(|retried| self.longest_backoff(retried));
        let capped =
            self.longest_backoff(u64::BITS).saturating_mul(self.limit.saturating_sub(u64::BITS));
        doubling.fold(capped, Duration::saturating_add)
    }

    fn longest_backoff(self, retried: u32) -> Duration {
        time::doubled(self.backoff.duration(), retried, self.max_backoff.duration())
    }

    /// The backoff after `retried` retries. `saved` adds up what chance has taken off the earlier ones. The last that
    /// fits in the time that is `left` makes up for that, so that a call outlasts what a plain loop would.
    pub(crate) fn backoff(
        self,
        retried: u32,
        has_turned_away: bool,
        left: Duration,
        saved: &mut Saved,
    ) -> Backoff {
        let (longest, unit) = (self.longest_backoff(retried), self.span() / u32::from(u16::MAX));
        let (next, rest) = (
            retried.saturating_add(1),
            longest.saturating_add(unit.saturating_mul(saved.0.into())),
        );
        let is_last_to_fit = rest < left && left - rest <= self.longest_backoff(next);
        if next == self.limit || is_last_to_fit {
            *saved = Saved::NONE;
            return Backoff { length: rest, is_last: true };
        }
        // Callers are spread out by now, and any further cut would make the last backoff longer still.
        if (1..self.limit).contains(&retried) && longest == self.max_backoff.duration() {
            return Backoff { length: longest, is_last: next >= self.limit };
        }
        let length = time::jittered(
            longest,
            if has_turned_away || retried > 0 { LEAST_JITTER_DIVISOR } else { JITTER_DIVISOR },
        );
        saved.0 = saved.0.saturating_add((longest - length).div_duration_f64(unit) as u16);
        Backoff { length, is_last: next >= self.limit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    fn retries(limit: u32, max_backoff: u64) -> Retries {
        Retries {
            limit,
            backoff: span(100),
            max_backoff: span(max_backoff),
            states_max_backoff: false,
        }
    }

    #[test]
    fn the_span_is_the_sum_of_the_longest_backoffs() {
        let spans = [(0, 10_000), (2, 10_000), (5, 10_000), (10, 10_000), (1_000, 100)]
            .map(|(limit, cap)| retries(limit, cap).span().as_millis());
        assert_eq!(spans, [0, 300, 3_100, 42_700, 100_000]);
    }

    #[test]
    fn the_backoffs_add_up_to_nearly_the_span_and_never_to_more() {
        fastrand::seed(1);
        for plan in (1..=12).cycle().take(600).map(|limit| retries(limit, 10_000)) {
            let mut saved = Saved::NONE;
            let total: Duration = (0..plan.limit)
                .map(|it| plan.backoff(it, false, Duration::MAX, &mut saved).length)
                .sum();
            assert!(
                (plan.span() * 999 / 1_000..=plan.span()).contains(&total),
                "{total:?} of {plan:?}"
            );
        }
    }
}
