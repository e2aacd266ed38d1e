//! Gives an overloaded dependency its traffic back, as fast as its successes pay for.
//!
//! Each call in flight holds one *credit* of a limit. A success gives its credit back and earns another,
//! unless answers are slow enough to show a queue. A failure loses its credit, which lowers the limit. When none is left, one
//! call at a time is let through as a trial, and if that fails the breaker opens.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::breaker::pace::{Cost, Pace};
use crate::policies::breaker::rush::Rush;
use crate::policies::breaker::tracker::FIRST_LIMIT;
use crate::policies::breaker::window::Sample;
use crate::policies::measure::{Headroom, Running};

const FIRST_CREDIT: f32 = 2.0;
/// The limit stays within about this much of twice the peak number of calls in flight. With more unused credit, a
/// new outage would take too long to use it up.
const RESERVE: f32 = 50.0;
/// Once the ramp has held no call back for this long, retries resume, and the ramp may end.
const CALM: Duration = Duration::from_secs(10);
/// A caller comes in bursts if the ramp has refused this many calls in one busy time, and there have then been no
/// calls for `BURST_REST` times as long, and for at least `LULL`.
const BURST: u32 = 5;
const BURST_REST: u32 = 3;
const LULL: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Ramp {
    /// The limit, without the credit of the calls that have *outlived the failures*. Those have run for longer
    /// than a failure takes, and so will probably succeed.
    earned: f32,
    /// How many running calls have outlived the failures. `None` unless failures are far quicker than answers.
    outlived: Option<u32>,
    /// Calls that are probably hung. They still count towards the limit, but refusing other calls
    /// would not help them.
    hung: u32,
    /// The most calls that have been in flight at once without having outlived the failures.
    peak: u32,
    /// When the latest call was admitted as a trial, without credit. A success, or a call with credit, clears this.
    trial: Option<Moment>,
    pace: Pace,
    /// When another call may go without credit.
    next_trial: Moment,
    /// How many calls it has refused, and when it refused the last.
    refusals: u64,
    refused: Moment,
    /// Since when calls have come with no lull, and how many of those were refused.
    busy_since: Moment,
    refused_while_busy: u32,
    /// When a call last came or ended.
    active: Moment,
    /// When it last held a call back, by refusing it or by keeping it waiting.
    needed: Moment,
    /// `ready()` has let a caller past the full ramp, and no new call has come since.
    awaits_a_call: bool,
    headroom: Headroom,
    pub(in crate::policies::breaker) rush: Rush,
}

impl Ramp {
    /// `best` is how long answers took before the trouble, in seconds. `outage` is the pace of the trials before it.
    pub(super) fn new(best: f32, outage: Pace, now: Moment) -> Self {
        Self {
            earned: FIRST_CREDIT,
            needed: now,
            busy_since: outage.since(),
            refused_while_busy: outage.turned_away(),
            active: now,
            headroom: Headroom::new(best),
            ..Self::default()
        }
    }

    /// The calls that it allows in flight.
    pub(crate) fn limit(&self) -> u32 {
        self.credit() as u32
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.refusals
    }

    pub(crate) fn next_trial(&self) -> Moment {
        self.next_trial
    }

    /// The pace of its trials, and when the next is due if one is out.
    pub(super) fn pace(&self) -> (Pace, Option<Moment>) {
        (self.pace, self.trial.and(Some(self.next_trial)))
    }

    /// Whether a call that `began` then went without credit, and nothing has been answered since.
    pub(crate) fn is_trial(&self, began: Moment) -> bool {
        self.trial.is_some_and(|trial| began >= trial)
    }

    /// Whether its trial is `overdue`, and the `calls` in flight leave it no credit to go on with.
    pub(crate) fn has_hung_trial(&self, calls: u32, overdue: Span, now: Moment) -> bool {
        self.limit() <= calls && self.trial.is_some_and(|it| now >= it.after(overdue))
    }

    /// When the ramp may end, unless it holds back another call. `failing` is the last moment at which many calls
    /// were failing, if they are. `failure_time` is added because slow failures take that long to show.
    pub(crate) fn may_end_at(&self, failing: Option<Moment>, failure_time: Duration) -> Moment {
        self.needed.max(failing.unwrap_or_default()).plus(CALM).plus(failure_time)
    }

    /// Whether a burst of calls has come and gone, given that none is running. The server has then had time to rest,
    /// and a job's next run would only lose all but its first rows.
    pub(crate) fn has_outlasted_a_burst(&self, now: Moment) -> bool {
        let rest = self.active.since(self.busy_since).saturating_mul(BURST_REST).max(LULL);
        self.refused_while_busy >= BURST && now >= self.active.plus(rest)
    }

    /// Whether it has held no call back for a while, so that it can spare room for retries.
    pub(crate) fn is_calm(&self, failure_time: Duration, now: Moment) -> bool {
        now >= self.may_end_at(None, failure_time)
    }

