//! What a closed breaker knows of recent outcomes, and whether they are bad enough to open it.

mod failures;
mod partial;

use std::time::Duration;

use super::tracker::Tracker;
use super::trip;
use super::window::{Counts, Sample, SlidingWindow};
use crate::base::reason::{Causes, Reason};
use crate::base::time::Moment;
use crate::options::{Config, Window};
use failures::Failures;
use partial::Partial;

/// This many broken streams in a row open a breaker whose other calls have all succeeded.
const BROKEN_STREAMS: u64 = 5;
/// This many failures in a row open the breaker too, if a waiting call is still being retried in vain after this long.
const RETRIED_CALLS: u32 = 3;
const RETRIED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Closed {
    window: SlidingWindow,
    /// Failures in a row.
    streak: u32,
    /// When the first of those ended.
    streak_since: Moment,
    failures: Failures,
    partial: Partial,
}

impl Closed {
    /// A time window's seconds are counted from `origin`.
    pub(super) fn new(config: &Config, origin: Moment, now: Moment) -> Self {
        let mut window = SlidingWindow::new(config.window(), origin);
        window.advance(now);
        Self {
            window,
            streak: 0,
            streak_since: now,
            failures: Failures::default(),
            partial: Partial::No,
        }
    }

    #[inline]
    pub(super) fn counts(&self) -> Counts {
        self.window.counts()
    }

    #[inline]
    pub(super) fn streak(&self) -> u32 {
        self.streak
    }

    /// When the first of the failures in a row ended, if there are any.
    pub(super) fn streak_since(&self) -> Option<Moment> {
        (self.streak > 0).then_some(self.streak_since)
    }

    pub(super) fn causes(&self) -> Causes {
        self.failures.causes()
    }

    /// When the earliest of the window's failures began.
    pub(super) fn first_failure(&self) -> Option<Moment> {
        self.failures.first()
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Moment) {
        self.window.advance(now);
    }

    /// Since when most calls have been failing, while others succeed.
    pub(super) fn failing_since(&self) -> Option<Moment> {
        self.partial.since().filter(|_| !self.counts().is_clean())
    }

    /// Whether the failures are at `rate` percent of the window, and of the calls that began with them.
    pub(super) fn fails_at(
        &self,
        rate: f64,
        config: &Config,
        calls: &Tracker,
        now: Moment,
    ) -> bool {
        let counts = self.counts();
        counts.calls >= config.min_calls().into()
            && trip::reaches(counts.failed, counts.calls, rate)
            && self.failures.are_dense(counts, rate, calls.running(), calls.failure_time(), now)
    }

    /// Follows an outcome that has not opened the breaker.
    pub(super) fn look_for_a_partial_failure(
        &mut self,
        config: &Config,
        calls: &Tracker,
        now: Moment,
    ) {
        let (mut partial, reaches) = (self.partial, |rate| self.fails_at(rate, config, calls, now));
        partial.follow(reaches, config.failure_rate(), calls.successes().newest(), now);
        self.partial = partial;
    }

    /// When time alone next changes the window.
    pub(super) fn next_change(&self) -> Moment {
        self.window.next_second()
    }

    /// No call has ended for a long time. A time window forgets by itself.
    pub(super) fn forget(&mut self, config: &Config) {
        if matches!(config.window(), Window::Calls(_)) {
            self.window.clear();
        }
    }

    pub(super) fn resize(&mut self, config: &Config, origin: Moment) {
        self.window = SlidingWindow::new(config.window(), origin);
    }

    /// Notes a failure's details. Call this before [`Self::add`]. `overdue` is the call's `Ticket::number` if the
    /// call was overdue.
    pub(super) fn note_failure(
        &mut self,
        causes: Causes,
        began: Moment,
        now: Moment,
        overdue: Option<u32>,
    ) {
        if self.streak == 0 {
            self.streak_since = now;
        }
        if self.counts().failed == 0 && self.streak == 0 {
            self.failures = Failures::default();
        }
        self.failures.note(causes, began, overdue);
    }

    /// Counts streams that are in no window but have not failed, or takes some off that count.
    pub(super) fn note_healthy_streams(&mut self, change: i32) {
        self.failures.note_healthy(change);
    }

    #[inline]
    pub(super) fn add(&mut self, sample: Sample) {
        self.streak = if sample.failed { self.streak.saturating_add(1) } else { 0 };
        self.window.add(sample);
    }

    /// Comes before the outcomes are judged.
    pub(super) fn slide(&mut self, config: &Config) {
        self.failures.slide(match config.window() {
            Window::Calls(size) => size.into(),
            Window::Time(_) => self.counts().calls,
        });
    }

    pub(super) fn judge_streak(&self, config: &Config) -> Option<Reason> {
        let is_too_long = config.consecutive_failures().is_some_and(|limit| self.streak >= limit);
        is_too_long.then(|| Reason::Streak(self.streak, self.causes()))
    }

    /// The reason to open after a waiting call's retry has failed, if there is one. A pool whose workers all wait
    /// makes no new calls, so its window never fills. Other calls end by themselves, and may be a job's few bad rows.
    pub(super) fn judge_waiters(&self, calls: &Tracker, now: Moment) -> Option<Reason> {
        let has_lasted = self.streak >= RETRIED_CALLS && now >= self.streak_since.plus(RETRIED_FOR);
        (has_lasted && calls.have_successes_stopped(now))
            .then(|| Reason::Streak(self.streak, self.causes()))
    }

    /// The reason to open after a stream that `began` then has failed, if there is one.
    ///
    /// No fallback can replace an answer that breaks half way, so a short streak of broken streams is enough. Each
    /// earlier failure in the window makes the required streak one longer, so that chance does not open the
    /// breaker. The stream must have begun after the streak's first failure, since one connection reset can break
    /// many streams at once.
    pub(super) fn judge_broken_streams(&self, began: Moment) -> Option<Reason> {
        let (counts, streak) = (self.counts(), u64::from(self.streak));
        let is_too_long = streak >= BROKEN_STREAMS + counts.failed.saturating_sub(streak)
            && counts.without_ordinary_errors().failed >= BROKEN_STREAMS;
        (is_too_long && began > self.streak_since)
            .then(|| Reason::Streak(self.streak, self.causes()))
    }

    /// The reason to open, if the window has reached the failure rate or the slow-call rate. If `calls` is given,
    /// failures count only for their share of the calls that began with them (rule 3). While the breaker
    /// `is_ramping`, only ordinary errors can open it here, since the ramp deals with all other failures.
    pub(super) fn judge_rates(
        &mut self,
        config: &Config,
        calls: Option<&Tracker>,
        is_ramping: bool,
        now: Moment,
    ) -> Option<Reason> {
        let (counts, causes, rate) = (self.counts(), self.causes(), config.failure_rate());
        let has_enough = counts.calls >= config.min_calls().into();
        let Some(reason) = has_enough.then(|| trip::on_rates(config, counts, causes)).flatten()
        else {
            self.failures.note_sound(now);
            return None;
        };
        let Some(calls) = calls else { return Some(reason) };
        let without_errors =
            trip::reaches(counts.without_ordinary_errors().failed, counts.calls, rate);
        let is_outage = without_errors && !is_ramping
            || counts.ordinary > 0 && calls.have_successes_stopped(now);
        if is_outage
            && self.failures.are_dense(counts, rate, calls.running(), calls.failure_time(), now)
        {
            return Some(reason);
        }
        trip::on_slow_calls(config, counts).filter(|_| !is_ramping)
    }
}
