//! The state machine: given an outcome and the time, what happens.
//!
//! It has no lock and reads no clock. Its owner calls [`Machine::advance`] before anything else.

mod trials;
mod trip;
pub(crate) mod window;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::base::error::Refusal;
use crate::base::state::{Control, Reason, State};
use crate::base::time::{self, Moment};
use crate::options::Config;
use crate::policies::breaker::window::{Batch, Counts, Sample, SlidingWindow};
use trials::{Round, Trials};

/// A lengthened wait is cut by up to a fifth.
const WAIT_JITTER_DIVISOR: u64 = 5;

/// Goes up at each transition, so that an outcome counts only in the state that admitted its call.
pub(crate) type Generation = u32;

/// Proof of admission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Ordinary,
    /// A trial call that holds a place.
    Trial(Round),
    /// A call inside a trial, on that trial's place.
    InsideTrial,
}

/// A transition that nobody has been told of yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) from: State,
    pub(crate) to: State,
    pub(crate) reason: Reason,
    pub(crate) at: Moment,
}

#[derive(Debug)]
enum Phase {
    Closed,
    Open { until: Moment },
    HalfOpen(Trials),
    ForcedOpen,
    Bypassed,
    ObserveOnly,
}

#[derive(Debug)]
pub(crate) struct Machine {
    pub(crate) config: Arc<Config>,
    pub(crate) generation: Generation,
    created: Moment,
    pub(crate) since: Moment,
    pub(crate) reason: Reason,
    pub(crate) changes: VecDeque<Change>,
    phase: Phase,
    window: SlidingWindow,
    /// Failures in a row.
    streak: u32,
    failed_recoveries: u32,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        Self {
            window: SlidingWindow::new(config.window(), now, now),
            config,
            generation: 0,
            created: now,
            since: now,
            reason: Reason::Created,
            changes: VecDeque::new(),
            phase: Phase::Closed,
            streak: 0,
            failed_recoveries: 0,
        }
    }

    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Closed => State::Closed,
            Phase::Open { .. } => State::Open,
            Phase::HalfOpen(_) => State::HalfOpen,
            Phase::ForcedOpen => State::ForcedOpen,
            Phase::Bypassed => State::Bypassed,
            Phase::ObserveOnly => State::ObserveOnly,
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        match &self.phase {
            Phase::HalfOpen(trials) => trials.counts,
            _ => self.window.counts(),
        }
    }

    pub(crate) fn open_until(&self) -> Option<Moment> {
        match self.phase {
            Phase::Open { until } => Some(until),
            _ => None,
        }
    }

    /// Applies what the passing of time alone brings about.
    pub(crate) fn advance(&mut self, now: Moment) {
        self.window.advance(now);
        if let Some(until) = self.open_until()
            && now >= until
        {
            self.enter(Phase::HalfOpen(Trials::new(until)), Reason::WaitOver, until);
        }
    }

    pub(crate) fn admits_every_call(&self) -> bool {
        matches!(self.phase, Phase::Closed | Phase::Bypassed | Phase::ObserveOnly)
    }

    /// Why it would refuse a call, if it would. `lender` is the generation of the attempt whose
    /// places the call would borrow.
    pub(crate) fn refusal(&mut self, now: Moment, lender: Option<Generation>) -> Option<Refusal> {
        match &mut self.phase {
            Phase::Open { until } => Some(Refusal::Open(now.until(*until))),
            Phase::ForcedOpen => Some(Refusal::Open(None)),
            Phase::HalfOpen(trials) if lender != Some(self.generation) => {
                (!trials.has_place(&self.config, now)).then_some(Refusal::Open(None))
            }
            _ => None,
        }
    }

    /// Admits a call that [`Self::refusal`] has just let through.
    pub(crate) fn admit(&mut self, now: Moment, lender: Option<Generation>) -> Ticket {
        let role = match &mut self.phase {
            Phase::HalfOpen(_) if lender == Some(self.generation) => Role::InsideTrial,
            Phase::HalfOpen(trials) => Role::Trial(trials.take(now)),
            _ => Role::Ordinary,
        };
        Ticket { generation: self.generation, role }
    }

    /// Ends a call. Without a sample it counts neither way.
    pub(crate) fn finish(&mut self, ticket: Ticket, sample: Option<Sample>, now: Moment) {
        if ticket.generation != self.generation {
            return;
        }
        if let (Phase::HalfOpen(trials), Role::Trial(round)) = (&mut self.phase, ticket.role) {
            trials.release(round);
        }
        let Some(sample) = sample else { return };
        self.record(sample, 1);
        match self.phase {
            Phase::Closed => {
                if let Some(reason) = trip::when_closed(&self.config, self.counts(), self.streak) {
                    self.open(reason, now);
                }
            }
            Phase::HalfOpen(_) => self.judge_trials(now),
            _ => {}
        }
    }

    /// Whether a call that its caller drops after this long is a failure.
    pub(crate) fn is_abandoned(&self, elapsed: Duration) -> bool {
        let limits = [self.config.abandoned_after(), self.config.slow_call()];
        limits.into_iter().flatten().any(|limit| elapsed >= limit)
    }

    /// Counts outcomes without judging them.
    pub(crate) fn record(&mut self, sample: Sample, times: u32) {
        match &mut self.phase {
            Phase::Closed | Phase::ObserveOnly => self.window.add(sample, times),
            Phase::HalfOpen(trials) => trials.counts.add(sample, times),
            Phase::Open { .. } | Phase::ForcedOpen | Phase::Bypassed => {}
        }
        self.streak = if sample.failed { self.streak.saturating_add(times) } else { 0 };
    }

    /// `Some` while no number of good calls can cause a transition. They may then be counted
    /// elsewhere and handed to [`Self::record`] before the machine is next used.
    pub(crate) fn batch(&self) -> Option<Batch> {
        match self.phase {
            Phase::Closed if trip::by_good_calls(&self.config, self.counts()) => None,
            Phase::Closed | Phase::ObserveOnly => Some(self.window.batch()),
            Phase::Bypassed => Some(Batch::UpTo(0)),
            Phase::Open { .. } | Phase::HalfOpen(_) | Phase::ForcedOpen => None,
        }
    }

    pub(crate) fn control(&mut self, control: Control, now: Moment) {
        if Control::behind(self.state()) == Some(control) {
            return;
        }
        let phase = match control {
            Control::ForceOpen => Phase::ForcedOpen,
            Control::Bypass => Phase::Bypassed,
            Control::ObserveOnly => Phase::ObserveOnly,
            Control::Reset => Phase::Closed,
        };
        self.failed_recoveries = 0;
        self.enter(phase, Reason::Manual(control), now);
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
                self.phase = Phase::Open { until: self.since.plus(self.wait()).max(now) };
            }
            // With fewer trials needed, the outcomes so far may be all there will be.
            Phase::HalfOpen(_) => self.judge_trials(now),
            _ => {}
        }
    }

    fn judge_trials(&mut self, now: Moment) {
        let counts @ Counts { calls, failed, .. } = self.counts();
        let verdict: Option<Reason> = if failed > 0 && self.config.consecutive_failures().is_some()
        {
            Some(Reason::TrialFailed)
        } else if calls >= self.config.half_open_calls().into() {
            trip::on_rates(&self.config, counts)
        } else {
            return;
        };
        if let Some(reason) = verdict {
            self.failed_recoveries = self.failed_recoveries.saturating_add(1);
            self.open(reason, now);
        } else {
            self.failed_recoveries = 0;
            self.enter(Phase::Closed, Reason::Recovered { passed: calls - failed, calls }, now);
        }
    }

    fn open(&mut self, reason: Reason, now: Moment) {
        self.enter(Phase::Open { until: now.plus(self.wait()) }, reason, now);
    }

    fn wait(&self) -> Duration {
        let first = self.config.open_for();
        let lengthened = (self.config.max_open_for())
            .map(|cap| time::backoff(first, self.failed_recoveries, cap, WAIT_JITTER_DIVISOR));
        first.max(lengthened.unwrap_or_default())
    }

    fn enter(&mut self, phase: Phase, reason: Reason, at: Moment) {
        let from = self.state();
        self.phase = phase;
        self.generation = self.generation.wrapping_add(1);
        self.window.clear();
        self.streak = 0;
        let to = self.state();
        if from != to {
            (self.since, self.reason) = (at, reason);
            self.changes.push_back(Change { from, to, reason, at });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only speed depends on this, so no test of behaviour would notice it going wrong.
    #[test]
    fn good_calls_pass_the_machine_by_unless_they_could_open_it() {
        let mut machine = Machine::new(Arc::default(), Moment(0));
        let failure = Sample { failed: true, slow: false };
        machine.record(failure, 9);
        assert_eq!(machine.batch(), Some(Batch::UpTo(100)));
        machine.record(failure, 1);
        assert_eq!(machine.batch(), None, "10 more good calls would make it 10 of 20");
    }
}
