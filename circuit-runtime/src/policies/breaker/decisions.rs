//! Counts outcomes, and decides when they open or close the breaker.

use std::time::Duration;

use super::failures::Failures;
use super::ramp::Ramp;
use super::window::{Counts, Sample};
use super::{History, Machine, Phase, trip};
use crate::base::reason::{Causes, Reason};
use crate::base::time::Moment;
use crate::options::Opt;

/// Opening again this soon after closing is a relapse.
const RELAPSE: Duration = Duration::from_secs(30);

impl Machine {
    /// Counts one outcome of this generation, and acts on it.
    pub(super) fn record_one(
        &mut self,
        sample: Sample,
        causes: Causes,
        times @ (began, now): (Moment, Moment),
    ) {
        if sample.failed {
            if self.counts().failed == 0 && self.streak == 0 {
                self.failures = Failures::new(now);
            }
            self.failures.note_failure(causes, began, now);
        }
        self.add(sample, 1, now);
        match self.phase {
            Phase::Closed(None) if sample == Sample::GOOD && self.counts().is_clean() => {}
            Phase::Closed(_) => {
                if let Some(reason) = self.reason_to_open(sample, times) {
                    let recently = |at: Moment| now < at.plus(RELAPSE);
                    self.history.was_overloaded = self.usual.has_stretched()
                        || self.ramp().is_some()
                        || self.history.recovered.is_some_and(recently);
                    self.open(reason, now);
                }
            }
            Phase::HalfOpen(_) => self.judge_trials(now),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn add(&mut self, sample: Sample, times: u32, now: Moment) {
        match &mut self.phase {
            Phase::Closed(_) => {
                self.window.add(sample, times);
                // Without failures they are not read, and the next one starts them afresh.
                if self.window.counts().failed > 0 {
                    self.failures.slide(self.config.window(), times, now);
                }
            }
            Phase::HalfOpen(trials) => trials.counts.add(sample, times),
            Phase::Open { .. } | Phase::ForcedOpen | Phase::Bypassed => {}
        }
        self.note_outcome(sample, times, now);
    }

    #[inline]
    pub(super) fn note_outcome(&mut self, sample: Sample, times: u32, now: Moment) {
        self.last_outcome = now;
        self.last_success = if sample.failed { self.last_success } else { Some(now) };
        self.streak = if sample.failed { self.streak.saturating_add(times) } else { 0 };
    }

    fn reason_to_open(
        &mut self,
        sample: Sample,
        times @ (_, now): (Moment, Moment),
    ) -> Option<Reason> {
        let (config, counts) = (&*self.config, self.window.counts());
        if config.consecutive_failures().is_some_and(|limit| self.streak >= limit) {
            return Some(Reason::Streak(self.streak, self.failures.causes()));
        }
        let (counts, undecided) = if let Phase::Closed(Some(ramp)) = &mut self.phase {
            (ramp.record(config, counts, sample, times)?, 0)
        } else if counts.calls >= config.min_calls().into() && trip::reaches_a_rate(config, counts)
        {
            (
                counts,
                if config.adaptive() { self.failures.undecided(&self.running, now) } else { 0 },
            )
        } else {
            return None;
        };
        trip::on_rates(config, counts, undecided, self.failures.causes())
    }

    pub(super) fn judge_trials(&mut self, now: Moment) {
        let Phase::HalfOpen(trials) = &self.phase else { return };
        let (counts @ Counts { calls, failed, .. }, causes) =
            (trials.counts, self.failures.causes());
        let verdict = if failed > 0 && self.config.consecutive_failures().is_some() {
            Some(Reason::TrialFailed(causes))
        } else if calls < trials.needed(&self.config) {
            return;
        } else if calls == 1 && failed == 1 {
            Some(Reason::TrialFailed(causes))
        } else {
            trip::on_rates(&self.config, counts, 0, causes)
        };
        let Some(reason) = verdict else {
            let ramps = self.history.was_overloaded && self.config.adaptive();
            self.history = History { recovered: Some(now), ..History::default() };
            let reason = Reason::Recovered { passed: calls - failed, calls };
            return self.enter(Phase::Closed(ramps.then(|| Ramp::new(now))), reason, now);
        };
        // A few trials of a dependency that serves most calls often fail by chance.
        let some_passed = failed < calls && counts.slow < calls;
        let keeps_the_wait =
            some_passed && self.config.adaptive() && !self.config.states(Opt::MaxOpenFor);
        self.history.doublings = self.history.doublings.saturating_add((!keeps_the_wait).into());
        self.history.trials_hung =
            failed == calls && causes == Causes { overdue: causes.overdue, ..Causes::default() };
        self.open(reason, now);
    }
}
