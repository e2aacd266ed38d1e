//! A breaker at one moment.

use std::sync::Arc;
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::policies::Policies;
use crate::policies::breaker::Learned;
use crate::policies::breaker::window::Counts;

/// A breaker's state and window at one moment, from [`Breaker::snapshot`](crate::Breaker::snapshot).
///
/// Every state starts with an empty window. While half-open, the counts are those of the trials.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The state.
    pub state: State,
    /// Outcomes in the window.
    pub calls: u64,
    /// Those that failed.
    pub failed: u64,
    /// Those that were slow.
    pub slow: u64,
    /// How long it has been in this state.
    pub in_state_for: Duration,
    /// While open, the time until its next trial.
    pub retry_after: Option<Duration>,
    /// While it is open because the server asked for a wait, the rest of that wait.
    pub paused_for: Option<Duration>,
    /// The calls that are waiting to be admitted.
    pub waiting: u32,
    /// The 75th percentile of the recent successes, if the breaker is adaptive and has had one.
    pub usual_time: Option<Duration>,
    /// How long a call may run before it is a sign of a hang, if the breaker is adaptive.
    pub overdue_after: Option<Duration>,
    /// While it ramps up after a relapse, the calls that it allows in flight.
    pub ramp_limit: Option<u32>,
    /// The calls that the present ramp has refused.
    pub ramp_refusals: u64,
    /// For how long most calls have been failing, if it stays closed because others succeed.
    pub failing_for: Option<Duration>,
    /// The low-priority calls that it allows in flight, if it limits them. Below 1, this is the share of
    /// the time for which one may run.
    pub low_priority_limit: Option<f64>,
    /// The low-priority calls that it has refused to make way for the others.
    pub low_priority_refusals: u64,
    /// The low-priority attempts that have had to wait.
    pub low_priority_delays: u64,
    reason: Reason,
    last_error: Option<Arc<str>>,
}

impl Snapshot {
    pub(super) fn of(
        Policies { breaker: machine, queue, priority, .. }: &Policies,
        now: Moment,
    ) -> Self {
        let low = priority.as_ref().map(|it| it.report(now)).unwrap_or_default();
        let Counts { calls, failed, slow, .. } = machine.counts();
        let Learned { usual_time, overdue_after, ramp_limit, ramp_refusals } = machine.learned();
        Self {
            state: machine.state(),
            calls,
            failed,
            slow,
            in_state_for: now.since(machine.journal().since()),
            retry_after: machine.open_until().map(|until| until.since(now)),
            paused_for: machine.pause().and_then(|pause| now.until(pause.end)).map(Span::duration),
            waiting: queue.calls(),
            usual_time: usual_time.map(Span::duration),
            overdue_after: overdue_after.map(Span::duration),
            ramp_limit,
            ramp_refusals,
            failing_for: machine.failing_since().map(|since| now.since(since)),
            low_priority_limit: low.limit.map(f64::from),
            low_priority_refusals: low.refused,
            low_priority_delays: low.delayed,
            reason: machine.journal().reason(),
            last_error: machine.last_error(now),
        }
    }

    /// Why it entered this state, in words.
    pub fn reason(&self) -> String {
        self.reason.to_string()
    }

    /// The text of a recent error, while errors keep it open or most calls fail. It is cut at 200
    /// characters. A `Policy` or a permit gives none, nor does an error type without `Display`.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// The percentage of the window that failed, or 0 for an empty window.
    pub fn failure_rate(&self) -> f64 {
        self.percentage(self.failed)
    }

    /// The percentage of the window that was slow, or 0 for an empty window.
    pub fn slow_call_rate(&self) -> f64 {
        self.percentage(self.slow)
    }

    fn percentage(&self, part: u64) -> f64 {
        part as f64 * 100.0 / self.calls.max(1) as f64
    }
}

#[cfg(feature = "admin")]
impl super::Breaker {
    /// Like `snapshot`, but a key whose wait is over only reads as half-open, and is left for its
    /// next call to move. Otherwise one reader could cause a transition for every idle key.
    pub(crate) fn quiet_snapshot(&self) -> Snapshot {
        if self.key.is_none() || self.circuit().status().state() != State::Open {
            return self.snapshot();
        }
        let now = Moment::now();
        self.circuit().take(|it| match it.breaker.open_until() {
            Some(until) if until <= now => Snapshot {
                state: State::HalfOpen,
                in_state_for: now.since(until),
                retry_after: None,
                reason: Reason::WaitOver,
                ..Snapshot::of(it, now)
            },
            _ => Snapshot::of(it, now),
        })
    }

    /// Each key with its quiet snapshot, in no particular order.
    pub(crate) fn key_snapshots(&self) -> Vec<(Self, Snapshot)> {
        let keys = self.dependency.keys.all().into_iter().map(|key| self.with_key(Some(key)));
        keys.map(|key| (key.clone(), key.quiet_snapshot())).collect()
    }
}
