//! What a key has done lately, and which of its calls are in flight.

use std::ops::Add;
use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::grade::Grade;
use crate::policies::measure::Running;

/// An outcome fades to about a third of its weight in this time. Outcomes fade with time and not with calls, so
/// that a key which is being avoided is tried again.
const MEMORY: Duration = Duration::from_secs(3);
/// The tally fades by at most this much time at each choice or outcome. Otherwise, where calls are rare, everything
/// would be forgotten between one call and the next.
const LONGEST_STEP: Duration = Duration::from_millis(100);
/// In seconds. Times that differ by less than this differ by chance.
const LEAST_TIME: f32 = 0.001;
/// How long a key that has been found as good as the others is taken to be so, unless it misses a call.
const TRUST: Duration = Duration::from_millis(50);
/// A key that looks hung gets one call, a *probe*, after it has been passed over in this many choices.
const CHOICES_FOR_A_PROBE: u32 = 50;
/// A key that has left several calls unanswered, or has never answered, is probed more rarely. The first number
/// multiplies the choices that a probe takes, and the second multiplies the time since the key's latest call in
/// flight began.
const AFTER_SEVERAL: (u32, u32) = (16, 3);
/// A trial that has been given to one caller is kept from the others for this long, or until it is made.
const CLAIM: Duration = Duration::from_secs(1);

/// Outcomes, each with the weight that it has left.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(super) hits: f32,
    pub(super) misses: f32,
    /// The logarithms of the hits' times, and their squares. A few very slow calls hardly move those.
    pub(super) times: f32,
    pub(super) squares: f32,
}

impl Tally {
    /// Counts the unanswered calls as misses. A key that is due for a probe has its misses forgiven.
    pub(crate) fn under(self, load: Load) -> Self {
        let misses = if load.is_probe { 0.0 } else { self.misses + load.unanswered as f32 };
        Self { misses, ..self }
    }

    fn scaled(self, by: f32) -> Self {
        let [hits, misses, times, squares] =
            [self.hits, self.misses, self.times, self.squares].map(|it| it * by);
        Self { hits, misses, times, squares }
    }

    /// The mean of the times' logarithms, if there is enough of a hit left to give one.
    pub(super) fn mean_time(self) -> Option<f32> {
        (self.hits > 0.01).then(|| self.times / self.hits)
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            times: self.times + other.times,
            squares: self.squares + other.squares,
        }
    }
}

/// A key's calls in flight.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) calls: u32,
    /// Those that are late, with no later call answered. They look like a hang.
    pub(super) unanswered: u32,
    /// The key looks hung, but is due to get one call that shows whether it still is.
    is_probe: bool,
}

#[derive(Debug)]
pub(crate) struct Record {
    tally: Tally,
    /// When the tally last faded.
    faded: Moment,
    in_flight: Running,
    /// When the newest call that has succeeded began.
    newest_hit: Moment,
    /// When the call began whose success ended a hang. The misses of that hang say nothing about the key any more,
    /// so those already counted are forgotten, and calls that go on timing out are not counted.
    healed: Moment,
    /// The choices that it has been part of since it last got a call.
    passed_over: u32,
    claimed_until: Moment,
    trusted_until: Moment,
}

impl Record {
    pub(crate) fn new(now: Moment) -> Self {
        Self {
            tally: Tally::default(),
            faded: now,
            in_flight: Running::default(),
            newest_hit: Moment::LONG_AGO,
            healed: Moment::LONG_AGO,
            passed_over: 0,
            claimed_until: Moment::LONG_AGO,
            trusted_until: Moment::LONG_AGO,
        }
    }

    #[inline(never)]
    pub(crate) fn begin(&mut self, stamp: Moment) {
        self.in_flight.add(stamp);
        self.passed_over = 0;
        self.claimed_until = Moment::LONG_AGO;
    }

