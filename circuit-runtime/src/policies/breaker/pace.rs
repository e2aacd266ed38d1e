//! The wait between trials.

use std::time::Duration;

use super::usual::FIRST_LIMIT;
use crate::base::time::{self, Moment};
use crate::options::{Config, Opt};

pub(super) const FIRST: Duration = Duration::from_millis(500);
/// The wait grows to this, or to twice this where trials are slow to fail or much of the traffic.
pub(super) const LONGEST: Duration = Duration::from_secs(2);
/// Trials alone can keep a small server's queue full, so it gets about one call in this many.
const SPARING: u32 = 16;
/// A lengthened wait is cut by up to a fifth.
const JITTER_DIVISOR: u64 = 5;

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// Each is twice the one before, up to a cap.
    waits: u32,
    /// When the latest began, and when it is or was over.
    pub(super) since: Moment,
    pub(super) due: Moment,
}

impl Pace {
    /// Begins the shortest wait, and lets the next be as short.
    pub(super) fn start_over(&mut self, config: &Config, now: Moment) {
        (self.waits, self.since) = (0, now);
        self.set_due(config, LONGEST);
    }

    pub(super) fn next(
        &mut self,
        config: &Config,
        failure_time: Duration,
        is_overloaded: bool,
        now: Moment,
    ) {
        // Where calls are few, a trial is due for long before one comes.
        let unclaimed = now.since(self.due);
        let longest = LONGEST + 2 * (unclaimed + failure_time).min(LONGEST / 2);
        let to_drain = (unclaimed * SPARING).min(failure_time).min(FIRST_LIMIT);
        (self.waits, self.since) = (self.waits.saturating_add(1), now);
        self.set_due(config, if is_overloaded { longest.max(to_drain) } else { longest });
    }

    /// `longest` is the cap of our own pace.
    pub(super) fn set_due(&mut self, config: &Config, longest: Duration) {
        let is_ours = config.sets_own_pace();
        let first = if is_ours { FIRST } else { config.open_for() };
        let is_unstated = is_ours && !config.states(Opt::MaxOpenFor);
        let cap = if is_unstated { longest } else { config.max_open_for().unwrap_or(first) };
        let wait = time::backoff(first, self.waits.saturating_sub(1), cap, JITTER_DIVISOR);
        self.due = self.since.plus(wait.max(first));
    }

    /// A half-open classic breaker waits only to replace trials that never end.
    pub(super) fn hold_slots(&mut self, config: &Config, since: Moment) {
        let wait = if config.states(Opt::OpenFor) { config.open_for() } else { FIRST_LIMIT };
        (self.since, self.due) = (since, since.plus(wait));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn the_wait_grows_to_two_seconds_and_further_where_trials_cost_more() {
        let ms = Duration::from_millis;
        for (unclaimed, failure_time, is_overloaded, last) in [
            (0, 0, false, 2_000),
            (500, 0, false, 3_000),
            (1_000, 30_000, false, 4_000),
            (1_000, 30_000, true, 16_000),
        ] {
            let mut pace = Pace { due: at(0), ..Pace::default() };
            let waits = [(); 9].map(|()| {
                let now = pace.due.plus(ms(unclaimed));
                pace.next(&Config::default(), ms(failure_time), is_overloaded, now);
                pace.due.since(now)
            });
            assert_eq!(waits[0], ms(500));
            assert!((ms(last * 4 / 5)..=ms(last)).contains(&waits[8]), "{waits:?}");
        }
    }
}
