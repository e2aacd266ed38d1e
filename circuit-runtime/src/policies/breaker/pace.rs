//! How long the breaker waits between trials.

use std::time::Duration;

use super::tracker::FIRST_LIMIT;
use crate::base::time::{self, Moment};
use crate::options::{Config, Opt};

pub(super) const FIRST: Duration = Duration::from_millis(500);
/// The wait between trials normally grows to this length. It grows to as much as twice this where trials are slow
/// to fail, or where calls are so few that trials would be much of the traffic.
pub(super) const LONGEST: Duration = Duration::from_secs(2);
/// Trials alone can keep a small server's queue full. So where the server is overloaded and calls are few, the wait
/// grows until about one call in this many is a trial. It does not grow for this reason beyond the time that a
/// failure takes.
const SPARING: u32 = 16;
/// Where each failed trial leaves somebody with half an answer, the wait grows to the outage's length divided by
/// this number (rule 27).
const BREAKING: u32 = 10;
/// A lengthened wait is cut by up to a fifth, so that replicas do not try together.
const JITTER_DIVISOR: u64 = 5;

/// What makes trials costly.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Conditions {
    /// How long a call takes to fail.
    pub(super) failure_time: Duration,
    pub(super) is_overloaded: bool,
    /// The length of the outage so far, if its trials are answers that break half way.
    pub(super) breaking_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    /// How many waits there have been. Each is twice as long as the one before, up to a cap.
    waits: u32,
    /// When the latest wait began.
    since: Moment,
}

impl Pace {
    pub(super) fn since(self) -> Moment {
        self.since
    }

    /// Begins the shortest wait, lets the next be as short, and returns when it is over.
    pub(super) fn start_over(&mut self, config: &Config, now: Moment) -> Moment {
        *self = Self { waits: 0, since: now };
        self.due(config, LONGEST)
    }

    /// Begins the next wait, and returns when it will be over. `ended` is when the previous wait was over.
    pub(super) fn next(
        &mut self,
        config: &Config,
        Conditions { failure_time, is_overloaded, breaking_for }: Conditions,
        ended: Moment,
        now: Moment,
    ) -> Moment {
        // Where calls are few, a trial is due for a long time before a call comes to make it.
        let unclaimed = now.since(ended);
        let longest = LONGEST + 2 * (unclaimed + failure_time).min(LONGEST / 2);
        let longest = longest.max((breaking_for.unwrap_or_default() / BREAKING).min(FIRST_LIMIT));
        let to_drain = (unclaimed * SPARING).min(failure_time).min(FIRST_LIMIT);
        *self = Self { waits: self.waits.saturating_add(1), since: now };
        self.due(config, if is_overloaded { longest.max(to_drain) } else { longest })
    }

    /// When the present wait is over. `longest` is the cap unless the user has stated one.
    pub(super) fn due(self, config: &Config, longest: Duration) -> Moment {
        let is_ours = config.sets_own_pace();
        let first = if is_ours { FIRST } else { config.open_for() };
        let is_unstated = is_ours && !config.states(Opt::MaxOpenFor);
        let cap = if is_unstated { longest } else { config.max_open_for().unwrap_or(first) };
        let wait = time::backoff(first, self.waits.saturating_sub(1), cap, JITTER_DIVISOR);
        self.since.plus(wait.max(first))
    }

    /// Begins the wait after which trials that have not ended are replaced, and returns when it is over.
    pub(super) fn replace_trials(&mut self, config: &Config, since: Moment) -> Moment {
        self.since = since;
        since.plus(if config.states(Opt::OpenFor) { config.open_for() } else { FIRST_LIMIT })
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
            let (mut pace, mut due) = (Pace::default(), at(0));
            let conditions =
                Conditions { failure_time: ms(failure_time), is_overloaded, breaking_for: None };
            let waits = [(); 9].map(|()| {
                let now = due.plus(ms(unclaimed));
                due = pace.next(&Config::default(), conditions, due, now);
                due.since(now)
            });
            assert_eq!(waits[0], ms(500));
            assert!((ms(last * 4 / 5)..=ms(last)).contains(&waits[8]), "{waits:?}");
        }
    }
}
