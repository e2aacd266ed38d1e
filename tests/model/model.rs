//! The documented behaviour, written as plainly as possible and sharing nothing with the runtime.
//!
//! Time is in milliseconds. Every outcome of a generation is kept, and counts are worked out anew.

use circuit_runtime::{CircuitErrorKind, State};

use crate::rules::{Rules, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Success,
    Failure,
    Ignored,
    Dropped,
}

#[derive(Debug)]
pub struct Call {
    id: usize,
    generation: u32,
    began: u64,
    inner_recorded: bool,
    inner_failed: bool,
    inner_slow: bool,
    is_trial: bool,
    /// The successes of nested calls that it holds back.
    held: u32,
}

#[derive(Debug)]
struct Outcome {
    at: u64,
    failed: bool,
    slow: bool,
}

#[derive(Debug)]
pub struct Model {
    pub rules: Rules,
    /// While it observes, the state that it would be in.
    pub state: State,
    pub is_observing: bool,
    /// The counts when it last opened from closed.
    opened_on: (u64, u64, u64),
    pub now: u64,
    pub since: u64,
    /// `None` until the test has seen which wait was drawn.
    pub wait: Option<u64>,
    generation: u32,
    outcomes: Vec<Outcome>,
    streak: u32,
    failed_recoveries: u32,
    trial_slots: Vec<usize>,
    last_trial: u64,
    concurrency_slots: Vec<usize>,
    calls: usize,
}

