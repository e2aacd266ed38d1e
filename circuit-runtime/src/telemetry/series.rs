//! The names, labels and descriptions of the metrics.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram, Key, Label, Recorder, Unit};

use super::facade::current::METADATA;
use super::listener::Listener;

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

/// Looks up one breaker's series.
#[derive(Debug)]
pub(super) struct Series {
    pub(super) name: Arc<str>,
    pub(super) listener: Listener,
}

impl Series {
    pub(super) fn counter(&self, metric: &'static str, tags: &[Tag]) -> Counter {
        self.listener.with_recorder(|to| to.register_counter(&self.key(metric, tags), &METADATA))
    }

    pub(super) fn gauge(&self, metric: &'static str, tags: &[Tag]) -> Gauge {
        self.listener.with_recorder(|to| to.register_gauge(&self.key(metric, tags), &METADATA))
    }

    pub(super) fn histogram(&self) -> Histogram {
        self.listener.with_recorder(|to| to.register_histogram(&self.key(DURATION, &[]), &METADATA))
    }

    fn key(&self, metric: &'static str, tags: &[Tag]) -> Key {
        let name = Label::new("name", Arc::clone(&self.name));
        let tags = tags.iter().map(|&(tag, value)| Label::from_static_parts(tag, value));
        Key::from_parts(metric, std::iter::once(name).chain(tags).collect::<Vec<Label>>())
    }
}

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
