//! Counts outcomes, and decides when they, or their absence, open or close the breaker.

use std::time::Duration;

use super::closed::Closed;
use super::down::{Down, Trials};
use super::phase::Phase;
use super::ticket::Repetition;
use super::ticket::Weight;
use super::window::{Counts, Sample};
use super::{Machine, trip};
use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::time::{Moment, Span};

/// Where a late answer is in doubt, one in this many of the calls that were taken for hung has to follow it.
const FOLLOWERS: u32 = 2;

impl Machine {
    /// Counts one outcome of this generation, and acts on it.
    #[inline(always)]
    pub(super) fn count(&mut self, weight: Weight, began: Moment, now: Moment) {
        let (Weight::Full(sample) | Weight::ForRecovery(sample)) = weight else { return };
        self.last_outcome = now;
        self.last_success = if sample.failed { self.last_success } else { now };
        match &mut self.phase {
            Phase::Down(down) => {
                down.add(sample, self.calls.are_failures_quick(now), now);
                self.judge_trials(now);
            }
            Phase::Closed(closed) => {
                let is_for_window = matches!(weight, Weight::Full(_));
                if is_for_window {
                    closed.add(sample);
                }
                if self.recovery.ramp().is_some() || is_for_window && !closed.counts().is_clean() {
                    self.judge_closed(sample, began, now);
                }
            }
            Phase::ForcedOpen | Phase::Bypassed => {}
        }
    }

    /// Follows the outcome of a call that `began` then, while the breaker is closed and not all is well.
    #[inline(never)]
    fn judge_closed(&mut self, sample: Sample, began: Moment, now: Moment) {
        if let Some(reason) = self.reason_to_open(sample, began, now) {
            self.open(reason, now);
        } else if let Some(closed) = self.phase.closed_mut().filter(|_| self.rules.tolerates_errors)
        {
            closed.look_for_a_partial_failure(&self.config, &self.calls, now);
        }
    }

    /// Follows a failed retry. That adds nothing to the window, but may show that successes have stopped.
    #[inline(never)]
    pub(super) fn judge_again(&mut self, repeat: Repetition, now: Moment) {
        if self.rules.watches_calls
            && self.recovery.ramp().is_none()
            && let Some(closed) = self.phase.closed_mut()
            && let Some(reason) =
                closed.judge_rates(&self.config, Some(&self.calls), false, now).or_else(|| {
                    closed.judge_waiters(&self.calls, now).filter(|_| repeat == Repetition::Waiting)
                })
        {
            self.open(reason, now);
        }
    }

