//! What happens to one call, as `tracing` events in its caller's span.
//!
//! An outage brings one for each call, so they are all at `DEBUG`.

use std::cell::Cell;

use super::names::{COUNTS, Count};
use crate::base::sync::shielded;

thread_local! {
    /// A subscriber that ships its events through a breaker must not be told of those calls, as
    /// each refusal would lead to another.
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

/// Tells of something that has been counted. `retry` numbers a [`Count::Retry`], from 1.
#[inline]
pub(crate) fn trace(count: Count, name: &str, key: Option<&str>, retry: u32) {
    // Names and keys are fields and not part of the message, so that subscribers escape them.
    macro_rules! event {
        ($($rest:tt)*) => {
            if !IS_TRACING.replace(true) {
                shielded( move || tracing::debug!(target: "circuit_runtime::call", name, key, $($rest)*));
                IS_TRACING.set(false);
            }
        };
    }
    let label = move || COUNTS[count as usize].1.first().map_or("", |&(_, value)| value);
    match count {
        Count::Retry => event!(retry, "circuit breaker retried a call"),
        Count::Hedge => event!("circuit breaker hedged a call"),
        #[cfg(feature = "inject")]
        Count::InjectedFailure | Count::InjectedDelay => {
            event!(fault = label(), "circuit breaker injected a fault")
        }
        Count::Timeout => event!("circuit breaker call timed out"),
        Count::DeadlineExceeded => event!("circuit breaker call passed its deadline"),
        Count::RejectedOpen
        | Count::RejectedRamp
        | Count::RejectedFull
        | Count::RejectedPriority
        | Count::RejectedRate
        | Count::RejectedDeadline => {
            event!(
                reason = label().trim_start_matches("rejected_"),
                "circuit breaker refused a call"
            )
        }
        Count::WouldRefuse => event!("circuit breaker would have refused a call"),
        Count::SkippedBudget
        | Count::SkippedDeclined
        | Count::SkippedTimedOut
        | Count::SkippedWritten
        | Count::SkippedNested
        | Count::SkippedServerWait
        | Count::SkippedDeadline
        | Count::SkippedTrial
        | Count::SkippedOpen
        | Count::SkippedRamp
        | Count::SkippedFull
        | Count::SkippedRate => event!(reason = label(), "circuit breaker skipped a retry"),
        Count::FallbackOk | Count::FallbackError => {
            event!(result = label(), "circuit breaker ran a fallback")
        }
        Count::Success
        | Count::Failure
        | Count::Ignored
        | Count::Cancelled
        | Count::Abandoned
        | Count::Slow
        | Count::Overdue
        | Count::Pause
        | Count::Delayed
        | Count::WouldOpen => {}
    }
}
