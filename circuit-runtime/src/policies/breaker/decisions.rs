//! Counts outcomes, and decides when they, or their absence, open or close the breaker.

use std::time::Duration;

use super::ramp::Ramp;
use super::window::{Counts, Sample};
use super::{Machine, trip};
use crate::base::reason::{Causes, Reason};
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// Opening again this soon after closing, not counting the time that failures take, is a relapse.
const RELAPSE: Duration = Duration::from_secs(30);

/// One outcome, as the rules count it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) sample: Sample,
    /// An ignored error or a late drop counts for a recovery, but stays out of the window.
    pub(super) is_for_window: bool,
    pub(super) causes: Causes,
    /// The call's number, if it was overdue.
    pub(super) overdue: Option<u64>,
    pub(super) wait: Option<Span>,
    pub(super) began: Moment,
    pub(super) now: Moment,
}

impl Machine {
    /// Counts one outcome of this generation, and acts on it.
    #[inline]
    pub(super) fn count(&mut self, entry @ Entry { sample, now, .. }: Entry) {
        if sample.failed {
            if self.counts().failed == 0 && self.streak == 0 {
                self.failures = Default::default();
            }
            self.failures.note(entry.causes, entry.began, entry.overdue);
            self.history.throttle.note_failure(entry.wait, self.streak == 0, now);
        }
        self.last_outcome = now;
        self.last_success = if sample.failed { self.last_success } else { now };
        match self.phase {
            State::Closed if entry.is_for_window => {
                self.streak = if sample.failed { self.streak.saturating_add(1) } else { 0 };
                self.window.add(sample);
                if self.ramp.is_some() || !self.window.counts().is_clean() {
                    self.judge_closed(entry);
                }
            }
            State::Closed if self.ramp.is_some() => self.judge_closed(entry),
            State::Open | State::HalfOpen => {
                self.trials.counts.add(sample);
                self.judge_trials(now);
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn judge_closed(&mut self, entry @ Entry { sample, began, now, .. }: Entry) {
        let (config, counts) = (&*self.config, self.window.counts());
        self.failures.slide(config.window(), now);
        let (causes, has_enough) =
            (self.failures.causes(), counts.calls >= config.min_calls().into());
        let reason = if config.consecutive_failures().is_some_and(|limit| self.streak >= limit) {
            Some(Reason::Streak(self.streak, causes))
        } else if let Some(pause) = self.keeps_asking(entry) {
            Some(Reason::Paused(pause))
        } else if let Some(ramp) = &mut self.ramp {
            ramp.record(config, sample, now.span_since(began));
            let was_trial = ramp.trial.is_some_and(|trial| began >= trial);
            was_trial.then(|| trip::by_one(sample, causes))
        } else {
            trip::on_rates(config, counts, causes).filter(|_| has_enough).filter(|it| {
                let (rate, time) = (config.failure_rate(), self.failure_time.get());
                !config.adaptive()
                    || matches!(it, Reason::SlowCalls { .. })
                    || self.failures.are_dense(counts, rate, &self.running, time, now)
            })
        };
        reason.inspect(|&reason| self.open(reason, now));
    }

    /// Opens a closed breaker.
    pub(super) fn open(&mut self, reason: Reason, now: Moment) {
        if let Some(calls) = reason.hung_calls() {
            self.overdue_calls = self.overdue_calls.saturating_add(calls);
            self.failure_time.raise(self.silence.limit);
        }
        self.history.was_overloaded =
            self.ramp.is_some() || self.stretch.is_stretched() || self.is_relapse(reason, now);
        self.history.is_borrowed = false;
        let is_paced = self.ramp.as_ref().is_some_and(|ramp| ramp.trial.is_some());
        self.history.throttle.keep_latest(match reason {
            Reason::Failures { failed, .. } => failed,
            Reason::Streak(failed, _) => failed.into(),
            Reason::TrialFailed(_) | Reason::Paused(_) => u64::MAX,
            _ => 0,
        });
        let pause = self.begin_pause(now);
        self.enter(State::Open, pause.map_or(reason, Reason::Paused), now);
        if reason.hung_calls().is_some() || matches!(reason, Reason::TrialOverdue(_)) {
            self.streams.note_hang(self.silence.heard);
        }
        if !is_paced {
            self.trials.due = now;
            // Where only the server's word has opened it, the server's wait is the whole wait.
            if !matches!(reason, Reason::Paused(_)) {
                self.put_off_trials(self.waits + 1, now);
            }
        }
        self.trials.due = self.trials.due.max(pause.map_or(now, |it| now.after(it)));
    }

    /// Whether the failures began so soon after it closed that full load may have caused them.
    fn is_relapse(&self, reason: Reason, now: Moment) -> bool {
        let Some(recovered) = self.history.recovered else { return false };
        match reason {
            Reason::Silence { .. } if self.history.closed_unanswered => false,
            // If it answered at full load for longer than an answer takes, the load is not why it hung.
            Reason::Silence { .. } => self.silence.heard <= recovered.after(self.stretch.latest()),
            _ => now < recovered.plus(RELAPSE).plus(self.failure_time.get().saturating_mul(2)),
        }
    }

    /// Closes a breaker whose trials have outlived the failures.
    pub(super) fn watch_trials(&mut self, now: Moment) {
        let limit = self.usual.overdue_after();
        if self.running.older_than(limit, now) > 0 {
            self.failure_time.raise(limit);
        }
        let outlived = self.proof().map_or(0, |proof| self.running.older_than(proof, now));
        let outlived = outlived.max(self.streams.proven(self.failure_time.get(), now));
        let counts =
            Counts { calls: self.trials.counts.calls + u64::from(outlived), ..self.trials.counts };
        let are_enough = counts.calls >= self.config.half_open_calls().into();
        if outlived > 0 && are_enough && !trip::reaches_a_rate(&self.config, counts) {
            self.recover(Reason::Outlived, now);
        }
    }

    pub(super) fn judge_trials(&mut self, now: Moment) {
        let (counts @ Counts { calls, failed, .. }, causes) =
            (self.trials.counts, self.failures.causes());
        let verdict = if failed > 0 && self.config.consecutive_failures().is_some() {
            Some(Reason::TrialFailed(causes))
        } else if calls < self.config.half_open_calls().into() {
            return;
        } else if calls == 1 && failed == 1 {
            Some(Reason::TrialFailed(causes))
        } else {
            trip::on_rates(&self.config, counts, causes)
        };
        let Some(reason) = verdict else {
            return self.recover(Reason::Recovered { passed: calls - failed, calls }, now);
        };
        self.trials.start_over();
        self.history.is_borrowed = false;
        let pause = self.begin_pause(now);
        if self.phase == State::HalfOpen {
            self.enter(State::Open, pause.map_or(reason, Reason::Paused), now);
        }
        if !self.config.adaptive() {
            self.put_off_trials(self.waits + 1, now);
        }
        if let Some(pause) = pause {
            self.trials.due = self.trials.due.max(now.after(pause));
        }
    }

    /// A call from before the opening has succeeded. It closes the breaker if it was taken for hung.
    #[cold]
    pub(super) fn take_back(&mut self, took: Span, is_newest: bool, now: Moment) {
        let was_mistaken = match self.onset.as_ref().map(|onset| onset.reason) {
            _ if !self.phase.is_tripped() => false,
            Some(Reason::Silence { .. }) => is_newest,
            Some(Reason::Stuck { after, .. }) => took >= after,
            _ => false,
        };
        if was_mistaken {
            self.usual.learn_from_mistake(took, now);
            self.close(Reason::Answered(took), self.history.was_overloaded, now);
        }
    }

    fn recover(&mut self, reason: Reason, now: Moment) {
        // Stuck calls take so long to show again that no relapse would be seen.
        let were_stuck =
            self.onset.as_ref().is_some_and(|it| matches!(it.reason, Reason::Stuck { .. }));
        self.close(reason, self.history.was_overloaded || were_stuck, now);
        self.history.recovered = Some(now);
        self.history.closed_unanswered = reason == Reason::Outlived;
    }

    fn close(&mut self, reason: Reason, ramps: bool, now: Moment) {
        let ramp = Ramp::new(self.stretch.mean().or(Some(0.0)), now);
        self.enter(State::Closed, reason, now);
        (self.waits, self.trials.due) = (0, now);
        self.history.was_overloaded = ramps;
        self.ramp = (ramps && self.config.adaptive()).then(|| Box::new(ramp));
        if self.ramp.is_none() {
            self.failure_time = Default::default();
        }
    }

    /// No call passes for a success by running long after a hang, or if it may yet be a `slow_call`.
    pub(super) fn proof(&self) -> Option<Span> {
        // A server that throttles says so at once, however long its answers may take.
        let unknown = self.is_throttled().then_some(Span::new(Duration::MAX));
        let is_hang = self.onset.as_ref().is_some_and(|it| it.reason.hung_calls().is_some());
        self.failure_time
            .proof(self.usual.time().or(unknown))
            .filter(|_| !is_hang && self.config.slow_call().is_none())
    }
}