    fn reason_to_open(&mut self, sample: Sample, began: Moment, now: Moment) -> Option<Reason> {
        let (config, closed) = (&*self.config, self.phase.closed_mut()?);
        closed.slide(config);
        let pause = || self.throttle.keeps_asking(config, closed, self.calls.running(), began);
        let paused = || sample.failed.then(pause).flatten().map(Reason::Paused);
        if let Some(reason) = closed.judge_streak(config).or_else(paused) {
            return Some(reason);
        }
        let calls = self.rules.watches_calls.then_some(&self.calls);
        if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.note_end(sample, now);
        }
        let Some(ramp) = self.recovery.ramp_mut().filter(|_| !sample.ordinary) else {
            return closed.judge_rates(config, calls, self.recovery.ramp().is_some(), now);
        };
        ramp.record(config, sample, now.span_since(began));
        let as_a_trial = trip::on_trials(config, Counts::default().with(sample), closed.causes());
        as_a_trial.filter(|_| ramp.is_trial(began))
    }

    /// Opens a closed breaker on its own evidence.
    #[inline(never)]
    pub(super) fn open(&mut self, reason: Reason, now: Moment) {
        let hung = reason.hung_calls();
        if let Some(calls) = hung {
            self.journal.count_overdue(calls);
            self.calls.raise_failure_time(self.calls.hung_after());
        }
        let has_borne_the_load = self.has_borne_the_load(reason, now);
        self.recovery.note_opening(reason, self.calls.failure_time(), has_borne_the_load, now);
        self.throttle.note_opening(reason, now);
        let is_hang = hung.is_some() || matches!(reason, Reason::TrialOverdue(_));
        let streams_must_end = is_hang && self.calls.has_silent_streams(now);
        let (asked, cost) = (self.throttle.asked(&self.config), self.cost_of_a_trial(now));
        let was_partial = self.phase.closed().is_some_and(|it| it.failing_since().is_some());
        let is_doubtful = self.rules.tolerates_errors && !self.calls.successes().are_known();
        let has_begun_a_wait = self.go_down(asked.pause.map_or(reason, Reason::Paused), now);
        let Some(down) = self.phase.down_mut() else { return };
        down.reopen(asked, now);
        if !has_begun_a_wait && !matches!(reason, Reason::Paused(_)) {
            down.wait_longer(&self.config, cost, now);
        }
        down.keep_the_pause();
        if was_partial {
            down.draws_mut().expect_errors();
        } else if is_doubtful {
            down.draws_mut().doubt_the_opening();
        }
        if streams_must_end {
            down.trials_mut().require_streams_to_end();
        }
    }

    /// Whether the dependency answered all its traffic for a while after it last recovered, and then gave only quick
    /// errors. A ramp would have given it all that traffic by then too, and so would not have helped.
    fn has_borne_the_load(&self, reason: Reason, now: Moment) -> bool {
        let first_failure = self.phase.closed().and_then(Closed::first_failure).unwrap_or(now);
        let sound_until = first_failure.min(self.calls.successes().heard());
        reason.involves_errors()
            && self.calls.are_failures_quick(now)
            && self.recovery.had_settled_by(sound_until, self.calls.usual_time())
    }

    /// Begins an outage. Returns whether a ramp's trial has begun the wait for the next trial already.
    pub(super) fn go_down(&mut self, reason: Reason, now: Moment) -> bool {
        debug_assert_eq!(self.phase.state(), State::Closed);
        let first_failure = self.phase.closed().and_then(Closed::first_failure).unwrap_or(now);
        let began = self.phase.closed().and_then(Closed::streak_since).unwrap_or(now);
        let rush = self.rush_mut().copied().unwrap_or_else(|| self.watch_for_a_rush(reason));
        let (mut pace, next_trial) = self.recovery.stop_ramp();
        // An overloaded server that fails again is still in the same outage.
        pace.note_opening(
            now.since(first_failure.min(self.recovery.overloaded_since().unwrap_or(now))),
        );
        let mut down = Down::new(reason, first_failure, began, pace, next_trial.unwrap_or(now));
        down.rush = rush;
        self.note_change(State::Closed, State::Open, reason, now);
        self.begin(Phase::Down(Box::new(down)), reason, now);
        next_trial.is_some()
    }

    /// Gives a verdict if enough trials have ended, or have outlived the failures.
    #[inline(never)]
    pub(super) fn judge_trials(&mut self, now: Moment) {
        self.calls.take_overdue_calls_for_failures(now);
        let Some(down) = self.phase.down() else { return };
        let trials = down.trials();
        let passes_after = self.calls.stream_passes_after(down.cause().involves_timeouts());
        let older_than = |age| self.calls.running().older_than(age, now);
        let outlived = self.outlives_failures_after().map_or(0, older_than);
        let outlived = outlived.max(trials.streams_open_for(passes_after, now));
        let counts =
            Counts { calls: trials.counts().calls + u64::from(outlived), ..trials.counts() };
        let one_decides = counts.failed > 0 && self.config.consecutive_failures().is_some();
        if counts.calls < self.config.half_open_calls().into() && !one_decides {
            return;
        }
        let (passed, calls) = (counts.calls - counts.failed, counts.calls);
        match trip::on_trials(&self.config, counts, trials.causes()) {
            Some(reason) => self.stay_open(reason, now),
            None if outlived > 0 => self.close(Reason::Outlived, now),
            None => self.close(Reason::Recovered { passed, calls }, now),
        }
    }

    /// Keeps the breaker open after its trials have failed. Where trials overlap, the wait for the next trial began
    /// when they were admitted, so no new wait begins here.
    fn stay_open(&mut self, reason: Reason, now: Moment) {
        let (asked, cost) = (self.throttle.asked(&self.config), self.cost_of_a_trial(now));
        let Some(down) = self.phase.down_mut() else { return };
        let from = down.state();
        down.reopen(asked, now);
        if !self.rules.overlaps_trials {
            down.wait_longer(&self.config, cost, now);
        }
        down.keep_the_pause();
        self.note_stage(from, asked.pause.map_or(reason, Reason::Paused), now);
    }

    /// Records a move between open and half-open during an outage. Does nothing if the state is still `from`.
    pub(super) fn note_stage(&mut self, from: State, reason: Reason, at: Moment) {
        let to = self.phase.state();
        debug_assert!(from.is_tripped() && to.is_tripped());
        if from == to {
            return;
        }
        self.note_change(from, to, reason, at);
        if let Some(down) = self.phase.down_mut().filter(|_| !self.rules.overlaps_trials) {
            *down.trials_mut() = Trials::default();
            self.start_generation();
        }
    }

    /// A call from before the opening has been answered. It closes the breaker if it was taken for hung.
    #[cold]
    pub(super) fn take_back_a_hang(&mut self, took: Span, is_newest: bool, now: Moment) {
        let was_mistaken = match self.phase.down().map(Down::cause) {
            Some(Reason::Silence { .. }) => is_newest,
            Some(Reason::Stuck { after, .. }) => took >= after,
            _ => false,
        };
        self.calls.note_stale_answer();
        if was_mistaken {
            let hung = self.phase.down().and_then(|it| it.cause().hung_calls()).unwrap_or(0);
            let owed =
                if self.recovery.have_answers_begun_to_slow() { hung / FOLLOWERS } else { 0 };
            let opened = self.journal.onset().map_or(now, |it| it.at);
            self.calls.learn_from_a_mistake(took, owed, opened, now);
            self.close(Reason::Answered(took), now);
        }
    }

    fn close(&mut self, reason: Reason, now: Moment) {
        let Some(down) = self.phase.down() else { return };
        // A server that limits its rate will say so again if the load is too much. And one that has been left alone
        // for long has shown no overload since.
        let needs_no_ramp = down.is_rate_limited() || down.has_idled();
        let (pace, rush) = (down.pace(), down.rush);
        self.recovery.note_closing(down.cause(), reason, needs_no_ramp, now);
        if down.state() == State::Open {
            self.note_change(State::Open, State::HalfOpen, reason, now);
        }
        self.note_change(State::HalfOpen, State::Closed, reason, now);
        self.begin(self.new_closed(now), reason, now);
        if self.recovery.is_overloaded() && self.rules.ramps {
            self.recovery.start_ramp(pace, rush, now);
        } else {
            self.calls.forget_failure_time();
        }
    }

    /// Ends a ramp that is no longer needed, and opens the breaker if the ramp's trial hangs.
    pub(super) fn watch_ramp(&mut self, now: Moment) {
        let (outlived, overdue) = (self.outlives_failures_after(), self.calls.overdue_after());
        let (Some(ramp), Some(closed)) = (self.recovery.ramp_mut(), self.phase.closed()) else {
            return;
        };
        ramp.advance(self.calls.running(), outlived, overdue, now);
        let is_failing = trip::is_halfway(&self.config, closed.counts().without_ordinary_errors());
        // Slow failures take their time to show, but none can come if no call is running.
        let unseen = if self.calls.running().calls() > 0 {
            self.calls.failure_time()
        } else {
            Duration::ZERO
        };
        let end = ramp.may_end_at(is_failing.then_some(self.last_outcome), unseen);
        if ramp.has_hung_trial(self.calls.running().calls(), overdue, now) {
            self.open(Reason::TrialOverdue(overdue), now);
        } else if now >= end || self.calls.running().calls() == 0 && ramp.has_outlasted_a_burst(now)
        {
            self.recovery.finish_ramp(end.min(now).max(self.last_outcome));
            self.calls.forget_failure_time();
        }
    }

    /// Applies a control. If the same control is in force already, only its reason is updated.
    pub(crate) fn control(&mut self, control: Control, reason: Reason, now: Moment) {
        if Control::behind(self.state()) == Some(control) {
            return self.journal.set_reason(reason);
        }
        let (to, phase) = match control {
            Control::ForceOpen => (State::ForcedOpen, Phase::ForcedOpen),
            Control::Bypass => (State::Bypassed, Phase::Bypassed),
            Control::ObserveOnly => (State::ObserveOnly, self.new_closed(now)),
            Control::Reset => (State::Closed, self.new_closed(now)),
        };
        if self.state() != to {
            self.note_change(self.state(), to, reason, now);
        }
        self.throttle = Default::default();
        self.recovery.forget();
        self.calls.forget_failure_time();
        if std::mem::replace(&mut self.is_observing, to == State::ObserveOnly) {
            // An outage that was only observed refused nothing, so a real one does not go on from it.
            self.journal.end_outage();
        }
        self.begin(phase, reason, now);
    }

    fn new_closed(&self, now: Moment) -> Phase {
        Phase::Closed(Closed::new(&self.config, self.created, now))
    }

    fn begin(&mut self, phase: Phase, reason: Reason, at: Moment) {
        let counts = self.phase.closed().map(Closed::counts).unwrap_or_default();
        match phase {
            Phase::Closed(_) | Phase::Bypassed => self.journal.end_outage(),
            Phase::Down(_) | Phase::ForcedOpen => self.journal.begin_outage(reason, counts, at),
        }
        self.phase = phase;
        self.start_generation();
    }

    fn start_generation(&mut self) {
        debug_assert!(self.recovery.ramp().is_none());
        self.generation = self.generation.wrapping_add(1);
        self.quiet_until = Moment::LONG_AGO;
        self.calls.start_generation(self.phase.down().is_some());
    }

    fn note_change(&mut self, from: State, to: State, reason: Reason, at: Moment) {
        let is_shadow = self.is_observing && ![from, to].contains(&State::ObserveOnly);
        self.journal.note(from, to, reason, at, is_shadow, self.config.sets_own_pace());
    }
}
