//! When outcomes are bad enough to open a breaker.

use crate::base::state::Reason;
use crate::options::Config;
use crate::policies::breaker::window::Counts;

/// The verdict on a closed breaker's window and its run of failures.
pub(super) fn when_closed(config: &Config, counts: Counts, streak: u32) -> Option<Reason> {
    if config.consecutive_failures().is_some_and(|limit| streak >= limit) {
        return Some(Reason::Streak(streak));
    }
    if counts.calls < config.min_calls().into() {
        return None;
    }
    on_rates(config, counts)
}

/// Whether good calls alone could open the breaker, by bringing the window up to `min_calls`.
///
/// Past that point each of them only lowers the rates.
pub(super) fn by_good_calls(config: &Config, counts: Counts) -> bool {
    let calls: u64 = counts.calls.max(config.min_calls().into());
    on_rates(config, Counts { calls, ..counts }).is_some()
}

pub(super) fn on_rates(config: &Config, counts: Counts) -> Option<Reason> {
    let Counts { calls, failed, slow } = counts;
    // One division rounds as the literal does, so that 999 of 1,000 reaches 99.9 exactly.
    let reaches = |part: u64, rate: f64| part as f64 * 100.0 / calls as f64 >= rate;
    if reaches(failed, config.failure_rate()) {
        Some(Reason::Failures { failed, calls })
    } else if config.slow_call().is_some() && reaches(slow, config.slow_call_rate()) {
        Some(Reason::SlowCalls { slow, calls })
    } else {
        None
    }
}