    /// A success is a *hit*. A failure, a rejection or a caller who left is a *miss*, whose time says nothing, since
    /// errors are often quick.
    #[inline(never)]
    pub(crate) fn end(&mut self, stamp: Moment, grade: Grade, took: Span, now: Moment) {
        self.in_flight.remove(stamp);
        let mut tally = self.fade(now);
        let news = match grade {
            Grade::Success => {
                if self.in_flight.between(self.newest_hit, stamp.minus(MEMORY)) > 1 {
                    self.healed = stamp;
                    tally.misses = 0.0;
                }
                self.newest_hit = self.newest_hit.max(stamp);
                let time = (took.roughly() + LEAST_TIME).ln();
                Tally { hits: 1.0, misses: 0.0, times: time, squares: time * time }
            }
            Grade::Nothing => Tally::default(),
            _ => {
                self.trusted_until = Moment::LONG_AGO;
                Tally { misses: f32::from(stamp > self.healed), ..Tally::default() }
            }
        };
        self.tally = tally + news;
    }

    /// It is a candidate in a choice.
    pub(crate) fn compete(&mut self, now: Moment) -> Tally {
        self.passed_over = self.passed_over.saturating_add(1);
        self.fade(now)
    }

    fn fade(&mut self, now: Moment) -> Tally {
        let passed = now.since(self.faded).min(LONGEST_STEP);
        self.tally = self.tally.scaled((-passed.div_duration_f32(MEMORY)).exp());
        self.faded = self.faded.max(now);
        self.tally
    }

    /// The key's calls in flight. A call that is older than `long` is late.
    ///
    /// A late call may be one that never ends, on a replica that is well. So it counts only until a later call has
    /// succeeded. If the key has been given no later call, it gets a probe in due course.
    pub(crate) fn load(&self, long: Duration, now: Moment) -> Load {
        let unanswered = self.in_flight.between(self.newest_hit, now.minus(long));
        let recent = self.in_flight.between(now.minus(long), Moment::NEVER);
        let has_been_well = unanswered <= 1 && self.newest_hit != Moment::LONG_AGO;
        let (rarer, later) = if has_been_well { (1, 1) } else { AFTER_SEVERAL };
        let is_due = self.passed_over >= CHOICES_FOR_A_PROBE * rarer
            && self.in_flight.between(now.minus(long.saturating_mul(later)), Moment::NEVER) == 0;
        let is_probe = is_due && unanswered > 0;
        let unanswered = if is_probe { 0 } else { unanswered };
        Load { calls: recent + unanswered, unanswered, is_probe }
    }

    /// Whether a call that may well fail would be a small share of the traffic.
    pub(crate) fn may_be_probed(&self) -> bool {
        self.passed_over >= CHOICES_FOR_A_PROBE
    }

    pub(crate) fn is_trusted(&self, now: Moment) -> bool {
        now < self.trusted_until
    }

    pub(crate) fn trust(&mut self, now: Moment) {
        self.trusted_until = now.plus(TRUST);
    }

    pub(crate) fn is_claimed(&self, now: Moment) -> bool {
        now < self.claimed_until
    }

    pub(crate) fn claim(&mut self, now: Moment) {
        self.claimed_until = now.plus(CLAIM);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[test]
    fn late_calls_look_like_a_hang_until_a_later_one_succeeds() {
        let mut record = Record::new(at(0));
        [0, 10, 4_000].into_iter().for_each(|began| record.begin(at(began)));
        let load = |record: &Record| {
            let Load { calls, unanswered, .. } = record.load(Duration::from_secs(3), at(5_000));
            (calls, unanswered)
        };
        assert_eq!(load(&record), (3, 2));
        record.end(at(4_000), Grade::Success, span(1_000), at(5_000));
        assert_eq!(load(&record), (0, 0));
    }

    #[test]
    fn a_key_that_looks_hung_is_probed_after_it_has_been_passed_over() {
        let mut record = Record::new(at(0));
        record.begin(at(0));
        record.end(at(0), Grade::Success, span(10), at(10));
        record.begin(at(20));
        let is_passed_over = |_: &u32| {
            record.compete(at(9_000));
            !record.load(Duration::from_secs(3), at(9_000)).is_probe
        };
        assert_eq!((1..1_000).take_while(is_passed_over).last(), Some(CHOICES_FOR_A_PROBE - 1));
    }
}
