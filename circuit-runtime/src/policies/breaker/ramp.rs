//! After a relapse, successes pay for calls.
//!
//! Each call in flight holds one credit of a limit. A success gives it back with another, and a
//! failure keeps it. When none is left, one call at a time is let through at the pace of trials.

use std::time::Duration;

use super::running::Running;
use super::usual;
use super::window::Sample;
use crate::base::time::{Moment, Span};
use crate::options::Config;

const FIRST_CREDIT: f32 = 2.0;
/// The most credit that is kept beyond twice the load, so that a new outage soon uses it up.
const RESERVE: f32 = 50.0;
/// The ramp ends when it has not been needed for this long.
const CALM: Duration = Duration::from_secs(10);
/// The credit that a success takes from the limit when the queue is long.
const MOST_TAKEN: f32 = 1.0 / 3.0;
/// After this many slow failures in a row, running for long is no sign of life any more.
const MOST_DISPROOFS: u8 = 5;
const RECENT: usize = 8;
/// In seconds. A shorter delay is no sign of a queue.
const LEAST_DELAY: f32 = 0.025;

#[derive(Debug)]
pub(super) struct Ramp {
    /// The limit, without the credit of the calls that have outlived the failures.
    earned: f32,
    /// How long a call has to run for that.
    pub(super) proof: Option<Span>,
    /// Failures in a row that took longer than that.
    disproofs: u8,
    failure_time: Span,
    outlived: u32,
    /// Overdue calls. They hold credit, but load nothing that could be spared.
    hung: u32,
    /// The most calls that have been in doubt at once.
    peak: u32,
    /// When a call may go although there is no credit.
    pub(super) next_trial: Moment,
    /// When such a call began, if nothing has been answered since.
    pub(super) trial: Option<Moment>,
    pub(super) refusals: u64,
    last_refusal: Moment,
    /// When it last refused a call, or many calls were failing.
    last_needed: Moment,
    is_limiting: bool,
    /// In seconds: the latest successes, newest first, and how long one takes with no queue.
    times: [f32; RECENT],
    best: f32,
}

impl Ramp {
    /// `best` is how long answers took before the trouble, in seconds.
    pub(super) fn new(
        proof: Option<Span>,
        failure_time: Duration,
        best: Option<f32>,
        now: Moment,
    ) -> Self {
        Self {
            earned: FIRST_CREDIT,
            proof,
            failure_time: Span::new(failure_time),
            disproofs: 0,
            outlived: 0,
            hung: 0,
            peak: 0,
            next_trial: now,
            trial: None,
            refusals: 0,
            last_refusal: now,
            last_needed: now,
            is_limiting: true,
            times: [f32::INFINITY; RECENT],
            best: best.unwrap_or_default(),
        }
    }

    /// The calls that it allows in flight, if it has refused one lately.
    pub(super) fn limit(&self) -> Option<u32> {
        self.is_limiting.then(|| self.credit().max(1.0) as u32)
    }

    fn credit(&self) -> f32 {
        self.earned + 2.0 * self.outlived as f32
    }

    /// Returns when the ramp ended, if it has. Slow failures take longer to show.
    pub(super) fn advance(
        &mut self,
        running: &Running,
        overdue_after: Span,
        now: Moment,
    ) -> Option<Moment> {
        let patience = self.patience(overdue_after).duration().min(usual::FIRST_LIMIT);
        self.hung = running.older_than(patience, now);
        self.outlived = self.proof.map_or(0, |proof| running.older_than(proof.duration(), now));
        self.peak = self.peak.max(running.calls().saturating_sub(self.outlived));
        self.earned = self.earned.min(RESERVE + 2.0 * self.peak as f32 - self.outlived as f32);
        let calm = CALM.saturating_add(self.failure_time.duration());
        self.is_limiting = now < self.last_refusal.plus(calm);
        Some(self.last_needed.plus(calm)).filter(|end| now >= *end)
    }

    pub(super) fn has_credit(&self, running: &Running) -> bool {
        self.credit() >= running.calls() as f32 + 1.0
    }

    /// The calls that may go. One goes without credit if it is time, and no call in flight may still earn any.
    pub(super) fn room(&self, running: &Running, now: Moment) -> u32 {
        let has_trial = now >= self.next_trial && self.outlived.max(self.hung) >= running.calls();
        (self.credit() as u32).saturating_sub(running.calls()).max(has_trial.into())
    }

    /// A call in a queue is not hung before it has taken as long as the failures did.
    pub(super) fn patience(&self, overdue_after: Span) -> Span {
        overdue_after.max(self.failure_time)
    }

    /// Comes before the call is added to `running`.
    pub(super) fn admit(&mut self, running: &Running, next_trial: Moment, now: Moment) {
        self.next_trial = next_trial;
        self.trial = (!self.has_credit(running)).then_some(now);
        self.earned += (running.calls() as f32 + 1.0 - self.credit()).max(0.0);
    }

    /// A call has been refused, or held back.
    pub(super) fn note_demand(&mut self, now: Moment) {
        (self.last_refusal, self.last_needed, self.is_limiting) = (now, now, true);
    }

    pub(super) fn note_need(&mut self, now: Moment) {
        self.last_needed = now;
    }

    pub(super) fn double_limit(&mut self) {
        self.earned = 2.0 * self.earned.max(1.0);
    }

    /// A bad call costs as much as makes the limit hold still at the breaker's threshold.
    pub(super) fn record(&mut self, config: &Config, sample: Sample, time: Span) {
        if sample != Sample::GOOD {
            let rate = if sample.failed { config.failure_rate() } else { config.slow_call_rate() };
            self.earned -= ((100.0 - rate) / rate).clamp(0.1, 10.0) as f32;
            self.disproofs =
                if self.proof.is_some_and(|it| time > it) { self.disproofs + 1 } else { 0 };
            if self.disproofs == MOST_DISPROOFS {
                (self.earned, self.proof, self.outlived) = (FIRST_CREDIT, None, 0);
            }
            return;
        }
        self.trial = None;
        self.earned = match self.proof {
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
        let mut ramp = Ramp::new(None, Duration::from_secs(1), Some(0.1), at(0));
        let limit = |ramp: &Ramp| u64::from(ramp.limit().unwrap()).min(10_000);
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
    fn calls_that_outlive_the_failures_earn_credit_until_failures_turn_slow() {
        let mut ramp = Ramp::new(Some(span(100)), Duration::ZERO, None, at(0));
        let running = Running::from_iter([0, 2]);
        let mut has_credit = |now| {
            ramp.advance(&running, span(60_000), at(now)).is_none() && ramp.has_credit(&running)
        };
        assert_eq!([99, 100].map(&mut has_credit), [false, true]);
        (0..5).for_each(|_| ramp.record(&Config::default(), FAILURE, span(2_000)));
        ramp.advance(&running, span(60_000), at(3_000));
        assert!(!ramp.has_credit(&running));
    }
}