    pub(crate) fn note_refusal(&mut self, now: Moment) {
        self.refusals += 1;
        self.refused = now;
        self.pace.note_turned_away(1);
        self.refused_while_busy = self.refused_while_busy.saturating_add(1);
        self.active = now;
        self.note_demand(now);
    }

    pub(crate) fn note_demand(&mut self, now: Moment) {
        self.needed = now;
    }

    pub(crate) fn awaits_a_call(&self) -> bool {
        self.awaits_a_call
    }

    pub(crate) fn await_a_call(&mut self, awaits: bool) {
        self.awaits_a_call = awaits;
    }

    fn credit(&self) -> f32 {
        self.earned + 2.0 * self.outlived.unwrap_or(0) as f32
    }

    /// Counts the running calls again by their age, and caps the credit. A call older than `outlives` has outlived
    /// the failures, and a call older than `limit` is taken for hung.
    pub(crate) fn advance(
        &mut self,
        running: &Running,
        outlives: Option<Span>,
        limit: Span,
        now: Moment,
    ) {
        self.hung = running.older_than(limit.min(Span::new(FIRST_LIMIT)), now);
        self.outlived = outlives.map(|age| running.older_than(age, now));
        let outlived = self.outlived.unwrap_or(0);
        self.peak = self.peak.max(running.calls().saturating_sub(outlived));
        self.earned = self.earned.min(RESERVE + 2.0 * self.peak as f32 - outlived as f32);
    }

    /// How many more calls the ramp admits while `calls` are in flight. With no credit left, it still admits one as
    /// a trial if a trial is due and every running call is hung or has outlived the failures.
    pub(crate) fn room(&self, calls: u32, now: Moment) -> u32 {
        let has_trial =
            now >= self.next_trial && self.outlived.unwrap_or(0).max(self.hung) >= calls;
        self.limit().saturating_sub(calls).max(has_trial.into())
    }

    /// Admits a call beside `calls`.
    pub(crate) fn admit(&mut self, calls: u32, config: &Config, cost: Cost, now: Moment) {
        if calls == 0 && now >= self.active.plus(LULL) {
            self.busy_since = now;
            self.refused_while_busy = 0;
        }
        self.active = now;
        self.trial = (self.limit() <= calls).then_some(now);
        self.earned += (calls as f32 + 1.0 - self.credit()).max(0.0);
        self.next_trial = match self.trial {
            Some(_) => self.pace.next(config, cost, self.next_trial, now),
            None => self.pace.start_over(config, now),
        };
    }

    /// Doubles the limit after admitted calls have been dropped, if a call was refused at or after `since`. The
    /// refusal probably caused the drops, as in `try_join_all` (rule 23).
    pub(crate) fn make_room_for_a_fan_out(&mut self, since: Moment) {
        if self.refused >= since {
            self.earned = 2.0 * self.earned.max(1.0);
            self.refused = Moment::LONG_AGO;
        }
    }

    /// Follows any outcome, before [`Self::record`]. An ordinary error keeps nobody waiting, and so earns a credit.
    /// Otherwise a few bad rows at the front of a job would take all of the limit in every run.
    pub(crate) fn note_end(&mut self, sample: Sample, now: Moment) {
        self.active = now;
        self.earned += f32::from(sample.ordinary && self.trial.is_none());
    }

    /// Changes the limit for one outcome. A success earns up to one credit. A failed or slow call costs as much as
    /// keeps the limit steady when such calls are exactly at the breaker's rate: one credit at a rate of 50%, and
    /// three at 25%.
    pub(crate) fn record(&mut self, config: &Config, sample: Sample, time: Span) {
        if sample != Sample::GOOD {
            let rate = if sample.failed { config.failure_rate() } else { config.slow_call_rate() };
            self.earned -= ((100.0 - rate) / rate).clamp(0.1, 10.0) as f32;
            return;
        }
        self.trial = None;
        let hung = self.hung as f32;
        self.earned = match self.outlived {
            Some(_) => self.earned + 1.0,
            None => (self.earned + self.headroom.after(time, self.earned - hung)).max(hung + 1.0),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    /// The limit after 200 rounds, in each of which it is used in full. `server` gives the outcome
    /// and the milliseconds of the nth of so many calls.
    fn settles_at(config: &Config, server: impl Fn(u64, u64) -> (Sample, u64)) -> u64 {
        let mut ramp = Ramp::new(0.1, Pace::default(), at(0));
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
        let quota = |nth, _| (if nth < 30 { Sample::GOOD } else { Sample::FAILED }, 100);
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
        let (mut ramp, running) =
            (Ramp::new(0.1, Pace::default(), at(0)), Running::from_iter([0, 2]));
        ramp.next_trial = Moment::NEVER;
        let room = [(Some(100), 99), (Some(100), 100), (None, 101)].map(|(outlives, now)| {
            ramp.advance(&running, outlives.map(span), span(60_000), at(now));
            ramp.room(running.calls(), at(now))
        });
        assert_eq!(room, [0, 2, 0]);
    }
}
