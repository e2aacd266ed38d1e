//! Random options, in milliseconds and whole percentages.

use circuit_runtime::Settings;
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    Calls(u64),
    Seconds(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub failure_rate: u64,
    pub window: Span,
    pub min_calls: u64,
    pub in_a_row: Option<u64>,
    pub slow_call: Option<u64>,
    pub slow_call_rate: u64,
    pub abandoned_after: Option<u64>,
    pub open_for: u64,
    pub max_open_for: Option<u64>,
    pub trials: u64,
    pub max_concurrent: Option<u64>,
}

/// Times are multiples of this, so that they often fall exactly on a limit.
pub const TICK: u64 = 250;

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Rules {
    pub fn random(random: &mut Rng) -> Self {
        use Span::{Calls, Seconds};
        let open_for = random.u64(1..8) * TICK;
        Self {
            failure_rate: pick(random, &[1, 25, 34, 50, 50, 75, 100]),
            window: pick(
                random,
                &[Calls(1), Calls(4), Calls(9), Calls(64), Calls(70), Seconds(1), Seconds(3)],
            ),
            min_calls: pick(random, &[1, 2, 4, 8, 20, 100]),
            in_a_row: pick(random, &[None, None, None, Some(1), Some(3)]),
            slow_call: pick(random, &[None, None, Some(TICK), Some(4 * TICK)]),
            slow_call_rate: pick(random, &[10, 50, 100]),
            abandoned_after: pick(random, &[None, Some(0), Some(2 * TICK)]),
            open_for,
            max_open_for: pick(random, &[None, None, Some(open_for), Some(5 * open_for)]),
            trials: random.u64(1..5),
            max_concurrent: pick(random, &[None, None, Some(1), Some(3)]),
        }
    }

    /// New rules that often keep the window or the wait, since that is when there is state to keep.
    pub fn changed(self, random: &mut Rng) -> Self {
        let new = Self::random(random);
        let Self { window, .. } = pick(random, &[self, self, new]);
        let Self { open_for, max_open_for, .. } = pick(random, &[self, new]);
        Self { window, open_for, max_open_for, ..new }
    }

    pub fn settings(self) -> Settings {
        let count = |count: Option<u64>| count.map_or(json!("off"), Value::from);
        let time = |millis: Option<u64>| millis.map_or("off".to_owned(), |it| format!("{it}ms"));
        let window = match self.window {
            Span::Calls(calls) => calls.to_string(),
            Span::Seconds(seconds) => format!("{seconds}s"),
        };
        circuit_tests::settings(json!({ "default": {
            "adaptive": false,
            "failure_rate": self.failure_rate,
            "window": window,
            "min_calls": self.min_calls,
            "consecutive_failures": count(self.in_a_row),
            "slow_call": time(self.slow_call),
            "slow_call_rate": self.slow_call_rate,
            "abandoned_after": time(self.abandoned_after),
            "open_for": time(Some(self.open_for)),
            "max_open_for": time(self.max_open_for),
            "half_open_calls": self.trials,
            "max_concurrent": count(self.max_concurrent),
        }}))
    }
}
