//! The breaker: its states, and what moves it between them.
//!
//! Each adaptive rule is a type of its own: [`Silence`], [`Pace`] with [`Trials`], [`FailureTime`] with
//! [`Failures`], and [`Ramp`]. The owner of a machine calls [`Machine::advance`] before anything else.

mod admitting;
#[cfg(feature = "fleet")]
pub(crate) mod borrowed;
#[path = "ending.rs"]
mod calls;
mod control;
#[path = "transitions.rs"]
mod decisions;
#[path = "tracker/drops.rs"]
mod drops;
#[path = "closed/failures.rs"]
mod failures;
#[path = "journal.rs"]
mod outage;
mod pace;
#[path = "throttle.rs"]
mod pause;
#[path = "tracker/failure_time.rs"]
mod proof;
#[path = "recovery/ramp.rs"]
mod ramp;
#[path = "tracker/running.rs"]
mod running;
#[path = "tracker/silence.rs"]
mod silence;
#[cfg_attr(not(feature = "stream"), expect(dead_code))]
#[path = "tracker/streams.rs"]
mod streams;
#[path = "recovery/slowdown.rs"]
mod stretch;
#[path = "down/trials.rs"]
mod trials;
mod trip;
#[path = "tracker/usual.rs"]
mod usual;
pub(crate) mod window;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::options::{Config, Window};
pub(crate) use admitting::{Role, Ticket};
pub(crate) use calls::{Judgement, Outcome};
use drops::OverdueDrops;
use failures::Failures;
pub(crate) use outage::{Audience, Change, Onset};
use pace::Pace;
pub(crate) use pause::ServerWait;
use pause::Throttle;
use proof::FailureTime;
use ramp::Ramp;
use running::Running;
use silence::Silence;
#[cfg(feature = "stream")]
pub(crate) use streams::Shape;
use streams::Streams;
use stretch::Stretch;
use trials::Trials;
use usual::Usual;
use window::{Counts, SlidingWindow};

/// Outcomes are forgotten after this long without another.
const MAX_AGE: Duration = Duration::from_secs(600);

/// Goes up at a transition, so that an outcome counts only in the state that admitted its call. An
/// adaptive breaker keeps one for a whole outage, as its trials overlap.
pub(crate) type Generation = u32;

/// What an adaptive breaker has found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Learned {
    pub(crate) usual_time: Option<Span>,
    pub(crate) overdue_after: Option<Span>,
    pub(crate) ramp_limit: Option<u32>,
    /// The calls that the present ramp has refused.
    pub(crate) ramp_refusals: u64,
}

/// What earlier outages and recoveries mean for the next. A control wipes it.
#[derive(Debug, Default)]
struct History {
    /// When it last came back to full load.
    recovered: Moment,
    /// Full load has shown itself to be too much, so the next recovery needs a ramp.
    was_overloaded: bool,
    /// It last opened on the evidence of other replicas.
    is_borrowed: bool,
    throttle: Throttle,
}

