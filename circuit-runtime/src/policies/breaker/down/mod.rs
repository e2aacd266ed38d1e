//! An outage: from an opening, through any number of trials, until the breaker closes.

mod draws;
mod fresh_look;
mod trials;

use std::ops::Range;
use std::time::Duration;

use super::pace::{self, Cost, Pace};
use super::rush::Rush;
use super::throttle::Asked;
use super::window::Sample;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::measure::Running;
use draws::Draws;
use fresh_look::{FreshLook, IDLE};
pub(super) use trials::Trials;

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// Every call is refused until then.
    Open { until: Moment },
    /// Trials are admitted. From `next_round` on, more are admitted although earlier ones are still out.
    HalfOpen { next_round: Moment },
}

#[derive(Debug)]
pub(super) struct Down {
    stage: Stage,
    /// Why it opened, and when the calls that opened it began to fail.
    cause: Reason,
    first_failure: Moment,
    /// Since when every call has failed, or when calls came again after an idle time.
    began: Moment,
    pace: Pace,
    trials: Trials,
    draws: Draws,
    pub(super) rush: Rush,
    /// While there is one, no call is refused.
    fresh_look: Option<FreshLook>,
    /// Nobody called for long at some time in this outage.
    has_idled: bool,
    /// When the pause that the server has asked for began and ends.
    pause: Option<Range<Moment>>,
    /// Set while the server is taken to be limiting its rate. That ends at this moment, which is when a trial
    /// becomes overdue. Until a trial has begun, the moment is `NEVER`.
    rate_limited_until: Option<Moment>,
    /// It last opened on the evidence of other replicas.
    is_borrowed: bool,
}

impl Down {
    /// Starts as open `until` then.
    pub(super) fn new(
        cause: Reason,
        first_failure: Moment,
        began: Moment,
        pace: Pace,
        until: Moment,
    ) -> Self {
        Self {
            stage: Stage::Open { until },
            cause,
            first_failure,
            began,
            pace,
            trials: Trials::default(),
            draws: Draws::default(),
            rush: Rush::default(),
            fresh_look: None,
            has_idled: false,
            pause: None,
            rate_limited_until: None,
            is_borrowed: false,
        }
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        match self.stage {
            Stage::Open { .. } => State::Open,
            Stage::HalfOpen { .. } => State::HalfOpen,
        }
    }

    #[inline]
    pub(super) fn open_until(&self) -> Option<Moment> {
        if let Stage::Open { until } = self.stage { Some(until) } else { None }
    }

    /// When time alone allows another trial.
    pub(super) fn next_trial(&self) -> Moment {
        let (Stage::Open { until: next } | Stage::HalfOpen { next_round: next }) = self.stage;
        next
    }

    fn set_next_trial(&mut self, at: Moment) {
        let (Stage::Open { until: next } | Stage::HalfOpen { next_round: next }) = &mut self.stage;
        *next = at;
    }

    pub(super) fn cause(&self) -> Reason {
        self.cause
    }

    pub(super) fn first_failure(&self) -> Moment {
        self.first_failure
    }

    pub(super) fn pace(&self) -> Pace {
        self.pace
    }

    pub(super) fn began(&self) -> Moment {
        self.began
    }

    pub(super) fn trials(&self) -> &Trials {
        &self.trials
    }

    pub(super) fn trials_mut(&mut self) -> &mut Trials {
        &mut self.trials
    }

    pub(super) fn draws(&self) -> &Draws {
        &self.draws
    }

    pub(super) fn draws_mut(&mut self) -> &mut Draws {
        &mut self.draws
    }

    pub(super) fn has_idled(&self) -> bool {
        self.has_idled
    }

    pub(super) fn takes_a_fresh_look(&self) -> bool {
        self.fresh_look.is_some()
    }

    /// Whether its trial is long due, and no call has come to make it.
    pub(super) fn is_idle(&self, now: Moment) -> bool {
        now >= self.next_trial().plus(IDLE)
    }

    /// The length of the present wait, or of a usual one if that is longer.
    fn wait(&self) -> Duration {
        self.next_trial().since(self.pace.since()).max(pace::LONGEST)
    }

    /// Stops refusing calls, as the first of them comes after an idle time. Some of the calls may be bad rows, so
    /// it passes over a quick error for each trial that nobody came to make.
    pub(super) fn take_a_fresh_look(&mut self, now: Moment) {
        let missed = now.since(self.next_trial()).div_duration_f32(self.wait()) as u32;
        self.fresh_look = Some(FreshLook::passing_over(missed.min(self.draws.calls())));
        self.draws.count(0, self.wait(), now);
        self.has_idled = true;
        self.began = now;
    }

    /// Counts calls that have come while no trial was due.
    pub(super) fn note_calls(&mut self, calls: u32, now: Moment) {
        self.pace.note_turned_away(calls);
        self.draws.count(calls, self.wait(), now);
    }

