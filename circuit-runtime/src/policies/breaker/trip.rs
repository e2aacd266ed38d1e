//! When outcomes are bad enough to open a breaker.

use super::window::{Counts, Sample};
use crate::base::reason::{Causes, Reason};
use crate::options::Config;

/// The verdict on `counts`, beside which `survivors` count as not failed.
pub(super) fn on_rates(
    config: &Config,
    counts: Counts,
    survivors: u64,
    causes: Causes,
) -> Option<Reason> {
    let Counts { calls, failed, slow } = counts;
    // One division rounds as the literal does, so that 999 of 1,000 reaches 99.9 exactly.
    let reaches = |part: u64, whole: u64, rate: f64| part as f64 * 100.0 / whole as f64 >= rate;
    if failed > 0 && reaches(failed, calls + survivors, config.failure_rate()) {
        Some(Reason::Failures { failed, calls, causes })
    } else if slow > 0
        && config.slow_call().is_some()
        && reaches(slow, calls, config.slow_call_rate())
    {
        Some(Reason::SlowCalls { slow, calls })
    } else {
        None
    }
}

pub(super) fn reaches_a_rate(config: &Config, counts: Counts) -> bool {
    on_rates(config, counts, 0, Causes::default()).is_some()
}

/// Whether twice as many failures or slow calls would reach a rate.
pub(super) fn is_halfway(config: &Config, counts: Counts) -> bool {
    reaches_a_rate(config, Counts { failed: counts.failed * 2, slow: counts.slow * 2, ..counts })
}

/// The reason to open for one bad trial.
pub(super) fn by_one(sample: Sample, causes: Causes) -> Reason {
    if sample.failed {
        Reason::TrialFailed(causes)
    } else {
        Reason::SlowCalls { slow: 1, calls: 1 }
    }
}
