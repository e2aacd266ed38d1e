//! Counts outcomes, and decides when they, or their absence, open or close the breaker.

use std::time::Duration;

use super::pace::Pace;
use super::ramp::{self, Ramp};
use super::window::{Counts, Sample};
use super::{Machine, trip};
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::options::Window;

/// Opening again this soon after closing, not counting the time that failures take, is a relapse.
const RELAPSE: Duration = Duration::from_secs(30);

impl Machine {
    /// Counts one outcome of this generation, and acts on it.
    #[inline]
    pub(super) fn count(
        &mut self,
        sample: Sample,
        is_for_window: bool,
        began: Moment,
        now: Moment,
    ) {
        self.last_outcome = now;
        self.last_success = if sample.failed { self.last_success } else { now };
        if self.phase.is_tripped() {
            self.trials.counts = self.trials.counts.with(sample);
            return self.judge_trials(now);
        }
        if self.phase == State::Closed && is_for_window {
            self.streak = if sample.failed { self.streak.saturating_add(1) } else { 0 };
            self.window.add(sample);
        }
        if (self.ramp.is_some() || is_for_window && !self.window.counts.is_clean())
            && let Some(reason) = self.judge_closed(sample, began, now)
        {
            self.open(reason, now);
        }
    }

    #[inline(never)]
    fn judge_closed(&mut self, sample: Sample, began: Moment, now: Moment) -> Option<Reason> {
        let (config, counts) = (&*self.config, self.window.counts);
        self.failures.slide(match config.window() {
            Window::Calls(size) => size.into(),
            Window::Time(_) => counts.calls,
        });
        let causes = self.failures.causes();
        if config.consecutive_failures().is_some_and(|limit| self.streak >= limit) {
            return Some(Reason::Streak(self.streak, causes));
        } else if sample.failed
            && let Some(pause) = self.keeps_asking(began)
        {
            return Some(Reason::Paused(pause));
        } else if let Some(ramp) = &mut self.ramp {
            ramp.record(config, sample, now.span_since(began));
            let was_trial = ramp.trial.is_some_and(|trial| began >= trial);
            return trip::on_trials(config, Counts::default().with(sample), causes)
                .filter(|_| was_trial);
        }
        if counts.calls < config.min_calls().into()
            || trip::on_rates(config, counts, causes).is_none()
        {
            self.failures.last_sound = now;
            return None;
        }
        let (rate, time) = (config.failure_rate(), self.failure_time.get());
        let are_dense =
            !config.adaptive() || self.failures.are_dense(counts, rate, &self.running, time, now);
        trip::on_rates(
            config,
            if are_dense { counts } else { Counts { failed: 0, ..counts } },
            causes,
        )
    }

    /// Opens a closed breaker.
    pub(super) fn open(&mut self, reason: Reason, now: Moment) {
        let (hung, is_asked) = (reason.hung_calls(), matches!(reason, Reason::Paused(_)));
        if let Some(calls) = hung {
            self.overdue_calls = self.overdue_calls.saturating_add(calls);
            self.failure_time.raise(self.silence.limit);
        }
        // A hang that load has caused shows first in slower answers.
        let is_soon = now.since(self.history.recovered) < RELAPSE + 2 * self.failure_time.get();
        self.history.was_overloaded =
            self.ramp.is_some() || self.stretch.is_stretched() || is_soon && hung.is_none();
        // A ramp's trial has begun a wait already, and the server's wait needs none beside it.
        let is_paced = self.ramp.as_ref().is_some_and(|ramp| ramp.trial.is_some());
        self.pace.due = if is_paced { self.pace.due } else { now };
        self.history.throttle.keep_those_behind(reason);
        self.stay_open(reason, !is_paced && !is_asked, now);
        let is_hang = hung.is_some() || matches!(reason, Reason::TrialOverdue(_));
        self.trials.must_end = is_hang && self.streams.last_watched > self.silence.heard;
    }

