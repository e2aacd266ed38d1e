//! Keeps a loop from racing through its work on refusals.
//!
//! A job makes its next call when the last one ends. A refusal takes no time, so a job that met a blip or a few bad rows
//! would lose all its other rows before the next trial was due. The breaker sees that as a *rush*: it is refusing calls
//! over twice as fast as its callers made them before it opened. During a rush:
//!
//! - A call is *held* for the usual time before it is refused, so the loop keeps its usual pace.
//! - While failures are quick, trials come by the count of calls as well as by the clock, one at a time. So a short job,
//!   and a caller that cannot be held, also find the end of their bad rows.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::caps;

/// No call to another process is quicker than this.
pub(super) const SHORTEST_CALL: Duration = Duration::from_micros(50);
/// Stands for the usual time where every call so far has failed slowly. It is short, since the workers of a pool have
/// other requests to serve.
pub(super) const UNKNOWN_TIME: Duration = Duration::from_millis(10);
/// A rush begins when refusals are this many calls ahead of twice the earlier pace, and one more for each worker.
const SPARE: f32 = 20.0;
/// Held calls keep the usual pace, so nothing shows whether the loop goes on. After this long it has to show itself again.
const LASTS: Duration = Duration::from_secs(10);
/// One call in `GAP` is a trial, or as many fewer as make the gap a tenth of the calls so far.
const GAP: u32 = 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rush {
    /// The calls that were in flight when the breaker opened, and how many they made in a second.
    workers: f32,
    pace: f32,
    hold: Duration,
    /// How many calls the refusals were ahead of twice that pace when they were last `counted`.
    ahead: f32,
    counted: Moment,
    ends: Option<Moment>,
    /// The calls that have come during rushes, and how many of them have to have come before the next trial.
    calls: u32,
    next_trial: u32,
}

impl Rush {
    /// Watches the callers of a breaker that opens with calls of so many `workers` in flight. `None` if their `usual`
    /// time is too short to have reached a dependency.
    pub(super) fn watch(workers: u32, usual: Duration, failure_time: Duration) -> Option<Self> {
        let (workers, hold) = (workers as f32, usual.min(caps::HOLD));
        let pace = workers / failure_time.min(usual).max(SHORTEST_CALL).as_secs_f32();
        (usual >= SHORTEST_CALL).then(|| Self { workers, pace, hold, ..Self::default() })
    }

    /// Counts `calls` that would be refused.
    pub(super) fn count(&mut self, calls: u32, now: Moment) {
        let allowed = 2.0 * self.pace * now.since(self.counted).as_secs_f32();
        self.counted = self.counted.max(now);
        self.ahead = (self.ahead - allowed).max(0.0) + calls as f32;
        self.ends.take_if(|it| *it <= now);
        // A sample stands for many calls, so it takes as many samples as it would take calls.
        if self.ahead > SPARE * calls as f32 + self.workers {
            self.ahead = 0.0;
            self.ends = Some(now.plus(LASTS));
        }
        self.calls = self.calls.saturating_add(self.ends.is_some().into());
    }

    /// How long to hold a call, if there was a rush when the latest was counted.
    pub(super) fn hold(&self) -> Option<Duration> {
        self.ends.and(Some(self.hold))
    }

    /// Whether the call that has just been counted is to be a trial.
    pub(super) fn takes_a_trial(&mut self) -> bool {
        let is_due = self.ends.is_some() && self.calls > self.next_trial;
        if is_due {
            self.next_trial = self.calls.saturating_add(GAP.max(self.calls / 10) - 1);
        }
        is_due
    }
}
