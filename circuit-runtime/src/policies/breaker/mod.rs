//! The breaker: its states, and what moves it between them.
//!
//! Its owner calls [`Machine::advance`] before anything else.

#[cfg(feature = "fleet")]
pub(crate) mod borrowed;
mod calls;
mod decisions;
mod drops;
mod failures;
mod outage;
mod ramp;
mod running;
mod shadow;
mod trials;
mod trip;
mod usual;
pub(crate) mod window;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::time::{self, Moment, Span};
use crate::options::{Config, Window};
#[cfg(feature = "stream")]
pub(crate) use calls::Opening;
pub(crate) use calls::{Outcome, Role, Ticket};
use drops::Drops;
use failures::Failures;
pub(crate) use outage::Onset;
use ramp::Ramp;
use running::Running;
pub(crate) use running::Serial;
use trials::Trials;
use usual::Usual;
use window::{Counts, SlidingWindow};

/// A lengthened wait is cut by up to a fifth.
const WAIT_JITTER_DIVISOR: u64 = 5;
/// Outcomes are forgotten after this long without another.
const MAX_AGE: Duration = Duration::from_secs(600);

/// Goes up at each transition, so that an outcome counts only in the state that admitted its call.
pub(crate) type Generation = u32;

/// A transition that nobody has been told of yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) from: State,
    pub(crate) to: State,
    pub(crate) reason: Reason,
    pub(crate) at: Moment,
    /// It only would have happened, as the breaker observes.
    pub(crate) is_shadow: bool,
}

/// What an adaptive breaker has found out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Learned {
    pub(crate) usual_time: Option<Duration>,
    pub(crate) overdue_after: Option<Duration>,
    pub(crate) ramp_limit: Option<u32>,
}

#[derive(Debug)]
enum Phase {
    Closed(Option<Ramp>),
    Open { until: Moment },
    HalfOpen(Trials),
    ForcedOpen,
    Bypassed,
}

impl Phase {
    fn state(&self) -> State {
        match self {
            Self::Closed(_) => State::Closed,
            Self::Open { .. } => State::Open,
            Self::HalfOpen(_) => State::HalfOpen,
            Self::ForcedOpen => State::ForcedOpen,
            Self::Bypassed => State::Bypassed,
        }
    }
}

/// What earlier outages and recoveries mean for the next. A control wipes it.
#[derive(Debug, Default)]
struct History {
    /// How many times the wait has doubled.
    doublings: u32,
    trials_hung: bool,
    /// When it last came back to full load.
    recovered: Option<Moment>,
    /// Full load has shown itself to be too much, so the next recovery needs a ramp.
    was_overloaded: bool,
    /// It last opened on the evidence of other replicas.
    is_borrowed: bool,
}

