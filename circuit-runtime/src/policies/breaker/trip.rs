//! When outcomes are bad enough to open a breaker.

use super::window::Counts;
use crate::base::reason::{Causes, Reason};
use crate::options::Config;

/// Whether `part` is at least `percent` percent of `whole`. The single division rounds the same way as the stated
/// percentage does, so that 999 of 1,000 reaches 99.9 exactly.
#[inline]
pub(super) fn reaches(part: u64, whole: u64, percent: f64) -> bool {
    part > 0 && part as f64 * 100.0 / whole as f64 >= percent
}

#[inline]
pub(super) fn on_rates(config: &Config, counts: Counts, causes: Causes) -> Option<Reason> {
    let Counts { calls, failed, .. } = counts;
    match reaches(failed, calls, config.failure_rate()) {
        true => Some(Reason::Failures { failed, calls, causes }),
        false => on_slow_calls(config, counts),
    }
}

#[inline]
pub(super) fn on_slow_calls(config: &Config, Counts { calls, slow, .. }: Counts) -> Option<Reason> {
    let are_many = config.slow_call().is_some() && reaches(slow, calls, config.slow_call_rate());
    are_many.then_some(Reason::SlowCalls { slow, calls })
}

/// Under `consecutive_failures`, one failed trial is a verdict.
pub(super) fn on_trials(config: &Config, counts: Counts, causes: Causes) -> Option<Reason> {
    let is_alone = counts.calls == 1 || config.consecutive_failures().is_some();
    (counts.failed > 0 && is_alone)
        .then_some(Reason::TrialFailed(causes))
        .or_else(|| on_rates(config, counts, causes))
}

/// Whether twice as many failures or slow calls would reach a rate.
pub(super) fn is_halfway(config: &Config, counts: Counts) -> bool {
    counts.calls >= config.min_calls().into()
        && on_rates(config, Counts { calls: counts.calls / 2, ..counts }, Causes::default())
            .is_some()
}
