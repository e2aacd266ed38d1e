//! How long successes take, and so when a running call is overdue.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::breaker::MAX_AGE;
use crate::policies::caps;
use crate::policies::measure::percentile;

const KEPT: usize = 64;
const ENOUGH: usize = 20;
/// `tail` is at most this many times the usual time.
const LONGEST_TAIL: u32 = 5;
pub(super) const SHORTEST_LIMIT: Duration = Duration::from_secs(1);
/// The age at which a call is overdue until enough successes are known.
pub(crate) const FIRST_LIMIT: Duration = Duration::from_secs(60);

/// A call that was taken for hung has been answered.
#[derive(Debug)]
struct Mistake {
    /// Calls are overdue no sooner than this, `until` then.
    limit: Span,
    until: Moment,
    /// How many more of the calls that were taken for hung have to be answered, and by when.
    owed: u32,
    owed_by: Moment,
}

/// The order of the fields keeps `successes` next to the breaker's other fields that every call writes, so that a
/// call touches few cache lines.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Usual {
    /// The latest successes, in microseconds.
    times: [u32; KEPT],
    /// Their 75th percentile.
    time: Option<Span>,
    /// A time that few of them come near. A call is overdue after this, or after a second if that is later.
    longer_than_most: Span,
    overdue_after: Span,
    mistake: Option<Box<Mistake>>,
    successes: usize,
}

impl Default for Usual {
    fn default() -> Self {
        let overdue_after = Span::new(FIRST_LIMIT);
        Self {
            times: [0; KEPT],
            time: None,
            longer_than_most: overdue_after,
            overdue_after,
            mistake: None,
            successes: 0,
        }
    }
}

impl Usual {
    #[inline]
    pub(super) fn time(&self) -> Option<Span> {
        self.time
    }

    #[inline]
    pub(super) fn overdue_after(&self) -> Span {
        self.overdue_after
    }

    pub(super) fn recent(&self) -> impl Iterator<Item = Span> {
        self.times
            .iter()
            .take(self.successes)
            .map(|&it| Span::new(Duration::from_micros(it.into())))
    }

    pub(super) fn longer_than_most(&self) -> Span {
        self.longer_than_most
    }

    /// Raises the limit to a function's `timeout` while few successes are known. Returns whether it did.
    #[inline]
    pub(super) fn allow_for(&mut self, timeout: Span) -> bool {
        let is_raised = !self.is_known() && timeout > self.overdue_after;
        self.overdue_after = if is_raised { timeout } else { self.overdue_after };
        is_raised
    }

    #[inline]
    fn is_known(&self) -> bool {
        self.successes >= ENOUGH
    }

    #[inline]
    pub(super) fn learn(&mut self, time: Span, now: Moment) {
        self.times[self.successes % KEPT] = time.micros().try_into().unwrap_or(u32::MAX);
        self.successes = self.successes.wrapping_add(1);
        let is_due = self.successes < KEPT || self.successes.is_multiple_of(KEPT);
        if is_due || time > self.overdue_after {
            self.revise(now);
        }
    }

    /// A call that was taken for hung has succeeded after this long. That holds only if `owed` more are answered
    /// by `owed_by`.
    pub(super) fn learn_from_mistake(
        &mut self,
        time: Span,
        owed: u32,
        owed_by: Moment,
        now: Moment,
    ) {
        let limit = time.times(2).min(Span::new(caps::LATE_ANSWER));
        let until = now.plus(MAX_AGE);
        self.mistake = Some(Box::new(Mistake { limit, until, owed, owed_by }));
        self.revise(now);
    }

    /// A call from before the breaker closed has been answered.
    pub(super) fn note_late_answer(&mut self) {
        if let Some(mistake) = &mut self.mistake {
            mistake.owed = mistake.owed.saturating_sub(1);
        }
    }

    /// Takes back the last mistake, if the other calls have not been answered, or one has now `failed_at` a greater
    /// age. Returns whether it did.
    pub(super) fn take_back_a_mistake(&mut self, failed_at: Option<Span>, now: Moment) -> bool {
        let was_none = |it: &mut Box<Mistake>| {
            it.owed > 0 && now >= it.owed_by || failed_at.is_some_and(|age| age.times(2) > it.limit)
        };
        let was_no_mistake = self.mistake.take_if(was_none).is_some();
        if was_no_mistake {
            self.revise(now);
        }
        was_no_mistake
    }

    /// The 95th percentile of the latest successes, if enough are known. A hedge starts after this time. If more
    /// than one call in twenty hangs, each hedged call would push the percentile higher without end, so it is
    /// capped at `LONGEST_TAIL` usual times.
    pub(super) fn tail(&self) -> Option<Span> {
        self.is_known().then(|| self.percentile(95).min(self.percentile(75).times(LONGEST_TAIL)))
    }

    fn percentile(&self, percent: usize) -> Span {
        let mut times = self.times;
        let micros = percentile(&mut times[..self.successes.min(KEPT)], percent, u32::cmp);
        Span::new(Duration::from_micros(micros.unwrap_or_default().into()))
    }

    #[inline(never)]
    fn revise(&mut self, now: Moment) {
        let usual = self.percentile(75);
        // Suppose that one call in five is slow. The 90th percentile keeps those calls from being overdue, which
        // matters if the quick calls stop coming.
        let limit = (usual.duration() * 2).max(self.percentile(90).duration() * 5 / 4);
        let least = if self.is_known() { Span::new(SHORTEST_LIMIT) } else { self.overdue_after };
        self.longer_than_most = Span::new(limit);
        let limit = self.longer_than_most.max(least);
        self.time = Some(usual).filter(|_| self.successes > 0);
        self.overdue_after = self
            .mistake
            .as_ref()
            .filter(|it| now < it.until)
            .map_or(limit, |it| it.limit.max(limit));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    fn after(millis: impl IntoIterator<Item = u64>) -> Usual {
        let mut usual = Usual::default();
        millis.into_iter().for_each(|it| usual.learn(span(it), at(0)));
        usual
    }

    #[test]
    fn the_limit_leaves_room_for_most_calls_and_for_a_slow_minority_but_not_for_outliers() {
        let slow_every = |nth: u64| (0..128).map(move |it| if it % nth == 0 { 8_000 } else { 20 });
        assert_eq!(after([20; 19]).overdue_after, span(60_000));
        assert_eq!(after([20; 20]).overdue_after, span(1_000));
        assert_eq!(after([3_000; 20]).overdue_after, span(6_000));
        assert_eq!(after(slow_every(5)).overdue_after, span(10_000));
        assert_eq!(after(slow_every(30)).overdue_after, span(1_000));
    }

    #[test]
    fn a_mistake_raises_the_limit_for_ten_minutes() {
        let mut usual = after([20; 64]);
        usual.learn_from_mistake(span(5_000), 0, at(0), at(0));
        for (now, limit) in [(599_000, 10_000), (600_000, 1_000)] {
            (0..64).for_each(|_| usual.learn(span(20), at(now)));
            assert_eq!(usual.overdue_after, span(limit));
        }
    }
}
