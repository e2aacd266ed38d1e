//! The breaker: its states, and the rules that move it between them.

mod admitting;
#[cfg(feature = "fleet")]
pub(crate) mod borrowed;
mod closed;
mod down;
mod ending;
mod journal;
mod pace;
mod phase;
mod readings;
mod recovery;
mod rules;
#[cfg_attr(not(feature = "stream"), expect(dead_code))]
mod streams;
mod throttle;
mod ticket;
mod tracker;
mod transitions;
mod trip;
pub(crate) mod window;

use std::sync::Arc;
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::Moment;
use crate::options::Config;
use closed::Closed;
use journal::Journal;
#[cfg(feature = "admin")]
pub(crate) use journal::Onset;
pub(crate) use journal::{Audience, Change};
use phase::Phase;
pub(crate) use readings::Learned;
use recovery::Recovery;
use rules::Rules;
pub(crate) use throttle::ServerWait;
use throttle::Throttle;
pub(crate) use ticket::{Generation, Judgement, Outcome, Role, Shape, Ticket};
use tracker::Tracker;

/// Outcomes are forgotten after this long without another.
const MAX_AGE: Duration = Duration::from_secs(600);

/// One breaker. It passes events to the types that own the rules, and makes the transitions that they
/// call for. Its owner calls [`Machine::advance`] before anything else, unless the breaker is quiet.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Machine {
    config: Arc<Config>,
    rules: Rules,
    /// A time window's seconds are counted from here.
    created: Moment,
    throttle: Throttle,
    journal: Journal,
    phase: Phase,
    /// Before this moment the passing of time brings nothing about, so calls need not look.
    quiet_until: Moment,
    /// It runs every rule, but refuses no call for them.
    is_observing: bool,
    generation: Generation,
    /// When an outcome last counted, and when one that was no failure did.
    last_outcome: Moment,
    last_success: Moment,
    recovery: Recovery,
    calls: Tracker,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        Self {
            rules: Rules::of(&config),
            phase: Phase::Closed(Closed::new(&config, now, now)),
            config,
            created: now,
            quiet_until: Moment::LONG_AGO,
            is_observing: false,
            generation: 0,
            last_outcome: now,
            last_success: Moment::LONG_AGO,
            calls: Tracker::new(),
            recovery: Recovery::default(),
            throttle: Throttle::default(),
            journal: Journal::new(now),
        }
    }

    /// For taking the news that it holds.
    pub(crate) fn journal_mut(&mut self) -> &mut Journal {
        &mut self.journal
    }

    /// Whether it admits every call, and [`Self::advance`] has nothing to do. A transition ends that.
    #[inline(always)]
    pub(crate) fn is_quiet(&self, now: Moment) -> bool {
        now < self.quiet_until
    }

    /// Applies what the passing of time alone brings about.
    pub(crate) fn advance(&mut self, now: Moment) {
        self.phase.closed_mut().into_iter().for_each(|closed| closed.advance(now));
        let is_stale = now >= self.last_outcome.plus(MAX_AGE);
        if is_stale && self.rules.forgets {
            self.last_outcome = now;
            self.calls.forget_silence();
            match &mut self.phase {
                Phase::Closed(closed) => closed.forget(&self.config),
                Phase::Down(down) => down.trials_mut().forget(),
                Phase::ForcedOpen | Phase::Bypassed => {}
            }
        }
        if self.recovery.ramp().is_some() {
            self.watch_ramp(now);
        }
        if self.phase.down().is_some() {
            self.judge_trials(now);
        }
        if let Some(down) = self.phase.down_mut() {
            down.advance(now);
            if let Some(until) = down.open_until().filter(|until| *until <= now) {
                down.half_open();
                self.note_stage(State::Open, Reason::WaitOver, until.max(self.last_outcome));
            }
        }
        if self.calls.may_have_overdue_calls(now) {
            self.journal.count_overdue(self.calls.forget_stuck_calls(now));
        }
        let next_second = self.phase.closed().map_or(Moment::NEVER, Closed::next_change);
        self.quiet_until = match self.admits_every_call() {
            true => self
                .calls
                .none_overdue_until(now)
                .min(next_second)
                .min(self.last_outcome.plus(MAX_AGE)),
            false => Moment::LONG_AGO,
        };
    }

    /// Changes the options, keeping the state.
    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        let old = std::mem::replace(&mut self.config, config);
        let new = &*self.config;
        self.rules = Rules::of(new);
        let waits =
            |it: &Config| (it.sets_own_pace(), it.open_for(), it.max_open_for(), it.max_pause());
        match &mut self.phase {
            Phase::Closed(closed) if old.window() != new.window() => {
                closed.resize(new, self.created)
            }
            Phase::Down(down) if waits(&old) != waits(new) => {
                down.reconfigure(new, self.rules.overlaps_trials, now);
            }
            _ => {}
        }
        if !self.rules.ramps {
            self.recovery.stop_ramp();
        }
        self.advance(now);
    }

    #[inline]
    pub(crate) fn assert_invariants(&self) {
        let state = self.phase.state();
        debug_assert!(self.recovery.ramp().is_none() || state == State::Closed && self.rules.ramps);
        debug_assert_eq!(
            self.journal.onset().is_some(),
            state.is_tripped() || state == State::ForcedOpen
        );
        debug_assert!(!self.is_observing || state == State::Closed || state.is_tripped());
        debug_assert!(self.admits_every_call() || self.quiet_until == Moment::LONG_AGO);
        debug_assert!(self.calls.running().is_consistent());
    }
}