impl Model {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            state: State::Closed,
            is_observing: false,
            opened_on: (0, 0, 0),
            now: 0,
            since: 0,
            wait: None,
            generation: 0,
            outcomes: Vec::new(),
            streak: 0,
            failed_recoveries: 0,
            trial_slots: Vec::new(),
            last_trial: 0,
            concurrency_slots: Vec::new(),
            calls: 0,
        }
    }

    pub fn shown_state(&self) -> State {
        if self.is_observing { State::ObserveOnly } else { self.state }
    }

    pub fn would_open(&self) -> bool {
        self.is_observing && self.state != State::Closed
    }

    pub fn counts(&self) -> (u64, u64, u64) {
        if self.is_observing && self.state == State::Open {
            return self.opened_on;
        }
        let all = self.outcomes.len();
        let is_recent = |(index, outcome): &(usize, &Outcome)| match self.rules.window {
            _ if self.state == State::HalfOpen => true,
            Span::Calls(size) => (all - index) as u64 <= size,
            Span::Seconds(size) => self.now / 1_000 - outcome.at / 1_000 < size,
        };
        self.outcomes.iter().enumerate().filter(is_recent).fold((0, 0, 0), |sum, (_, it)| {
            (sum.0 + 1, sum.1 + u64::from(it.failed), sum.2 + u64::from(it.slow))
        })
    }

    /// The shortest and longest wait that may be drawn now.
    pub fn waits(&self) -> (u64, u64) {
        let first = self.rules.open_for;
        let doubled = first << self.failed_recoveries.min(20);
        let full = self.rules.max_open_for.map_or(first, |cap| doubled.min(cap));
        (first.max(full * 4 / 5), full)
    }

    pub fn pass(&mut self, millis: u64) {
        self.now += millis;
        if self.state == State::Open && self.wait.is_some_and(|it| self.now >= self.since + it) {
            self.enter(State::HalfOpen);
        }
    }

    pub fn start(&mut self, outer: Option<&mut Call>) -> Result<Call, CircuitErrorKind> {
        let admitted = self.admit(outer.as_deref());
        if let (Err(_), Some(outer)) = (&admitted, outer) {
            outer.inner_failed = true;
        }
        admitted
    }

    fn admit(&mut self, outer: Option<&Call>) -> Result<Call, CircuitErrorKind> {
        let is_trial = self.state == State::HalfOpen
            && outer.is_none_or(|it| it.generation != self.generation);
        let is_full = outer.is_none()
            && self
                .rules
                .max_concurrent
                .is_some_and(|it| self.concurrency_slots.len() as u64 >= it);
        if is_full && self.is_observing {
            return Err(CircuitErrorKind::Full);
        }
        let mut refuses = matches!(self.state, State::Open | State::ForcedOpen);
        if is_trial && (self.outcomes.len() + self.trial_slots.len()) as u64 >= self.rules.trials {
            refuses = self.now < self.last_trial + self.rules.open_for;
            if !refuses {
                self.trial_slots.clear();
            }
        }
        if refuses && !self.is_observing {
            return Err(CircuitErrorKind::Open);
        }
        if is_full {
            return Err(CircuitErrorKind::Full);
        }
        self.calls += 1;
        if self.rules.max_concurrent.is_some() && outer.is_none() {
            self.concurrency_slots.push(self.calls);
        }
        if is_trial && !refuses {
            self.trial_slots.push(self.calls);
            self.last_trial = self.now;
        }
        Ok(Call {
            id: self.calls,
            // A call that would have been refused counts as one from an earlier state.
            generation: self.generation - u32::from(refuses),
            began: self.now,
            inner_recorded: false,
            inner_failed: false,
            inner_slow: false,
            is_trial: self.state == State::HalfOpen && !refuses,
            held: 0,
        })
    }

    pub fn end(&mut self, call: Call, end: End, outer: Option<&mut Call>) {
        self.trial_slots.retain(|id| *id != call.id);
        self.concurrency_slots.retain(|id| *id != call.id);
        let took = self.now - call.began;
        let limits = [self.rules.abandoned_after, self.rules.slow_call];
        let abandoned = end == End::Dropped && limits.into_iter().flatten().any(|it| took >= it);
        let failed = end == End::Failure || abandoned;
        let counts = failed || end == End::Success;
        let slow = counts && self.rules.slow_call.is_some_and(|limit| took > limit);
        let own_fault = if failed { !call.inner_failed } else { slow && !call.inner_slow };
        let mut successes = if own_fault { 0 } else { call.held };
        let mut own = own_fault || counts && !failed && !call.inner_recorded;
        if let Some(outer) = outer {
            outer.inner_recorded |= counts || call.inner_recorded;
            outer.inner_failed |= failed || call.inner_failed;
            outer.inner_slow |= slow || call.inner_slow;
            if outer.generation == call.generation && !call.is_trial {
                outer.held += successes + u32::from(own && !failed && !slow);
                own &= failed || slow;
                successes =
                    if own || outer.held >= 16 { std::mem::take(&mut outer.held) } else { 0 };
            }
        }
        (0..successes).for_each(|_| self.record(&call, false, false));
        if own {
            self.record(&call, failed, slow);
        }
    }

    fn record(&mut self, call: &Call, failed: bool, slow: bool) {
        if call.generation == self.generation && self.state != State::Bypassed {
            self.outcomes.push(Outcome { at: self.now, failed, slow });
            self.streak = if failed { self.streak + 1 } else { 0 };
            self.judge();
        }
    }

    pub fn control(&mut self, state: State) {
        if state != self.shown_state() || state == State::Closed {
            self.is_observing = state == State::ObserveOnly;
            self.start_afresh(if self.is_observing { State::Closed } else { state });
        }
    }

    fn start_afresh(&mut self, state: State) {
        self.failed_recoveries = 0;
        self.enter(state);
    }

    pub fn reconfigure(&mut self, rules: Rules) {
        let old = std::mem::replace(&mut self.rules, rules);
        if self.state == State::HalfOpen {
            return self.judge();
        }
        if old.window != rules.window {
            self.outcomes.clear();
        }
        if (old.open_for, old.max_open_for) != (rules.open_for, rules.max_open_for) {
            self.wait = None;
        }
    }

    fn judge(&mut self) {
        let (rules, (calls, failed, slow)) = (self.rules, self.counts());
        let is_bad = failed * 100 >= calls * rules.failure_rate
            || rules.slow_call.is_some() && slow * 100 >= calls * rules.slow_call_rate;
        let enough = match rules.window {
            Span::Calls(size) => rules.min_calls.min(size),
            Span::Seconds(_) => rules.min_calls,
        };
        let in_a_row = rules.in_a_row.is_some_and(|limit| u64::from(self.streak) >= limit);
        match self.state {
            State::Closed if in_a_row || calls >= enough && is_bad => {
                self.opened_on = (calls, failed, slow);
                self.enter(State::Open);
            }
            State::HalfOpen
                if rules.in_a_row.is_some() && failed > 0 || calls >= rules.trials && is_bad =>
            {
                self.failed_recoveries += 1;
                self.enter(State::Open);
            }
            State::HalfOpen if calls >= rules.trials => self.start_afresh(State::Closed),
            _ => {}
        }
    }

    fn enter(&mut self, state: State) {
        (self.state, self.since, self.wait, self.streak) = (state, self.now, None, 0);
        self.generation += 1;
        self.outcomes.clear();
        self.trial_slots.clear();
    }
}