    /// Follows any bad verdict. The next trial is put off for a pause, and for a new wait if it `waits`.
    fn stay_open(&mut self, reason: Reason, waits: bool, now: Moment) {
        let pause = self.begin_pause(now);
        self.history.is_borrowed = false;
        self.trials.start_over();
        self.enter(State::Open, pause.map_or(reason, Reason::Paused), now);
        if waits {
            self.wait_longer(now);
        }
        self.pace.due = self.pace.due.max(pause.map_or(Moment::LONG_AGO, |it| now.after(it)));
    }

    /// Gives a verdict if enough trials have ended, or have outlived the failures.
    pub(super) fn judge_trials(&mut self, now: Moment) {
        if self.running.older_than(self.usual.overdue_after, now) > 0 {
            self.failure_time.raise(self.usual.overdue_after);
        }
        let outlived = self.proof().map_or(0, |proof| self.running.older_than(proof, now));
        let outlived = outlived.max(self.proven_streams(now));
        let Counts { calls, failed, slow } = self.trials.counts;
        let calls = calls + u64::from(outlived);
        let one_decides = failed > 0 && self.config.consecutive_failures().is_some();
        if calls < self.config.half_open_calls().into() && !one_decides {
            return;
        }
        match trip::on_trials(&self.config, Counts { calls, failed, slow }, self.failures.causes())
        {
            Some(reason) => self.stay_open(reason, !self.config.adaptive(), now),
            None if outlived > 0 => self.close(Reason::Outlived, now),
            None => self.close(Reason::Recovered { passed: calls - failed, calls }, now),
        }
    }

    /// A call from before the opening has succeeded. It closes the breaker if it was taken for hung.
    #[cold]
    pub(super) fn take_back(&mut self, took: Span, is_newest: bool, now: Moment) {
        let was_mistaken = match self.onset.as_ref().map(|onset| onset.reason) {
            Some(Reason::Silence { .. }) => is_newest,
            Some(Reason::Stuck { after, .. }) => took >= after,
            _ => false,
        };
        if was_mistaken && self.phase.is_tripped() {
            self.usual.learn_from_mistake(took, now);
            self.close(Reason::Answered(took), now);
        }
    }

    fn close(&mut self, reason: Reason, now: Moment) {
        if !matches!(reason, Reason::Answered(_)) {
            // Stuck calls take so long to show again that no relapse would be seen.
            self.history.was_overloaded |=
                self.onset.as_ref().is_some_and(|it| matches!(it.reason, Reason::Stuck { .. }));
            self.history.recovered = now;
        }
        // A server that limits its rate will say so again if the load is too much.
        self.history.was_overloaded &= !self.history.throttle.is_rate_limited();
        self.enter(State::Closed, reason, now);
        self.pace = Pace::default();
        if self.history.was_overloaded && self.config.adaptive() {
            self.ramp = Some(Box::new(Ramp::new(self.stretch.mean().unwrap_or_default(), now)));
        } else {
            self.failure_time = Default::default();
        }
    }

    /// Ends a ramp that is no longer needed, and opens the breaker if its trial hangs.
    pub(super) fn watch_ramp(&mut self, now: Moment) {
        let (proof, limit) = (self.proof(), self.usual.overdue_after);
        let Some(ramp) = &mut self.ramp else { return };
        ramp.advance(&self.running, proof, limit, now);
        let is_failing = trip::is_halfway(&self.config, self.window.counts);
        let needed = if is_failing { ramp.needed.max(self.last_outcome) } else { ramp.needed };
        let end = ramp::calm_after(needed, self.failure_time.get());
        let is_spent = ramp.limit() <= self.running.calls;
        if is_spent && ramp.trial.is_some_and(|it| now >= it.after(limit)) {
            self.open(Reason::TrialOverdue(limit), now);
        } else if now >= end {
            (self.ramp, self.history.recovered) = (None, end.max(self.last_outcome));
            (self.history.was_overloaded, self.failure_time, self.pace) = Default::default();
        }
    }

    /// How long a call has to run to pass for a success. None does if it may yet be a `slow_call`.
    pub(super) fn proof(&self) -> Option<Span> {
        // A server that throttles says so at once, however long its answers may take.
        let unknown = self.is_throttled().then_some(Span::new(Duration::MAX));
        self.failure_time
            .proof(self.usual.time.or(unknown))
            .filter(|_| self.config.slow_call().is_none())
    }
}
