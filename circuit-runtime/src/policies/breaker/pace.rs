//! The wait between trials.

use std::time::Duration;

use super::usual::FIRST_LIMIT;
use crate::base::time;
use crate::options::{Config, Opt};

pub(super) const FIRST: Duration = Duration::from_millis(500);
/// The wait grows to this, or to twice this where trials are slow to fail or much of the traffic.
pub(super) const LONGEST: Duration = Duration::from_secs(2);
/// Trials alone can keep a small server's queue full, so it gets about one call in this many.
const SPARING: u32 = 16;

/// What our own pace grows to. `unclaimed` is how long the last trial was due before a call came,
/// which is long where calls are few.
pub(super) fn longest(
    unclaimed: Duration,
    failure_time: Duration,
    is_overloaded: bool,
) -> Duration {
    let cost = unclaimed.saturating_add(failure_time).min(LONGEST / 2);
    let to_drain = unclaimed.saturating_mul(SPARING).min(failure_time).min(FIRST_LIMIT);
    (LONGEST + 2 * cost).max(to_drain * u32::from(is_overloaded))
}

/// The `nth` wait, from 1. Each is twice the one before, up to a cap, less a random fifth at most.
pub(super) fn wait(config: &Config, nth: u64, longest: Duration) -> Duration {
    let is_ours = config.sets_own_pace();
    let first = if is_ours { FIRST } else { config.open_for() };
    let cap = if is_ours && !config.states(Opt::MaxOpenFor) {
        Some(longest)
    } else {
        config.max_open_for()
    };
    cap.map_or(first, |cap| time::backoff(first, nth.clamp(1, 64) as u32 - 1, cap, 5).max(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_to_two_seconds_and_further_where_trials_cost_more() {
        let (ms, config) = (Duration::from_millis, Config::default());
        for (unclaimed, failure_time, is_overloaded, last) in [
            (0, 0, false, 2_000),
            (500, 0, false, 3_000),
            (1_000, 30_000, false, 4_000),
            (1_000, 30_000, true, 16_000),
        ] {
            let longest = longest(ms(unclaimed), ms(failure_time), is_overloaded);
            assert_eq!(wait(&config, 1, longest), ms(500));
            assert!((ms(last * 4 / 5)..=ms(last)).contains(&wait(&config, 9, longest)), "{last}");
        }
    }
}
