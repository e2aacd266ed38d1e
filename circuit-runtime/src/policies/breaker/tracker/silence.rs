//! A hang is silence: calls go on being made, and none of the newer ones is answered.

use std::time::Duration;

use super::usual::FIRST_LIMIT;
use crate::base::reason::Reason;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::breaker::trip::reaches;
use crate::policies::measure::Running;

/// A hang has to be suspected for this long before the breaker opens. Each gap between two calls counts for at most
/// half of this time, so a process that stood still cannot confirm a hang with its first calls afterwards.
const TO_CONFIRM: Duration = Duration::from_millis(200);
/// A call is stuck after this many times the overdue limit, or after a minute if that is later. It may be forgotten
/// once it is this many times older again.
const STUCK_FACTOR: u32 = 3;

#[derive(Debug)]
pub(super) struct Silence {
    /// When the newest call that was answered began.
    heard: Moment,
    /// The age at which a call is overdue, as it stood at that answer. It is kept fixed because in a hang only
    /// slow, older calls still succeed, and they would go on raising it.
    limit: Span,
    /// How many calls that began after `heard` have ended late with no answer, and when they began on average.
    given_up: (u32, Moment),
    /// When a hang was last suspected, and when that will be confirmed.
    suspicion: Option<(Moment, Moment)>,
}

impl Silence {
    pub(super) fn new(heard: Moment, limit: Span) -> Self {
        Self { heard, limit, given_up: (0, Moment(0)), suspicion: None }
    }

    #[inline]
    pub(super) fn heard(&self) -> Moment {
        self.heard
    }

    #[inline]
    pub(super) fn limit(&self) -> Span {
        self.limit
    }

    pub(super) fn set_limit(&mut self, limit: Span) {
        self.limit = limit;
    }

    /// Follows an answer to the newest call yet.
    #[inline]
    pub(super) fn answer(&mut self, began: Moment, limit: Span) {
        self.heard = began;
        self.limit = limit;
        self.given_up.0 = 0;
    }

    pub(super) fn give_up(&mut self, began: Moment) {
        let (calls, mean) = &mut self.given_up;
        if began > self.heard {
            *calls = calls.saturating_add(1);
            mean.0 += began.0.saturating_sub(mean.0) / i64::from(*calls);
        }
    }

    /// Comes before each admission. Returns the reason to open, once a suspicion is confirmed.
    #[inline]
    pub(super) fn check(
        &mut self,
        running: &Running,
        config: &Config,
        now: Moment,
    ) -> Option<Reason> {
        if self.given_up.0 == 0
            && self.suspicion.is_none()
            && now < running.oldest().after(self.limit)
        {
            return None;
        }
        self.examine(running, config, now)
    }

    #[inline(never)]
    fn examine(&mut self, running: &Running, config: &Config, now: Moment) -> Option<Reason> {
        let suspicion = self.suspicion.take();
        let reason =
            self.unanswered(running, config, now).or_else(|| self.stuck(running, config, now))?;
        let confirmed = suspicion.map_or(now.plus(TO_CONFIRM), |(at, confirmed)| {
            confirmed.plus(now.since(at.plus(TO_CONFIRM / 2)))
        });
        self.suspicion = Some((now, confirmed));
        (now >= confirmed).then_some(reason)
    }

    /// Running calls that began before this are of no more use as evidence.
    pub(super) fn horizon(&self, now: Moment) -> Moment {
        now.minus(self.stuck_after().times(STUCK_FACTOR).duration()).min(self.heard)
    }

    fn unanswered(&self, running: &Running, config: &Config, now: Moment) -> Option<Reason> {
        let (due, (given_up, began)) = (now.minus(self.limit.duration()), self.given_up);
        // Calls whose callers gave up do not count while an earlier call is still running and not yet overdue. That
        // call may still be answered, so those callers may only have been impatient.
        let are_alone = running.between(due.max(self.heard), began) == 0;
        let overdue = running.between(self.heard, due).saturating_sub(running.unread());
        let calls = overdue.saturating_add(if are_alone { given_up } else { 0 });
        (calls >= config.min_calls()).then_some(Reason::Silence { calls })
    }

    /// Calls that never end, beside others that are answered.
    fn stuck(&self, running: &Running, config: &Config, now: Moment) -> Option<Reason> {
        let after = self.stuck_after();
        let stuck = running.older_than(after, now).saturating_sub(running.unread());
        let calls = stuck.saturating_add(running.ended());
        let is_bad = reaches(stuck.into(), calls.into(), config.failure_rate());
        (is_bad && stuck / 2 >= config.min_calls()).then_some(Reason::Stuck { stuck, calls, after })
    }

    pub(super) fn stuck_after(&self) -> Span {
        self.limit.times(STUCK_FACTOR).max(Span::new(FIRST_LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    /// The first of these moments at which a new call finds a hang.
    fn noticed(silence: &mut Silence, running: &Running, calls: &[i64]) -> Option<i64> {
        calls
            .iter()
            .copied()
            .find(|&it| silence.check(running, &Config::default(), at(it)).is_some())
    }

    fn answered_at(millis: i64) -> Silence {
        Silence::new(at(millis), span(1_000))
    }

    #[test]
    fn only_calls_after_the_newest_answer_are_evidence() {
        let running = Running::from_iter((1..=20).map(|it| it * 10));
        let calls = [1_199, 1_200, 1_300, 1_400];
        assert_eq!(noticed(&mut answered_at(0), &running, &calls), Some(1_400));
        assert_eq!(noticed(&mut answered_at(30), &running, &calls), None);
    }

    #[test]
    fn neither_a_crowd_at_one_moment_nor_one_long_gap_confirms_it() {
        let running = Running::from_iter((1..=20).map(|it| it * 10));
        let calls = [[2_000; 100], [9_000; 100]].concat();
        assert_eq!(noticed(&mut answered_at(0), &running, &calls), None);
    }

    #[test]
    fn callers_who_left_count_unless_earlier_ones_are_still_waiting() {
        for (waiting, expected) in [(5, None), (500, Some(800))] {
            let mut silence = answered_at(0);
            (1..=20).for_each(|it| silence.give_up(at(it * 10)));
            let running = Running::from_iter([waiting]);
            assert_eq!(noticed(&mut silence, &running, &[600, 700, 800]), expected);
        }
    }

    #[test]
    fn calls_that_never_end_count_after_a_minute_if_they_outnumber_those_that_did() {
        for (ended, expected) in [(40, Some(61_200)), (41, None)] {
            let mut running = Running::from_iter(1..=40);
            (0..ended).for_each(|_| running.note_ended());
            let calls = [59_000, 59_100, 59_200, 61_000, 61_100, 61_200];
            assert_eq!(noticed(&mut answered_at(58_000), &running, &calls), expected);
        }
    }
}
