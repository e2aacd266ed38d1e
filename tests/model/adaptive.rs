//! The adaptive rules against a plain model, which keeps every call and every success.
//!
//! The usual time and the ramp's limit may lie anywhere within their documented bounds. The model
//! checks those bounds, and then takes the breaker's word for the value.

use circuit_runtime::{Breaker, Config, Permit, State, Window};
use circuit_tests::{build, counts, ms};
use fastrand::Rng;
use tokio::time::advance;

use crate::rules::pick;

const WINDOW: usize = 8;
const MIN_CALLS: usize = 4;

struct Call {
    permit: Permit,
    began: u64,
    /// It was admitted in the present state, and is not overdue yet.
    counts: bool,
}

/// Times are in milliseconds.
struct Model {
    seed: u64,
    breaker: Breaker,
    now: u64,
    state: State,
    calls: Vec<Call>,
    /// Whether each outcome of the present state failed.
    outcomes: Vec<bool>,
    last_outcome: u64,
    successes: Vec<u64>,
    trials: usize,
    trials_failed_by_error: bool,
    is_ramping: bool,
}

impl Model {
    fn running(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.counts)
    }

    fn enter(&mut self, state: State) {
        (self.state, self.trials_failed_by_error) = (state, false);
        self.outcomes.clear();
        self.calls.iter_mut().for_each(|call| call.counts = false);
    }

    fn is_bad(&self) -> bool {
        self.outcomes.iter().filter(|failed| **failed).count() * 2 >= self.outcomes.len()
    }

    /// Returns whether the breaker may have opened, for all that the model knows.
    fn record(&mut self, failed: bool) -> bool {
        self.last_outcome = self.now;
        self.outcomes.push(failed);
        if self.state == State::Closed {
            self.outcomes.drain(..self.outcomes.len().saturating_sub(WINDOW));
            let is_due = self.outcomes.len() >= MIN_CALLS && self.is_bad();
            if is_due && !self.is_ramping && self.running().count() == 0 {
                self.enter(State::Open);
            }
            return is_due || self.is_ramping;
        }
        if self.outcomes.len() == self.trials {
            let has_hung =
                self.outcomes.iter().all(|failed| *failed) && !self.trials_failed_by_error;
            self.trials = if has_hung { 1 } else { 3 };
            self.enter(if self.is_bad() { State::Open } else { State::Closed });
        }
        false
    }

    fn compare(&mut self, mut may_have_opened: bool) {
        let (snapshot, seed) = (self.breaker.snapshot(), self.seed);
        let is_overdue =
            |call: &Call, now: u64| Some(ms(now - call.began)) >= snapshot.overdue_after;
        while let Some(call) =
            self.calls.iter_mut().find(|it| it.counts && is_overdue(it, self.now))
        {
            call.counts = false;
            may_have_opened |= self.record(true);
        }
        if may_have_opened && snapshot.state == State::Open {
            self.enter(State::Open);
        }
        assert_eq!(snapshot.state, self.state, "seed {seed}");
        let failed = self.outcomes.iter().filter(|failed| **failed).count();
        assert_eq!(
            counts(&self.breaker),
            (self.outcomes.len() as u64, failed as u64, 0),
            "seed {seed}"
        );
        // Rounds can go on after the limit is lifted, so a ramp is assumed until the next opening.
        self.is_ramping =
            self.state == State::Closed && (self.is_ramping || snapshot.ramp_limit.is_some());

        let slowest = |last: usize| self.successes.iter().rev().take(last).max().copied().map(ms);
        assert!((slowest(100)..=slowest(200)).contains(&snapshot.usual_time), "seed {seed}");
        let limit = |least| (snapshot.usual_time.unwrap_or_default() * 3).max(ms(least));
        let overdue_after = snapshot.overdue_after.unwrap();
        assert!(
            overdue_after == limit(60_000)
                || overdue_after == limit(1_000) && self.successes.len() >= 20
        );
    }

    /// Stops at each moment when a call becomes overdue or the wait ends.
    async fn pass(&mut self, millis: u64) {
        let end = self.now + millis;
        while self.now < end {
            let snapshot = self.breaker.snapshot();
            let limit = snapshot.overdue_after.unwrap().as_millis() as u64;
            let overdue_at = self.running().next().map(|call| call.began + limit);
            let trials_at =
                snapshot.retry_after.map(|it| self.now + it.as_micros().div_ceil(1_000) as u64);
            let next =
                [overdue_at, trials_at].into_iter().flatten().fold(end, u64::min).max(self.now);
            advance(ms(next - self.now)).await;
            self.now = next;
            if self.now >= self.last_outcome + 600_000 {
                self.last_outcome = self.now;
                self.outcomes.clear();
            }
            if trials_at == Some(next) {
                self.enter(State::HalfOpen);
            }
            self.compare(false);
        }
    }

    fn start(&mut self) {
        let running = self.running().count();
        let has_room = match self.state {
            State::Closed => {
                self.breaker.snapshot().ramp_limit.is_none_or(|it| running < it as usize)
            }
            State::HalfOpen => running + self.outcomes.len() < self.trials,
            _ => false,
        };
        let permit = self.breaker.try_acquire().ok();
        assert_eq!(permit.is_some(), has_room, "seed {}", self.seed);
        self.calls.extend(permit.map(|permit| Call { permit, began: self.now, counts: true }));
    }

    fn end(&mut self, index: usize, answer: Option<bool>) {
        let Call { permit, began, counts } = self.calls.remove(index);
        let (took, usual) = (ms(self.now - began), self.breaker.snapshot().usual_time);
        let is_late = took >= usual.map_or(ms(500), |usual| (usual * 2).max(ms(50)));
        let gave_up = is_late && self.running().all(|other| other.began > began);
        match answer {
            Some(true) => permit.success(),
            Some(false) => permit.failure(),
            None => drop(permit),
        }
        self.successes.extend((answer == Some(true)).then_some(self.now - began));
        self.trials_failed_by_error |=
            counts && answer != Some(true) && (answer.is_some() || gave_up);
        let failed = answer.map(|is_ok| !is_ok).or(gave_up.then_some(true)).filter(|_| counts);
        let may_have_opened = failed.is_some_and(|failed| self.record(failed));
        self.compare(may_have_opened);
    }
}

#[tokio::test(start_paused = true)]
async fn the_adaptive_rules_agree_with_their_model() {
    let mut steps_while_ramping = 0;
    for seed in 0..150 {
        fastrand::seed(seed);
        let random = &mut Rng::with_seed(seed);
        let config =
            Config::builder().window(Window::Calls(WINDOW as u32)).min_calls(MIN_CALLS as u32);
        let mut model = Model {
            seed,
            breaker: build(config),
            now: 0,
            state: State::Closed,
            calls: Vec::new(),
            outcomes: Vec::new(),
            last_outcome: 0,
            successes: Vec::new(),
            trials: 3,
            trials_failed_by_error: false,
            is_ramping: false,
        };
        let illness = pick(random, &[5, 30, 60]);
        for _ in 0..500 {
            let longest =
                if random.u8(..30) == 0 { pick(random, &[3_000, 70_000, 700_000]) } else { 200 };
            model.pass(random.u64(20..longest)).await;
            match random.choice(0..model.calls.len()) {
                Some(index) if random.bool() || model.calls.len() >= 12 => {
                    model.end(index, (random.u8(..8) > 0).then(|| random.u8(..100) >= illness));
                }
                _ => model.start(),
            }
            steps_while_ramping += u32::from(model.is_ramping);
        }
    }
    assert!(steps_while_ramping > 1_000);
}