    pub(super) fn note_waiter(&mut self) {
        self.pace.note_waiter();
    }

    /// Whether one of the `calls` that have just been counted is to be a trial after all.
    pub(super) fn draws_one_of(&self, calls: u32, are_failures_quick: bool) -> bool {
        fastrand::f32() < self.draws.chance(calls, are_failures_quick)
    }

    /// Counts the outcome of a trial.
    pub(super) fn add(&mut self, sample: Sample, are_failures_quick: bool, now: Moment) {
        self.trials.add(sample);
        self.draws.note_outcome(now);
        if let Some(look) = self.fresh_look.as_mut().filter(|_| sample != Sample::GOOD) {
            look.note_failure(are_failures_quick, now);
        }
    }

    pub(super) fn pause(&self) -> Option<Range<Moment>> {
        self.pause.clone().filter(|it| !it.is_empty() && self.open_until().is_some())
    }

    #[inline]
    pub(super) fn is_rate_limited(&self) -> bool {
        self.rate_limited_until.is_some()
    }

    /// How many trials it would admit now.
    pub(super) fn room(&self, config: &Config, now: Moment) -> u32 {
        let Stage::HalfOpen { next_round } = self.stage else { return 0 };
        self.trials.free_slots(config.half_open_calls()).max((now >= next_round).into())
    }

    /// Stops taking the outage for a rate limit once a trial would be overdue. A server that limits its rate says
    /// so at once, so a trial that hangs shows some other trouble.
    /// Also ends a fresh look that has found its evidence among the `running` calls.
    pub(super) fn advance(&mut self, running: &Running, overdue: Span, now: Moment) {
        self.fresh_look.take_if(|it| it.is_over(running, overdue, now));
        self.rate_limited_until.take_if(|until| *until <= now);
    }

    pub(super) fn half_open(&mut self) {
        debug_assert_eq!(self.state(), State::Open);
        self.stage = Stage::HalfOpen { next_round: self.next_trial() };
    }

    /// Admits a trial that will be overdue at `overdue_at`.
    pub(super) fn admit(&mut self, config: &Config, stamp: Moment, overdue_at: Moment) {
        debug_assert_eq!(self.state(), State::HalfOpen);
        self.rate_limited_until = self.rate_limited_until.map(|it| it.min(overdue_at));
        self.trials.take(config.half_open_calls(), stamp);
    }

    /// Puts the next trial off by the next wait of the pace.
    pub(super) fn wait_longer(&mut self, config: &Config, cost: Cost, now: Moment) {
        self.draws.note_trial(now.since(self.next_trial()), self.pace.turned_away());
        let next = self.pace.next(config, cost, self.next_trial(), now);
        self.set_next_trial(next);
    }

    /// Where trials do not overlap, another round begins only to replace trials that never end.
    pub(super) fn wait_for_this_round(&mut self, config: &Config, now: Moment) {
        let next = self.pace.replace_trials(config, now);
        self.set_next_trial(next);
    }

    /// Goes to the open stage, when the outage begins or its trials have failed. `asked` is the wait that the
    /// latest failures have asked for.
    pub(super) fn reopen(&mut self, asked: Asked, now: Moment) {
        self.stage = Stage::Open { until: self.next_trial() };
        self.trials.start_over();
        self.is_borrowed = false;
        self.pause = asked.pause.map(|time| now..now.after(time));
        self.rate_limited_until = asked.is_rate_limited.then_some(Moment::NEVER);
        self.fresh_look.take_if(|_| self.pause.is_some());
    }

    /// Stays open for at least as long as the server has asked.
    pub(super) fn keep_the_pause(&mut self) {
        let end = self.pause.as_ref().map_or(Moment::LONG_AGO, |it| it.end);
        self.set_next_trial(self.next_trial().max(end));
    }

    /// Applies new options to the wait that is in progress, counted from when it began.
    pub(super) fn reconfigure(&mut self, config: &Config, overlaps_trials: bool, now: Moment) {
        let next = match self.stage {
            Stage::HalfOpen { .. } if !overlaps_trials => {
                self.pace.replace_trials(config, self.pace.since())
            }
            _ => self.pace.due(config, Duration::ZERO),
        };
        if let Some(pause) = &mut self.pause {
            pause.end = pause.end.min(pause.start.plus(config.max_pause().unwrap_or_default()));
        }
        self.set_next_trial(next.max(now));
        self.keep_the_pause();
    }
}

impl Down {
    pub(super) fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Opens, or stays open, until then on the evidence of other replicas.
    pub(super) fn borrow(&mut self, until: Moment) {
        self.stage = Stage::Open { until };
        self.is_borrowed = true;
    }

    pub(super) fn try_by(&mut self, moment: Moment) {
        self.set_next_trial(self.next_trial().min(moment));
    }
}