/// The fields that every call writes lie together, from the end of `usual` on, to span as few cache lines as they
/// can: each of those lines has to move between cores while the lock is held.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Machine {
    pub(crate) config: Arc<Config>,
    /// Only a closed breaker has one.
    ramp: Option<Box<Ramp>>,
    /// The state, or while it observes the one that it would be in.
    phase: State,
    is_observing: bool,
    /// Calls that have been taken for hung since the metrics were last told.
    pub(crate) overdue_calls: u32,
    usual: Usual,
    last_outcome: Moment,
    last_success: Moment,
    /// When the newest call that has succeeded, or has answered with a stream, began.
    pub(crate) newest_success: Moment,
    /// Failures in a row.
    streak: u32,
    pub(crate) generation: Generation,
    stretch: Stretch,
    silence: Silence,
    running: Running,
    pub(crate) changes: VecDeque<Change>,
    window: SlidingWindow,
    trials: Trials,
    pace: Pace,
    failures: Failures,
    failure_time: FailureTime,
    drops: OverdueDrops,
    streams: Streams,
    pub(crate) since: Moment,
    pub(crate) reason: Reason,
    history: History,
    pub(crate) onset: Option<Box<Onset>>,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        let usual = Usual::default();
        Self {
            last_outcome: now,
            last_success: Moment::LONG_AGO,
            newest_success: Moment::LONG_AGO,
            streak: 0,
            generation: 0,
            stretch: Stretch::default(),
            silence: Silence::new(Moment::LONG_AGO, usual.overdue_after),
            running: Running::default(),
            usual,
            window: SlidingWindow::new(config.window(), now),
            config,
            phase: State::Closed,
            is_observing: false,
            overdue_calls: 0,
            changes: VecDeque::new(),
            ramp: None,
            trials: Trials::default(),
            pace: Pace::default(),
            failures: Failures::default(),
            failure_time: FailureTime::default(),
            drops: OverdueDrops::default(),
            streams: Streams::default(),
            since: now,
            reason: Reason::Created,
            history: History::default(),
            onset: None,
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        if self.is_observing { State::ObserveOnly } else { self.phase }
    }

    pub(crate) fn counts(&self) -> Counts {
        match (self.phase, &self.onset) {
            (State::HalfOpen, _) => self.trials.counts,
            (State::Open, Some(onset)) if self.is_observing => onset.counts,
            _ => self.window.counts,
        }
    }

    #[inline]
    pub(crate) fn open_until(&self) -> Option<Moment> {
        (self.phase == State::Open && !self.is_observing).then_some(self.pace.due)
    }

    /// Whether it has been ready for trials, and had none, for as long as outcomes are remembered.
    pub(crate) fn is_abandoned(&self, now: Moment) -> bool {
        now >= self.open_until().unwrap_or(self.since).max(self.last_outcome).plus(MAX_AGE)
    }

    #[inline]
    pub(crate) fn learned(&self) -> Learned {
        let ramp = self.ramp.as_deref().filter(|_| !self.is_observing);
        Learned {
            usual_time: self.usual.time.filter(|_| self.config.adaptive()),
            overdue_after: self.config.adaptive().then_some(self.silence.limit),
            ramp_limit: ramp.map(|it| it.limit().max(1)),
            ramp_refusals: ramp.map_or(0, |it| it.refusals),
        }
    }

    /// The age of the oldest running call, if none that began after it has been answered.
    pub(crate) fn silence(&self, now: Moment) -> Duration {
        let oldest = self.running.oldest();
        now.since(if oldest > self.silence.heard { oldest } else { now })
    }

    /// How long a success usually takes, if there has been one.
    pub(crate) fn usual_time(&self) -> Option<Span> {
        self.usual.time
    }

    /// The time that few calls take longer than.
    pub(crate) fn tail_time(&self) -> Option<Span> {
        self.usual.tail()
    }

    /// Applies what the passing of time alone brings about.
    #[inline]
    pub(crate) fn advance(&mut self, now: Moment) {
        self.window.advance(now);
        let is_stale = now >= self.last_outcome.plus(MAX_AGE);
        if is_stale
            || !self.admits_every_call()
            || now >= self.running.oldest().after(self.silence.limit)
        {
            self.advance_slowly(is_stale, now);
        }
    }

    #[inline(never)]
    fn advance_slowly(&mut self, is_stale: bool, now: Moment) {
        if is_stale && self.config.adaptive() {
            (self.last_outcome, self.trials.counts) = (now, Counts::default());
            self.silence = Silence::new(self.silence.heard, self.silence.limit);
            if matches!(self.config.window(), Window::Calls(_)) {
                self.window.clear();
            }
        }
        if self.ramp.is_some() {
            self.watch_ramp(now);
        }
        if self.phase.is_tripped() {
            self.judge_trials(now);
            self.history.throttle.advance(now);
        }
        if self.phase == State::Open && now >= self.pace.due {
            self.enter(State::HalfOpen, Reason::WaitOver, self.pace.due.max(self.last_outcome));
        }
        let forgotten = self.running.forget(self.silence.horizon(now));
        self.overdue_calls = self.overdue_calls.saturating_add(forgotten);
    }

    /// Changes the options, keeping the state.
    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        let old = std::mem::replace(&mut self.config, config);
        if old.window() != self.config.window() {
            self.window = SlidingWindow::new(self.config.window(), self.window.origin);
        }
        let waits =
            |it: &Config| (it.sets_own_pace(), it.open_for(), it.max_open_for(), it.max_pause());
        if self.phase.is_tripped() && waits(&old) != waits(&self.config) {
            match self.phase == State::Open || self.config.adaptive() {
                true => self.pace.set_due(&self.config, pace::LONGEST),
                false => self.pace.hold_slots(&self.config, self.pace.since),
            }
            self.pace.due = self.pace.due.max(self.cap_pause()).max(now);
        }
        if self.ramp.take_if(|_| !self.config.adaptive()).is_some() {
            self.pace = Pace::default();
        }
        self.advance(now);
    }

    fn enter(&mut self, phase: State, reason: Reason, at: Moment) {
        if self.phase == phase {
            return;
        } else if self.phase == State::Open && phase == State::Closed {
            self.enter(State::HalfOpen, reason, at);
        }
        self.note_change(self.phase, phase, reason, at);
        if self.phase.is_tripped() && phase.is_tripped() && self.config.adaptive() {
            self.phase = phase;
        } else {
            self.begin(phase, reason, at);
        }
    }

    /// Starts a generation.
    fn begin(&mut self, phase: State, reason: Reason, at: Moment) {
        self.phase = phase;
        self.note_outage(reason, at);
        self.generation = self.generation.wrapping_add(1);
        self.window.clear();
        self.running.forget(Moment::NEVER);
        self.failures = Failures::default();
        (self.streak, self.ramp, self.trials) = (0, None, Trials::default());
        if !phase.is_tripped() {
            self.silence = Silence::new(self.running.latest, self.usual.overdue_after);
        }
    }
}
