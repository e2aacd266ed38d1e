//! The names, labels and descriptions of the metrics.

use metrics::{Recorder, Unit};

pub(super) const TRANSITIONS: &str = "circuit_breaker_transitions_total";
pub(super) const STATE: &str = "circuit_breaker_state";
pub(super) const KEYS: &str = "circuit_breaker_keys";
pub(super) const FAILURE_RATIO: &str = "circuit_breaker_failure_ratio";
pub(super) const SLOW_CALL_RATIO: &str = "circuit_breaker_slow_call_ratio";
pub(super) const IN_FLIGHT: &str = "circuit_breaker_in_flight_calls";
pub(super) const WAITING: &str = "circuit_breaker_waiting_calls";
pub(super) const PAUSE: &str = "circuit_breaker_server_pause_seconds";
pub(super) const USUAL_TIME: &str = "circuit_breaker_usual_time_seconds";
pub(super) const OVERDUE_AFTER: &str = "circuit_breaker_overdue_after_seconds";
pub(super) const RAMP_LIMIT: &str = "circuit_breaker_ramp_limit";
pub(super) const LOW_PRIORITY_LIMIT: &str = "circuit_breaker_low_priority_limit";
pub(super) const DURATION: &str = "circuit_breaker_call_duration_seconds";
pub(super) const WAIT: &str = "circuit_breaker_wait_duration_seconds";
#[cfg(feature = "inject")]
pub(super) const INJECTING: &str = "circuit_breaker_injecting";
#[cfg(feature = "inject")]
const INJECTED: &str = "circuit_breaker_injected_total";
pub(super) const CONFLICTS: &str = "circuit_breaker_option_conflicts";
pub(super) const RELOADS: &str = "circuit_breaker_settings_reloads_total";
pub(super) const SETTINGS_REFUSED: &str = "circuit_breaker_settings_refused";
pub(super) const FLEET_CONNECTED: &str = "circuit_breaker_fleet_connected";
pub(super) const FLEET_REPLICAS: &str = "circuit_breaker_fleet_replicas";
pub(super) const FLEET_RATES_DIVIDED: &str = "circuit_breaker_fleet_rates_divided";
pub(super) const FLEET_SKIPPED_RECORDS: &str = "circuit_breaker_fleet_skipped_records";
const CALLS: &str = "circuit_breaker_calls_total";
const SLOW_CALLS: &str = "circuit_breaker_slow_calls_total";
const OVERDUE_CALLS: &str = "circuit_breaker_overdue_calls_total";
const DELAYED: &str = "circuit_breaker_low_priority_delays_total";
const PAUSES: &str = "circuit_breaker_server_pauses_total";
const WOULD_OPEN: &str = "circuit_breaker_would_open_total";
const WOULD_REFUSE: &str = "circuit_breaker_would_refuse_total";
const RETRIES: &str = "circuit_breaker_retries_total";
const HEDGES: &str = "circuit_breaker_hedges_total";
const SKIPPED_RETRIES: &str = "circuit_breaker_retries_skipped_total";
const FALLBACKS: &str = "circuit_breaker_fallbacks_total";

/// A label besides `name`.
pub(super) type Tag = (&'static str, &'static str);

