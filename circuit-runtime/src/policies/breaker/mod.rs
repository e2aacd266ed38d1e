//! The breaker: its states, and the rules that move it between them.
//!
//! ```text
//!                    failures, a hang, a pause (1-10)
//!   ┌──────────┐ ─────────────────────────────────────► ┌──────┐
//!   │  Closed  │                                        │ Open │ ◄─────────┐
//!   │ [ramp]   │ ◄── a call taken for hung answers (11) └──────┘           │ trials
//!   └──────────┘                                           │ the wait      │ fail
//!        ▲                                                 ▼ is over (16)  │ (17)
//!        │        trials pass, or outlive the        ┌──────────┐          │
//!        └─────── failures (17-19)                   │ HalfOpen │ ─────────┘
//!                                                    └──────────┘
//! ```
//!
//! `Open` and `HalfOpen` are the two stages of one [`down::Down`]. A control leads from any phase to
//! `ForcedOpen`, `Bypassed` or a fresh `Closed`. `observe_only` runs the same diagram and refuses nothing.
//! [`Rules`] says which of the rules below the classic breaker lacks.
//!
//! Each rule names the type that holds it, the situation that needs it, and a test that fails without it.
//!
//! # Opening on outcomes
//!
//! 1. **A rate or a streak opens it** (`Closed`). The dependency is down, and calls fail or are slow.
//!    TEST
//! 2. **A server that keeps asking for a wait gets a pause** (`Throttle`). A quota is spent for a
//!    minute, but one throttled tenant must pause nobody else. TEST
//! 3. **Failures count for their share of the calls that began with them** (`Failures`). A burst's quick
//!    errors fill the window before its slow answers arrive. TEST
//! 4. **Ordinary errors open it only once successes have stopped** (`Successes`), unless `failure_rate` is
//!    stated. One client asks for missing items, while everyone else is served. TEST
//! 5. **An outcome counts only in the generation that admitted its call** (`Ticket`). A call from before
//!    an outage fails after the recovery. TEST
//! 6. **Ten idle minutes empty the window** (`Machine`). Last night's failures say nothing of this
//!    morning. TEST
//!
//! # Opening on a hang
//!
//! 7. **A call is overdue at about twice the usual time** (`Usual`). Calls take from 1 ms to minutes, so
//!    no fixed time fits. TEST
//! 8. **Twenty overdue calls with no later answer are a hang** (`Silence`). The dependency accepts
//!    connections and says nothing. Slow queries beside quick ones are no hang. TEST
//! 9. **Further calls must confirm a hang** (`Silence`). The process itself has stood still, and its
//!    answers are waiting to be read. TEST
//! 10. **Calls that never end count against the rate after a minute** (`Silence`). Four calls in five are
//!     lost, and the fifth breaks the silence. TEST
//! 11. **An answer takes a hang back, and raises the limit** (`Usual`). A job has begun to send slow calls.
//!     If the other calls of that time then fail, the limit falls again. TEST
//!
//! # Drops and streams
//!
//! 12. **A late drop is a failure if no caller waits twice as long** (`OverdueDrops`). The callers' own
//!     timeout hides a hang, but those who leave a long poll do not show one. TEST
//! 13. **A client's timeout that is shorter than the usual time is no failure** (`Tracker`). One caller
//!     allows 20 ms for a call that takes a minute. TEST
//! 14. **A stream is watched only if others of its shape have ended** (`Streams`). A subscription is
//!     quiet for hours, and looks just like an answer that has hung. TEST
//! 15. **A stream that nobody is reading is not silent** (`Tracker`). Its reader is slow. TEST
//!
//! # Closing
//!
//! 16. **Trials keep a pace, whether or not earlier ones have ended** (`Pace`). A trial hangs, and the
//!     dependency recovers meanwhile. TEST
//! 17. **One answer closes it** (`Trials`). If most calls failed even before the outage, a round goes on
//!     past several ordinary errors. TEST
//! 18. **A trial that outlives the failures passes** (`FailureTime`). A model answers in 30 s, and fails
//!     in 50 ms. TEST
//! 19. **A trial stream passes by staying open, unless streams fell silent** (`Trials`). A subscription
//!     never ends, but an answer that hangs half way stays open too. TEST
//! 20. **Trials that a refusal has cancelled double the next round** (`Trials`, `Ramp`). `try_join_all`
//!     drops the one admitted call as soon as the second is refused. TEST
//!
//! # Recovering from overload
//!
//! 21. **A relapse, or slower answers before the opening, show overload** (`Recovery`, `Slowdown`). A
//!     small server answers a trial, and fails again under all its traffic. TEST
//! 22. **It then closes with a ramp, in which successes pay for calls** (`Ramp`). The server can take a
//!     third of the demand. TEST
//! 23. **Slow answers lower the ramp's limit** (`Ramp`). The server queues calls instead of failing them.
//!     TEST
//! 24. **A ramp with no credit left makes trials, and a bad one opens the breaker** (`Ramp`). The server
//!     has gone down altogether. TEST
//! 25. **A ramp ends after ten calm seconds** (`Ramp`). The server has grown, or the demand has gone. TEST
//!
//! # In a fleet
//!
//! 26. **A replica with no recent success opens when the others have** (`Down`). A quiet replica would
//!     need minutes to see an outage by itself. TEST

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
pub(crate) use journal::{Audience, Change, PartialFailure};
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