/// The fields that every call writes lie together at the front, to span as few cache lines as they
/// can: each of those lines has to move between cores while the lock is held.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Machine {
    last_outcome: Moment,
    last_success: Option<Moment>,
    /// Failures in a row.
    streak: u32,
    pub(crate) generation: Generation,
    drops: Drops,
    usual: Usual,
    running: Running,
    pub(crate) config: Arc<Config>,
    phase: Phase,
    window: SlidingWindow,
    failures: Failures,
    pub(crate) since: Moment,
    pub(crate) reason: Reason,
    pub(crate) changes: VecDeque<Change>,
    /// Calls that have become overdue since the metrics were last told.
    pub(crate) overdue_calls: u32,
    /// The phase refuses nothing, and the state reads `ObserveOnly`.
    is_observing: bool,
    created: Moment,
    /// When the phase began. It differs from `since` only while the breaker observes.
    phase_since: Moment,
    history: History,
    onset: Option<Box<Onset>>,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        Self {
            window: SlidingWindow::new(config.window(), now, now),
            config,
            generation: 0,
            since: now,
            reason: Reason::Created,
            changes: VecDeque::new(),
            overdue_calls: 0,
            created: now,
            phase: Phase::Closed(None),
            phase_since: now,
            is_observing: false,
            history: History::default(),
            onset: None,
            last_outcome: now,
            last_success: None,
            streak: 0,
            failures: Failures::new(now),
            running: Running::new(),
            usual: Usual::new(now),
            drops: Drops::new(),
        }
    }

    pub(crate) fn state(&self) -> State {
        if self.is_observing { State::ObserveOnly } else { self.phase.state() }
    }

    pub(crate) fn counts(&self) -> Counts {
        match (&self.phase, &self.onset) {
            (Phase::HalfOpen(trials), _) => trials.counts,
            (Phase::Open { .. }, Some(onset)) if self.is_observing => onset.counts,
            _ => self.window.counts(),
        }
    }

    pub(crate) fn open_until(&self) -> Option<Moment> {
        match self.phase {
            Phase::Open { until } if !self.is_observing => Some(until),
            _ => None,
        }
    }

    /// Whether it has been ready for trials, and had none, for as long as outcomes are remembered.
    pub(crate) fn is_abandoned(&self, now: Moment) -> bool {
        now >= self.open_until().unwrap_or(self.since).max(self.last_outcome).plus(MAX_AGE)
    }

    #[inline]
    pub(crate) fn learned(&self) -> Learned {
        if !self.config.adaptive() {
            return Learned::default();
        }
        Learned {
            usual_time: self.usual.time().map(Span::duration),
            overdue_after: Some(self.usual.overdue_after().duration()),
            ramp_limit: self.ramp().filter(|_| !self.is_observing).and_then(|ramp| ramp.limit),
        }
    }

    /// The calls that the present ramp has refused.
    pub(crate) fn ramp_refusals(&self) -> u64 {
        self.ramp().filter(|_| !self.is_observing).map_or(0, |ramp| ramp.refusals)
    }

    fn ramp(&self) -> Option<&Ramp> {
        if let Phase::Closed(ramp) = &self.phase { ramp.as_ref() } else { None }
    }

    /// Applies what the passing of time alone brings about.
    #[inline]
    pub(crate) fn advance(&mut self, now: Moment) {
        self.window.advance(now);
        self.forget_old_outcomes(now);
        match &mut self.phase {
            &mut Phase::Open { until } if now >= until => {
                let trials = Trials::new(until, self.history.trials_hung);
                self.enter(Phase::HalfOpen(trials), Reason::WaitOver, until);
            }
            Phase::Closed(Some(ramp)) => {
                if let Some(end) = ramp.advance(now) {
                    (self.phase, self.history.recovered) = (Phase::Closed(None), Some(end));
                }
            }
            _ => {}
        }
        self.count_overdue(now);
    }

    fn forget_old_outcomes(&mut self, now: Moment) {
        if self.config.adaptive() && now >= self.last_outcome.plus(MAX_AGE) {
            self.last_outcome = now;
            match &mut self.phase {
                Phase::HalfOpen(trials) => trials.counts = Counts::default(),
                _ if matches!(self.config.window(), Window::Calls(_)) => self.window.clear(),
                _ => {}
            }
        }
    }

    pub(crate) fn control(&mut self, control: Control, now: Moment) {
        if Control::behind(self.state()) == Some(control) {
            return;
        }
        let phase = match control {
            Control::ForceOpen => Phase::ForcedOpen,
            Control::Bypass => Phase::Bypassed,
            Control::ObserveOnly | Control::Reset => Phase::Closed(None),
        };
        self.history = History::default();
        let (from, reason) = (self.state(), Reason::Manual(control));
        if std::mem::replace(&mut self.is_observing, control == Control::ObserveOnly) {
            // An outage in the shadow refused nothing, so a real one does not go on from it.
            self.onset = None;
        }
        self.begin(phase, reason, now);
        self.note_change(Change { from, to: self.state(), reason, at: now, is_shadow: false });
    }

    /// Changes the options, keeping the state.
    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        let old = std::mem::replace(&mut self.config, config);
        if old.window() != self.config.window() {
            self.window = SlidingWindow::new(self.config.window(), self.created, now);
        }
        let waits = |config: &Config| (config.open_for(), config.max_open_for());
        match self.phase {
            Phase::Open { .. } if waits(&old) != waits(&self.config) => {
                self.phase = Phase::Open { until: self.phase_since.plus(self.wait()).max(now) };
            }
            // With fewer trials needed, the outcomes so far may be all there will be.
            Phase::HalfOpen(_) => self.judge_trials(now),
            Phase::Closed(_) if !self.config.adaptive() => self.phase = Phase::Closed(None),
            _ => {}
        }
    }

    fn open(&mut self, reason: Reason, now: Moment) {
        self.history.is_borrowed = false;
        self.enter(Phase::Open { until: now.plus(self.wait()) }, reason, now);
    }

    fn wait(&self) -> Duration {
        let first = self.config.open_for();
        let lengthened = (self.config.max_open_for())
            .map(|cap| time::backoff(first, self.history.doublings, cap, WAIT_JITTER_DIVISOR));
        first.max(lengthened.unwrap_or_default())
    }

    fn enter(&mut self, phase: Phase, reason: Reason, at: Moment) {
        let (from, to) = (self.phase.state(), phase.state());
        self.begin(phase, reason, at);
        self.note_change(Change { from, to, reason, at, is_shadow: self.is_observing });
    }

    fn begin(&mut self, phase: Phase, reason: Reason, at: Moment) {
        (self.phase, self.phase_since) = (phase, at);
        self.note_outage(reason, at);
        self.generation = self.generation.wrapping_add(1);
        self.window.clear();
        self.running.clear();
        self.failures = Failures::new(at);
        self.streak = 0;
    }

    fn note_change(&mut self, change: Change) {
        if change.from != change.to {
            if !change.is_shadow {
                (self.since, self.reason) = (change.at, change.reason);
            }
            self.changes.push_back(change);
        }
    }
}