macro_rules! counts {
    ($($(#[$cfg:meta])? $variant:ident $metric:ident $($label:ident = $value:literal)?;)*) => {
        /// Something that is counted for each call.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Count {
            $($(#[$cfg])? $variant,)*
        }

        /// The series of each [`Count`], in the same order.
        pub(super) const COUNTS: &[(&str, &[Tag])] =
            &[$($(#[$cfg])? ($metric, &[$((stringify!($label), $value))?]),)*];
    };
}

counts! {
    Success CALLS outcome = "success";
    Failure CALLS outcome = "failure";
    Timeout CALLS outcome = "timeout";
    Ignored CALLS outcome = "ignored";
    Cancelled CALLS outcome = "cancelled";
    Abandoned CALLS outcome = "abandoned";
    DeadlineExceeded CALLS outcome = "deadline_exceeded";
    RejectedOpen CALLS outcome = "rejected_open";
    RejectedRamp CALLS outcome = "rejected_ramp";
    RejectedFull CALLS outcome = "rejected_full";
    RejectedPriority CALLS outcome = "rejected_priority";
    RejectedRate CALLS outcome = "rejected_rate";
    RejectedDeadline CALLS outcome = "rejected_deadline";
    Slow SLOW_CALLS;
    Overdue OVERDUE_CALLS;
    Pause PAUSES;
    Delayed DELAYED;
    WouldOpen WOULD_OPEN;
    WouldRefuse WOULD_REFUSE;
    Retry RETRIES;
    Hedge HEDGES;
    SkippedBudget SKIPPED_RETRIES reason = "budget";
    SkippedDeclined SKIPPED_RETRIES reason = "retry_if";
    SkippedTimedOut SKIPPED_RETRIES reason = "timed_out";
    SkippedWritten SKIPPED_RETRIES reason = "write";
    SkippedNested SKIPPED_RETRIES reason = "nested";
    SkippedServerWait SKIPPED_RETRIES reason = "retry_after";
    SkippedDeadline SKIPPED_RETRIES reason = "deadline";
    SkippedTrial SKIPPED_RETRIES reason = "trial";
    SkippedOpen SKIPPED_RETRIES reason = "open";
    SkippedRamp SKIPPED_RETRIES reason = "ramp";
    SkippedFull SKIPPED_RETRIES reason = "full";
    SkippedRate SKIPPED_RETRIES reason = "rate";
    FallbackOk FALLBACKS result = "ok";
    FallbackError FALLBACKS result = "error";
    #[cfg(feature = "inject")] InjectedFailure INJECTED fault = "fail";
    #[cfg(feature = "inject")] InjectedDelay INJECTED fault = "delay";
}

const COUNTERS: &[(&str, &str)] = &[
    (CALLS, "Attempts, by how they ended or why they were refused."),
    (SLOW_CALLS, "Attempts that took longer than slow_call."),
    (OVERDUE_CALLS, "Calls that the breaker took for hung."),
    (PAUSES, "Times that the breaker or a key stayed open because the server asked for a wait."),
    (DELAYED, "Low-priority attempts that had to wait."),
    (RETRIES, "Further attempts after a failure."),
    (HEDGES, "Second attempts that began while the first was still out."),
    (SKIPPED_RETRIES, "Retries that a call had left but did not make, by why."),
    (FALLBACKS, "Fallbacks that ran, by their result."),
    #[cfg(feature = "inject")]
    (INJECTED, "Attempts that were failed or delayed on purpose."),
    (TRANSITIONS, "Changes of state."),
    (RELOADS, "Settings that were applied or refused."),
    (WOULD_OPEN, "Times that a breaker which only observes would have opened from closed."),
    (WOULD_REFUSE, "Calls that a breaker which only observes would have refused."),
];

/// The facade has no unit for a ratio, and exporters would append "percent" to the name.
const GAUGES: &[(&str, Unit, &str)] = &[
    (STATE, Unit::Count, "1 for the present state and 0 for the others."),
    (KEYS, Unit::Count, "Keys in each state."),
    (
        FAILURE_RATIO,
        Unit::Count,
        "Share that failed, of the window or of the calls that opened it.",
    ),
    (
        SLOW_CALL_RATIO,
        Unit::Count,
        "Share that was slow, of the window or of the calls that opened it.",
    ),
    (IN_FLIGHT, Unit::Count, "Attempts that have begun and not ended."),
    (WAITING, Unit::Count, "Calls that are waiting to be admitted."),
    (PAUSE, Unit::Seconds, "The length of the pause that the server has asked for, or 0 for none."),
    (USUAL_TIME, Unit::Seconds, "The 75th percentile of recent successes, or 0 if none is known."),
    (OVERDUE_AFTER, Unit::Seconds, "When an unanswered call is a sign of a hang, or 0 for never."),
    (RAMP_LIMIT, Unit::Count, "Calls allowed in flight while ramping up, or 0 for no limit."),
    (LOW_PRIORITY_LIMIT, Unit::Count, "Low-priority calls allowed in flight, or 0 for no limit."),
    #[cfg(feature = "inject")]
    (INJECTING, Unit::Count, "Faults that are being injected into the breaker and its keys."),
    (CONFLICTS, Unit::Count, "Problems between the declarations of this name."),
    (SETTINGS_REFUSED, Unit::Count, "1 if the latest settings were refused, and 0 if not."),
    (FLEET_CONNECTED, Unit::Count, "1 while the fleet's store answers, and 0 while it is lost."),
    (FLEET_REPLICAS, Unit::Count, "Replicas that this one sees in the fleet's store."),
    (FLEET_RATES_DIVIDED, Unit::Count, "1 if the store has lately failed to share rates."),
    (FLEET_SKIPPED_RECORDS, Unit::Count, "Records in the fleet's store that cannot be used."),
];

const HISTOGRAMS: [(&str, Unit, &str); 2] = [
    (DURATION, Unit::Seconds, "How long admitted attempts took."),
    (WAIT, Unit::Seconds, "How long calls waited, in a queue or before a retry."),
];

pub(super) fn describe(recorder: &dyn Recorder) {
    for &(name, text) in COUNTERS {
        recorder.describe_counter(name.into(), Some(Unit::Count), text.into());
    }
    for &(name, unit, text) in GAUGES {
        recorder.describe_gauge(name.into(), Some(unit), text.into());
    }
    for (name, unit, text) in HISTOGRAMS {
        recorder.describe_histogram(name.into(), Some(unit), text.into());
    }
}

/// The row of one metric: its name, its unit and its text.
#[cfg(feature = "metrics-0-24")]
pub(super) fn description(metric: &str) -> Option<(&'static str, Unit, &'static str)> {
    let counters = COUNTERS.iter().map(|&(name, text)| (name, Unit::Count, text));
    let others = GAUGES.iter().copied().chain(HISTOGRAMS);
    counters.chain(others).find(|&(name, ..)| name == metric)
}
