//! After a relapse, successes pay for calls.
//!
//! Each call in flight holds one credit of a limit. A success gives it back with another, and a
//! failure keeps it. When none is left, one call at a time is let through at the pace of trials.

use std::time::Duration;

use super::running::Running;
use super::usual::FIRST_LIMIT;
use super::window::Sample;
use crate::base::time::{Moment, Span};
use crate::options::Config;

const FIRST_CREDIT: f32 = 2.0;
/// The most credit that is kept beyond twice the load, so that a new outage soon uses it up.
const RESERVE: f32 = 50.0;
/// The ramp may end when it has not been needed for this long.
const CALM: Duration = Duration::from_secs(10);
/// The credit that a success takes from the limit when the queue is long.
const MOST_TAKEN: f32 = 1.0 / 3.0;
const RECENT: usize = 8;
/// In seconds. A shorter delay is no sign of a queue.
const LEAST_DELAY: f32 = 0.025;

/// When a ramp that was last `needed` then may end. Slow failures take longer to show.
pub(super) fn calm_after(needed: Moment, failure_time: Duration) -> Moment {
    needed.plus(CALM).plus(failure_time)
}

#[derive(Debug, Default)]
pub(super) struct Ramp {
    /// The limit, without the credit of the calls that have outlived the failures.
    earned: f32,
    /// How many those are, where failures are quick enough for that.
    outlived: Option<u32>,
    /// Overdue calls. They hold credit, but load nothing that could be spared.
    hung: u32,
    /// The most calls that have been in doubt at once.
    peak: u32,
    /// When a call went without credit, if nothing has been answered since.
    pub(super) trial: Option<Moment>,
    pub(super) refusals: u64,
    /// When it last held a call back.
    pub(super) needed: Moment,
    /// In seconds: the latest successes, newest first, and how long one takes with no queue.
    times: [f32; RECENT],
    best: f32,
}

impl Ramp {
    /// `best` is how long answers took before the trouble, in seconds.
    pub(super) fn new(best: f32, now: Moment) -> Self {
        let times = [f32::INFINITY; RECENT];
        Self { earned: FIRST_CREDIT, needed: now, times, best, ..Self::default() }
    }

    /// The calls that it allows in flight.
    pub(super) fn limit(&self) -> u32 {
        self.credit() as u32
    }

    fn credit(&self) -> f32 {
        self.earned + 2.0 * self.outlived.unwrap_or(0) as f32
    }

    /// A call has outlived the failures after `proof`, and is hung after `limit`.
    pub(super) fn advance(
        &mut self,
        running: &Running,
        proof: Option<Span>,
        limit: Span,
        now: Moment,
    ) {
        self.hung = running.older_than(limit.min(Span::new(FIRST_LIMIT)), now);
        self.outlived = proof.map(|proof| running.older_than(proof, now));
        let outlived = self.outlived.unwrap_or(0);
        self.peak = self.peak.max(running.calls.saturating_sub(outlived));
        self.earned = self.earned.min(RESERVE + 2.0 * self.peak as f32 - outlived as f32);
    }

    /// The calls that may go beside `calls`. If a trial `is_due` and none of those may still earn
    /// credit, one goes without.
    pub(super) fn room(&self, calls: u32, is_due: bool) -> u32 {
        let has_trial = is_due && self.outlived.unwrap_or(0).max(self.hung) >= calls;
        self.limit().saturating_sub(calls).max(has_trial.into())
    }

    /// Admits a call beside `calls`.
    pub(super) fn admit(&mut self, calls: u32, now: Moment) {
        self.trial = (self.limit() <= calls).then_some(now);
        self.earned += (calls as f32 + 1.0 - self.credit()).max(0.0);
    }

    pub(super) fn double_limit(&mut self) {
        self.earned = 2.0 * self.earned.max(1.0);
    }

    /// A bad call costs as much as makes the limit hold still at the breaker's threshold.
    pub(super) fn record(&mut self, config: &Config, sample: Sample, time: Span) {
        if sample != Sample::GOOD {
            let rate = if sample.failed { config.failure_rate() } else { config.slow_call_rate() };
            self.earned -= ((100.0 - rate) / rate).clamp(0.1, 10.0) as f32;
            return;
        }
        self.trial = None;
        self.earned = match self.outlived {
            Some(_) => self.earned + 1.0,
            None => (self.earned + self.headroom(time.roughly())).max(self.hung as f32 + 1.0),
        };
    }

    /// 1 while calls do not queue, and below 0 once they wait for longer than they take.
    fn headroom(&mut self, time: f32) -> f32 {
        self.times.rotate_right(1);
        self.times[0] = time;
        self.best = self.best.min(self.times.iter().sum::<f32>() / RECENT as f32);
        // One call at a time makes no queue, so that is how long calls take now.
        let limit = self.earned - self.hung as f32;
        if limit < FIRST_CREDIT {
            self.best += (time - self.best) / RECENT as f32;
        }
        // A queue holds up every call, so it shows in the fastest of the latest quarter of the limit.
        let latest = self.times.iter().take(limit as usize / 4);
        let delay = latest.fold(time, |a, b| a.min(*b)) - self.best;
        (1.0 - delay / self.best.max(LEAST_DELAY)).clamp(-MOST_TAKEN, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    const FAILURE: Sample = Sample { failed: true, slow: false };

    /// The limit after 200 rounds, in each of which it is used in full. `server` gives the outcome
    /// and the milliseconds of the nth of so many calls.
    fn settles_at(config: &Config, server: impl Fn(u64, u64) -> (Sample, u64)) -> u64 {
        let mut ramp = Ramp::new(0.1, at(0));
        let limit = |ramp: &Ramp| u64::from(ramp.limit()).min(10_000);
        for _ in 0..200 {
            let calls = limit(&ramp);
            for (sample, millis) in (0..calls).map(|nth| server(nth, calls)) {
                ramp.record(config, sample, span(millis));
            }
        }
        limit(&ramp)
    }

    #[test]
    fn against_a_quota_it_settles_where_the_failures_are_at_the_threshold() {
        let quota = |nth, _| (if nth < 30 { Sample::GOOD } else { FAILURE }, 100);
        assert_eq!(settles_at(&Config::default(), quota), 60);
        let strict = Config::builder().failure_rate(40.0).build().unwrap();
        assert!((49..=50).contains(&settles_at(&strict, quota)));
    }

    #[test]
    fn against_a_queue_it_keeps_the_server_busy_and_the_wait_short() {
        let limit =
            settles_at(&Config::default(), |_, calls| (Sample::GOOD, 100 * calls.max(50) / 50));
        assert!((50..150).contains(&limit), "{limit}");
    }

    #[test]
    fn a_lasting_slowdown_does_not_keep_it_down() {
        assert_eq!(settles_at(&Config::default(), |_, _| (Sample::GOOD, 900)), 10_000);
    }

    #[test]
    fn calls_that_outlive_the_failures_earn_credit_for_as_long_as_those_are_quick() {
        let (mut ramp, running) = (Ramp::new(0.1, at(0)), Running::from_iter([0, 2]));
        let room = [(Some(100), 99), (Some(100), 100), (None, 101)].map(|(proof, now)| {
            ramp.advance(&running, proof.map(span), span(60_000), at(now));
            ramp.room(running.calls, false)
        });
        assert_eq!(room, [0, 2, 0]);
    }
}
