//! Keeps a loop from racing through its work on refusals.
//!
//! A job makes its next call when the last one ends. A refusal takes no time, so a job that met a blip or a few bad rows
//! would lose all its other rows before the next trial was due. Two things prevent that:
//!
//! - Trials come by the count of refusals as well as by the clock, one at a time and ever further apart.
//! - In a *rush*, the breaker is refusing calls over twice as fast as its callers made them before it opened. Each call
//!   is then *held* for the usual time before it is refused, so the loop keeps its usual pace. Trials are closer too.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::caps;

/// No call to another process is quicker than this.
pub(super) const SHORTEST_CALL: Duration = Duration::from_micros(20);
/// Stands for the usual time where every call so far has timed out. It is short, since the workers of a pool have
/// other requests to serve.
pub(super) const UNKNOWN_TIME: Duration = Duration::from_millis(10);
/// A rush begins when refusals are this many calls ahead of twice the earlier pace, and one more for each worker.
const SPARE: f32 = 20.0;
/// Held calls keep the usual pace, so nothing shows whether the loop goes on. After this long it has to show itself again.
const LASTS: Duration = Duration::from_secs(10);
/// The least number of refusals between two trials, and the part of all earlier refusals that the gap grows to.
const GAP: (u32, u32) = (100, 2);
const GAP_IN_A_RUSH: (u32, u32) = (20, 10);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rush {
    /// The calls that were in flight when the breaker opened, and how many they made in a second.
    workers: f32,
    pace: f32,
    /// How long a call is held. `None` if no call has taken any time.
    pub(super) hold: Option<Duration>,
    /// How many calls the refusals were ahead of twice that pace when they were last `counted`.
    ahead: f32,
    counted: Moment,
    ends: Option<Moment>,
    /// The calls that it would have refused, and how many there were at the last trial that it counted out.
    calls: u32,
    at_last_trial: u32,
}

impl Rush {
    /// Watches the callers of a breaker that opens with calls of so many `workers` in flight.
    pub(super) fn watch(workers: u32, usual: Duration, failure_time: Duration) -> Self {
        let workers = workers as f32;
        let pace = workers / failure_time.min(usual).max(SHORTEST_CALL).as_secs_f32();
        let hold = (usual >= SHORTEST_CALL).then_some(usual.max(failure_time).min(caps::HOLD));
        Self { workers, pace, hold, ..Self::default() }
    }

    /// Counts `calls` that would be refused.
    pub(super) fn count(&mut self, calls: u32, now: Moment) {
        let allowed = 2.0 * self.pace * now.since(self.counted).as_secs_f32();
        self.counted = self.counted.max(now);
        self.ahead = (self.ahead - allowed).max(0.0) + calls as f32;
        self.ends.take_if(|it| *it <= now);
        // A sample stands for many calls, so it takes as many samples as it would take calls.
        if self.ahead > SPARE * calls as f32 + self.workers && self.hold.is_some() {
            self.ahead = 0.0;
            self.ends = Some(now.plus(LASTS));
        }
        self.calls = self.calls.saturating_add(calls);
    }

    /// As of the latest call that was counted.
    pub(super) fn is_on(&self) -> bool {
        self.ends.is_some()
    }

    /// Whether it has counted out a trial, so that many calls depend on each.
    pub(super) fn has_counted_a_trial(&self) -> bool {
        self.at_last_trial > 0
    }

    /// Whether the call that has just been counted is to be a trial.
    pub(super) fn takes_a_trial(&mut self) -> bool {
        let (least, part) = if self.is_on() { GAP_IN_A_RUSH } else { GAP };
        let is_due = self.calls - self.at_last_trial > least.max(self.at_last_trial / part);
        if is_due {
            self.at_last_trial = self.calls;
        }
        is_due
    }
}
