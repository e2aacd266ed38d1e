//! The wait between trials.

use std::time::Duration;

use super::usual::FIRST_LIMIT;
use crate::base::time;
use crate::options::{Config, Opt};

pub(super) const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(2);
/// Where trials are slow to fail, or are a large part of the traffic.
const LONGEST_IF_COSTLY: Duration = Duration::from_secs(4);
/// Trials alone can keep a small server's queue full, so it gets about one call in this many.
const SPARING: u32 = 16;
/// A lengthened wait is cut by up to a fifth.
const JITTER_DIVISOR: u64 = 5;

/// What a trial costs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// How long the last one was due before a call came, which is long where calls are few.
    pub(super) unclaimed: Duration,
    pub(super) failure_time: Duration,
    pub(super) is_overloaded: bool,
}

impl Cost {
    fn longest_wait(self) -> Duration {
        let Self { unclaimed, failure_time, is_overloaded } = self;
        let longest =
            LONGEST.saturating_add(unclaimed.saturating_add(failure_time).saturating_mul(2));
        let to_drain = is_overloaded.then(|| unclaimed.saturating_mul(SPARING).min(failure_time));
        longest.min(LONGEST_IF_COSTLY).max(to_drain.unwrap_or_default().min(FIRST_LIMIT))
    }
}

#[derive(Debug, Default)]
pub(super) struct Pace {
    waits: u32,
}

impl Pace {
    /// Each wait is twice the one before, up to a cap.
    pub(super) fn next(&mut self, config: &Config, cost: Cost) -> Duration {
        self.waits = self.waits.saturating_add(1);
        self.wait(config, cost)
    }

    /// The latest wait as it would have been with these options.
    pub(super) fn latest(&self, config: &Config) -> Duration {
        self.wait(config, Cost::default())
    }

    pub(super) fn reset(&mut self) {
        self.waits = 0;
    }

    fn wait(&self, config: &Config, cost: Cost) -> Duration {
        let is_ours = config.sets_own_pace();
        let first = if is_ours { FIRST } else { config.open_for() };
        let cap = match is_ours && !config.states(Opt::MaxOpenFor) {
            true => Some(cost.longest_wait()),
            false => config.max_open_for(),
        };
        let doublings = self.waits.saturating_sub(1);
        first.max(
            cap.map(|cap| time::backoff(first, doublings, cap, JITTER_DIVISOR)).unwrap_or_default(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_to_two_seconds_and_further_where_trials_cost_more() {
        let secs = Duration::from_secs;
        let sparse = Cost { unclaimed: secs(1), ..Cost::default() };
        for (cost, longest) in [
            (Cost::default(), 2),
            (Cost { unclaimed: secs(1) / 2, ..sparse }, 3),
            (Cost { failure_time: secs(30), ..sparse }, 4),
            (Cost { failure_time: secs(30), is_overloaded: true, ..sparse }, 16),
        ] {
            let mut pace = Pace::default();
            let waits = [(); 9].map(|()| pace.next(&Config::default(), cost));
            assert_eq!(waits[0], Duration::from_millis(500));
            assert!((secs(longest) * 4 / 5..=secs(longest)).contains(&waits[8]), "{waits:?}");
        }
    }
}
