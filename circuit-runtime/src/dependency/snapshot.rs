//! A breaker at one moment.

use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::base::trouble::LastError;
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
    /// The number of calls whose outcomes are in the window.
    pub calls: u64,
    /// How many of the calls in the window failed.
    pub failed: u64,
    /// How many of the calls in the window were slow.
    pub slow: u64,
    /// How long the breaker has been in this state.
    pub in_state_for: Duration,
    /// While the breaker is open, the time until it admits the next trial call.
    pub retry_after: Option<Duration>,
    /// While the breaker is open because the server asked for a wait, how much of that wait is left.
    pub paused_for: Option<Duration>,
    /// The calls that are waiting to be admitted.
    pub waiting: u32,
    /// How long a successful call usually takes: the 75th percentile of recent successes. `None` before the first
    /// success, or if the breaker is not adaptive.
    pub usual_time: Option<Duration>,
    /// How long a call may run before the breaker takes it as a sign of a hang. `None` if the breaker is not
    /// adaptive.
    pub overdue_after: Option<Duration>,
    /// How many calls may be in flight during a ramp. When a dependency seems to have been overloaded, the breaker
    /// closes with this limit and raises it as calls succeed. `None` if there is no ramp.
    pub ramp_limit: Option<u32>,
    /// How many calls the current ramp has refused because `ramp_limit` was reached.
    pub ramp_refusals: u64,
    /// How long most calls have been failing, while the breaker stays closed because other calls still succeed.
    pub failing_for: Option<Duration>,
    /// How long calls have failed with no answer in between, in any state and however seldom they come. `None` if the
    /// latest outcome was an answer: a success, or an error that is no failure.
    ///
    /// Use it to give up on a dependency that has been dead for days. A reset does not end it, an injected fault does
    /// not begin it, and it does not grow during `force_open`. It starts again if the process restarts or the key is
    /// forgotten.
    pub down_for: Option<Duration>,
    /// How many low-priority calls may be in flight, if the breaker is limiting them. A value below 1 is a share of
    /// the time: at 0.25, one low-priority call may be running for a quarter of the time.
    pub low_priority_limit: Option<f64>,
    /// How many low-priority calls the breaker has refused, to leave room for ordinary calls.
    pub low_priority_refusals: u64,
    /// The low-priority attempts that have had to wait.
    pub low_priority_delays: u64,
    reason: Reason,
    pub(crate) last_error: Option<LastError>,
}

impl Snapshot {
    pub(super) fn of(policies: &Policies, now: Moment) -> Self {
        let (machine, low) = (policies.breaker(), policies.low_priority(now));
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
            waiting: policies.waiting_calls(),
            usual_time: usual_time.map(Span::duration),
            overdue_after: overdue_after.map(Span::duration),
            ramp_limit,
            ramp_refusals,
            failing_for: machine.failing_since().map(|since| now.since(since)),
            down_for: machine.down_for(now),
            low_priority_limit: low.limit.map(f64::from),
            low_priority_refusals: low.refused,
            low_priority_delays: low.delayed,
            reason: machine.journal().reason(),
            last_error: machine.last_error(now),
        }
    }

    /// Why the breaker entered this state, in words.
    pub fn reason(&self) -> String {
        self.reason.to_string()
    }

    /// The text of a recent error, cut at 200 characters. It is available during an outage that has had errors,
    /// also if the breaker is then forced open, and while many calls fail.
    ///
    /// Calls through a `Policy` or a permit record no text, and neither does an error type without `Display`.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_ref().map(|it| &*it.text)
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
    /// Like `snapshot`, but never changes the state of a key. An open key whose wait is over is reported as
    /// half-open, and really becomes half-open at its next call. Otherwise one look at the status page could cause
    /// a transition for every idle key.
    pub(crate) fn quiet_snapshot(&self) -> Snapshot {
        if self.key.is_none() || self.circuit().status().state() != State::Open {
            return self.snapshot();
        }
        let now = Moment::now();
        self.circuit().take(|it| match it.breaker().open_until() {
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
