//! How much of the traffic a key deserves, beside the others that could take it.
//!
//! What a key has done fades with time and not with calls, so one that is avoided is tried again.

use std::time::Duration;

use crate::base::time::{Moment, Span};

/// The time in which an outcome loses all but a third of its weight.
const MEMORY: Duration = Duration::from_secs(3);
/// Each key is taken to have had this many successes, as quick as those of the quickest.
const BENEFIT_OF_THE_DOUBT: f32 = 1.0;
/// A key that fails one call in forty gets about half the share of a sound one.
const SOUNDNESS: i32 = 30;
/// In seconds. Times that differ by less than this differ by chance.
const LEAST_TIME: f32 = 0.001;

/// A key's latest outcomes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recent {
    answered: f32,
    failed: f32,
    /// The sum of the answers' times, in seconds.
    time: f32,
    at: Moment,
}

impl Recent {
    pub(crate) fn new(now: Moment) -> Self {
        Self { answered: 0.0, failed: 0.0, time: 0.0, at: now }
    }

    pub(crate) fn at(self, now: Moment) -> Self {
        let kept = (-now.since(self.at).div_duration_f32(MEMORY)).exp();
        let [answered, failed, time] = [self.answered, self.failed, self.time].map(|it| it * kept);
        Self { answered, failed, time, at: now.max(self.at) }
    }

    pub(crate) fn add(&mut self, has_failed: bool, time: Span, now: Moment) {
        *self = self.at(now);
        if has_failed {
            self.failed += 1.0;
        } else {
            (self.answered, self.time) = (self.answered + 1.0, self.time + time.roughly());
        }
    }

    /// In seconds, if it has answered.
    pub(crate) fn mean_time(self) -> Option<f32> {
        self.answered.is_normal().then(|| self.time / self.answered)
    }

    /// From 0 to 1. `best` is the least mean time of any key, and `silence` how long this one has
    /// left its calls unanswered.
    pub(crate) fn weight(self, best: f32, silence: Duration) -> f32 {
        let answered = self.answered + BENEFIT_OF_THE_DOUBT;
        let time =
            ((self.time + best * BENEFIT_OF_THE_DOUBT) / answered).max(silence.as_secs_f32());
        let quickness = (best + LEAST_TIME) / (time + LEAST_TIME);
        (answered / (answered + self.failed)).powi(SOUNDNESS) * quickness * quickness
    }
}
