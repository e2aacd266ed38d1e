//! How long the breaker waits between trials.
//!
//! The wait is short while trials cost little. They are costly if they hold more workers than healthy calls do, if
//! they are more than one call in twenty, or if each is a broken answer. The wait then grows until they are not, but
//! never beyond a tenth of the outage so far.

use std::time::Duration;

use super::tracker::FIRST_LIMIT;
use crate::base::time::{self, Moment};
use crate::options::{Config, Opt};
use crate::policies::caps;

pub(super) const FIRST: Duration = Duration::from_millis(500);
/// The wait between trials that cost little grows to this length.
pub(super) const LONGEST: Duration = Duration::from_secs(2);
/// Trials are costly if they are more than one call in this many.
const CALLS_FOR_A_TRIAL: u32 = 20;
/// Trials may hold this many workers, however few the healthy calls hold.
const WORKERS: f32 = 2.0;
/// The trials that slow failures see in one wait, with some to spare: the one that is due, and those that are drawn.
const TRIALS_IN_A_WAIT: f32 = 2.0;
/// The wait between costly trials grows to the outage's length divided by this number.
pub(super) const OUTAGE_DIVISOR: u32 = 10;
/// A lengthened wait is cut by up to a fifth, so that replicas do not try together.
const JITTER_DIVISOR: u64 = 5;

/// What a trial costs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// How long a trial holds its caller.
    pub(super) holds_for: Duration,
    /// How many calls are in flight while the dependency is well.
    pub(super) usual_workers: f32,
    /// A trial that fails leaves somebody with half an answer.
    pub(super) breaks_an_answer: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    /// How many waits there have been. Each is twice as long as the one before, up to a cap.
    waits: u32,
    /// When the latest wait began, how many calls have been turned away since, and whether any have waited.
    since: Moment,
    turned_away: u32,
    has_waiters: bool,
    /// How long the outage has lasted, without most of the time in which nobody called.
    outage: Duration,
}

impl Pace {
    pub(super) fn since(self) -> Moment {
        self.since
    }

    pub(super) fn turned_away(self) -> u32 {
        self.turned_away
    }

    /// Notes that calls had been failing for this long when the breaker opened.
    pub(super) fn note_opening(&mut self, failing_for: Duration) {
        self.outage = self.outage.max(failing_for.min(caps::FAILURE));
    }

    pub(super) fn note_turned_away(&mut self, calls: u32) {
        self.turned_away = self.turned_away.saturating_add(calls);
    }

    /// A call is waiting for the trial, and so has no better use for its time than to be one.
    pub(super) fn note_waiter(&mut self) {
        self.has_waiters = true;
    }

    /// Begins the shortest wait, lets the next be as short, and returns when it is over.
    pub(super) fn start_over(&mut self, config: &Config, now: Moment) -> Moment {
        *self = Self { since: now, ..Self::default() };
        self.due(config, Duration::ZERO)
    }

    /// Begins the next wait, and returns when it will be over. `ended` is when the previous wait was over.
    pub(super) fn next(
        &mut self,
        config: &Config,
        cost: Cost,
        ended: Moment,
        now: Moment,
    ) -> Moment {
        let mut between_calls = Duration::ZERO;
        if self.waits > 0 {
            self.outage += now.min(ended.plus(caps::IDLE_OUTAGE)).since(self.since);
        }
        if self.waits > 0 && !std::mem::take(&mut self.has_waiters) {
            between_calls = now.since(self.since) / self.turned_away.saturating_add(1);
        }
        let for_few_calls = between_calls.saturating_mul(CALLS_FOR_A_TRIAL);
        let for_few_workers =
            cost.holds_for.mul_f32(TRIALS_IN_A_WAIT / cost.usual_workers.max(WORKERS));
        let enough = match cost.breaks_an_answer {
            true => Duration::MAX,
            false => for_few_calls.max(for_few_workers),
        };
        self.waits = self.waits.saturating_add(1);
        self.since = now;
        self.turned_away = 0;
        self.due(config, enough.min(self.outage / OUTAGE_DIVISOR).min(caps::WAIT))
    }

    /// When the present wait is over. It lasts for the time that is `needed` to keep the cost of trials down, unless
    /// the user has stated a time.
    pub(super) fn due(self, config: &Config, needed: Duration) -> Moment {
        let is_ours = config.sets_own_pace();
        let first = if is_ours { FIRST } else { config.open_for() };
        let (start, cap) = match is_ours && !config.states(Opt::MaxOpenFor) {
            true if needed > LONGEST => (needed, needed),
            true => (first, LONGEST),
            false => (first, config.max_open_for().unwrap_or(first)),
        };
        let wait =
            time::jittered(time::doubled(start, self.waits.saturating_sub(1), cap), JITTER_DIVISOR);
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

    /// The wait in seconds once the outage is `outage` seconds old, with `rate` calls a second.
    fn wait_after(outage: i64, rate: f32, cost: Cost) -> f32 {
        let (mut pace, mut now) = (Pace::default(), at(0));
        loop {
            let wait = pace.next(&Config::default(), cost, now, now).since(now);
            if now >= at(outage * 1_000) {
                return wait.as_secs_f32();
            }
            pace.note_turned_away((wait.as_secs_f32() * rate).round() as u32 - 1);
            now = now.plus(wait);
        }
    }

    #[test]
    fn the_wait_grows_until_trials_cost_little_or_it_is_a_tenth_of_the_outage() {
        let holding = |seconds, usual_workers| Cost {
            holds_for: Duration::from_secs(seconds),
            usual_workers,
            breaks_an_answer: false,
        };
        let breaking = Cost { breaks_an_answer: true, ..Cost::default() };
        for (outage, rate, cost, expected) in [
            (0, 100.0, breaking, 0.5),
            (9_000, 100.0, Cost::default(), 2.0),
            (9_000, 2.0, Cost::default(), 10.0),
            (9_000, 100.0, holding(30, 0.1), 30.0),
            (9_000, 100.0, holding(30, 10.0), 6.0),
            (9_000, 100.0, holding(30, 50.0), 2.0),
            (100, 100.0, holding(30, 0.1), 10.0),
            (1_000, 100.0, breaking, 100.0),
            (9_000, 100.0, breaking, 300.0),
        ] {
            let wait = wait_after(outage, rate, cost);
            assert!((0.75 * expected..=1.1 * expected).contains(&wait), "{wait} for {expected}");
        }
    }

    #[test]
    fn an_idle_night_does_not_make_the_outage_old() {
        let (mut pace, cost) =
            (Pace::default(), Cost { breaks_an_answer: true, ..Cost::default() });
        let due = (0..9).fold(at(0), |due, _| pace.next(&Config::default(), cost, due, due));
        let morning = at(36_000_000);
        assert!(pace.next(&Config::default(), cost, due, morning) < at(36_008_000));
    }
}
