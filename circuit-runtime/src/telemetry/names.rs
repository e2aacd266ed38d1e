//! The names, labels and descriptions of the metrics.

use metrics::{Recorder, Unit};

pub(super) const CALLS: &str = "circuit_breaker_calls_total";
pub(super) const SLOW_CALLS: &str = "circuit_breaker_slow_calls_total";
pub(super) const RETRIES: &str = "circuit_breaker_retries_total";
pub(super) const FALLBACKS: &str = "circuit_breaker_fallbacks_total";
pub(super) const TRANSITIONS: &str = "circuit_breaker_transitions_total";
pub(super) const STATE: &str = "circuit_breaker_state";
pub(super) const KEYS: &str = "circuit_breaker_keys";
pub(super) const FAILURE_RATIO: &str = "circuit_breaker_failure_ratio";
pub(super) const SLOW_CALL_RATIO: &str = "circuit_breaker_slow_call_ratio";
pub(super) const IN_FLIGHT: &str = "circuit_breaker_in_flight_calls";
pub(super) const DURATION: &str = "circuit_breaker_call_duration_seconds";

/// A label besides `name`.
pub(super) type Tag = (&'static str, &'static str);

/// Something that is counted for each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Success,
    Failure,
    Timeout,
    Ignored,
    Cancelled,
    Abandoned,
    RejectedOpen,
    RejectedFull,
    Slow,
    Retry,
    FallbackOk,
    FallbackError,
}

/// The series of each [`Count`], in the same order.
pub(super) const COUNTS: [(&str, &[Tag]); 12] = [
    (CALLS, &[("outcome", "success")]),
    (CALLS, &[("outcome", "failure")]),
    (CALLS, &[("outcome", "timeout")]),
    (CALLS, &[("outcome", "ignored")]),
    (CALLS, &[("outcome", "cancelled")]),
    (CALLS, &[("outcome", "abandoned")]),
    (CALLS, &[("outcome", "rejected_open")]),
    (CALLS, &[("outcome", "rejected_full")]),
    (SLOW_CALLS, &[]),
    (RETRIES, &[]),
    (FALLBACKS, &[("result", "ok")]),
    (FALLBACKS, &[("result", "error")]),
];

pub(super) fn describe(recorder: &dyn Recorder) {
    for (name, text) in [
        (CALLS, "Attempts, by how they ended or why they were refused."),
        (SLOW_CALLS, "Attempts that took longer than slow_call."),
        (RETRIES, "Further attempts after a failure."),
        (FALLBACKS, "Fallbacks that ran, by their result."),
        (TRANSITIONS, "Changes of state."),
    ] {
        recorder.describe_counter(name.into(), Some(Unit::Count), text.into());
    }
    // The facade has no unit for a ratio, and exporters would append "percent" to the name.
    for (name, text) in [
        (STATE, "1 for the present state and 0 for the others."),
        (KEYS, "Keys in each state."),
        (FAILURE_RATIO, "Share of the window that failed, from 0 to 1."),
        (SLOW_CALL_RATIO, "Share of the window that was slow, from 0 to 1."),
        (IN_FLIGHT, "Attempts that have begun and not ended."),
    ] {
        recorder.describe_gauge(name.into(), Some(Unit::Count), text.into());
    }
    let text = "How long admitted attempts took.";
    recorder.describe_histogram(DURATION.into(), Some(Unit::Seconds), text.into());
}
