//! How the other calls fare when nothing is in their way, and how far one call departs from that.

use arrayvec::ArrayVec;

use crate::base::time::{Moment, Span};
use crate::policies::measure::percentile;

/// The baseline is revised after this many calls.
const BLOCK: usize = 32;
/// The first blocks are averaged, since any one of them may be far off.
const FIRST_BLOCKS: u8 = 4;
/// In seconds. A smaller delay may be only the scheduler's.
const LEAST_DELAY: f32 = 0.002;
/// If a block's time is under this fraction of the baseline, the baseline was probably learned behind a queue, and
/// is lowered quickly.
const FAR_QUICKER: f32 = 0.6;
/// When traffic begins, its quickest calls end first. So the first block counts only once the traffic has lasted this
/// many times as long as a slow call takes.
const TO_SEE_SLOW_CALLS: f32 = 3.0;
/// How much of the baseline a later block replaces.
const LATER_WEIGHT: f32 = 1.0 / 8.0;
/// The evidence that a quick answer gives, a slow one, and a failure where calls never fail.
const FOR_A_QUICK_ANSWER: f32 = -1.0;
const FOR_A_SLOW_ANSWER: f32 = 3.0;
const FOR_A_FAILURE: f32 = 14.0;
/// Where this share of the calls fail anyway, a failure gives about half as much.
const USUAL_FAILURES: f32 = 0.025;

/// What low-priority calls may have done to a block of the other calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    /// Little: they have stayed below their limit.
    Light,
    /// They take all that they are given, so the block may include their delay.
    AtTheLimit,
    /// They have given way for a long time to no effect, so the dependency itself has changed.
    Withdrawn,
}

#[derive(Debug, Default)]
pub(super) struct Baseline {
    /// This block's successes in seconds, and its failures.
    times: ArrayVec<f32, BLOCK>,
    failures: usize,
    blocks: u8,
    /// When it first heard of a success.
    began: Option<Moment>,
    /// In seconds. At most about one success in ten takes longer.
    slow_after: Option<f32>,
    failure_share: f32,
}

impl Baseline {
    pub(super) fn is_known(&self) -> bool {
        self.blocks > 0
    }

    /// In seconds, or zero if no success is known.
    pub(super) fn slow_after(&self) -> f32 {
        self.slow_after.unwrap_or_default()
    }

    /// How much evidence one call gives that the dependency is crowded. A quick success gives a negative amount.
    /// `took` is `None` for a failure, which gives less evidence the more often calls fail anyway.
    pub(super) fn evidence(&self, took: Option<Span>) -> f32 {
        let share = self.failure_share;
        match took {
            None => FOR_A_FAILURE * (1.0 - share).powi(2) / (1.0 + share / USUAL_FAILURES),
            Some(time) if self.slow_after.is_some_and(|it| time.roughly() > it) => {
                FOR_A_SLOW_ANSWER
            }
            Some(_) => FOR_A_QUICK_ANSWER,
        }
    }

    /// Takes the `times` of the latest successes and the share of failures, from before any call was of low priority.
    pub(super) fn from_history(times: impl Iterator<Item = Span>, failure_share: f32) -> Self {
        let mut baseline = Self { began: Some(Moment::LONG_AGO), ..Self::default() };
        for took in times {
            baseline.learn(Some(took), Load::Light, Moment::NEVER);
        }
        Self { failure_share, began: None, ..baseline }
    }

    /// Returns whether the call has completed a block.
    pub(super) fn learn(&mut self, took: Option<Span>, load: Load, now: Moment) -> bool {
        self.began = self.began.or(took.and(Some(now)));
        match took {
            Some(time) => self.times.push(time.roughly()),
            None => self.failures += 1,
        }
        let is_complete = self.times.len() + self.failures == BLOCK;
        if is_complete {
            self.revise(load, now);
        }
        is_complete
    }

    fn revise(&mut self, load: Load, now: Moment) {
        let lasted = now.span_since(self.began.unwrap_or(now)).roughly();
        if self.slow_after.is_none()
            && slow_after(&mut self.times).is_some_and(|it| lasted < TO_SEE_SLOW_CALLS * it)
        {
            self.times.clear();
            self.failures = 0;
            return;
        }
        self.blocks = self.blocks.saturating_add(1);
        let weight = match load {
            Load::Withdrawn => 1.0,
            _ if self.blocks <= FIRST_BLOCKS => 1.0 / f32::from(self.blocks),
            Load::Light => LATER_WEIGHT,
            Load::AtTheLimit => 0.0,
        };
        let failed = std::mem::take(&mut self.failures) as f32 / BLOCK as f32;
        self.failure_share += weight * (failed - self.failure_share);

        // The few successes among an outage's failures say too little.
        let mut times = std::mem::take(&mut self.times);
        let has_enough = times.len() >= BLOCK / 2 || self.slow_after.is_none();
        let Some(found) = slow_after(&mut times).filter(|_| has_enough) else { return };
        let known = self.slow_after.get_or_insert(found);
        *known *= match (found / *known, load) {
            (ratio, Load::Withdrawn) => ratio,
            (ratio @ ..FAR_QUICKER, _) => ratio.sqrt(),
            (ratio, Load::Light) => ratio.powf(weight),
            (ratio, Load::AtTheLimit) => ratio.max(1.0).powf(weight),
        };
    }
}

/// The time after which a call is slow: 1.5 times the 75th percentile of `times`, or the 90th percentile if that is
/// longer.
fn slow_after(times: &mut [f32]) -> Option<f32> {
    let usual = percentile(times, 75, f32::total_cmp)?;
    Some((1.5 * usual).max(percentile(times, 90, f32::total_cmp)?).max(usual + LEAST_DELAY))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    /// The baseline in milliseconds, after a history of 100 ms and then a block of these calls.
    fn after(millis: u64, load: Load) -> u32 {
        let mut baseline = Baseline::from_history([span(100); 4 * BLOCK].into_iter(), 0.0);
        assert_eq!(
            (0..BLOCK).filter(|_| baseline.learn(Some(span(millis)), load, at(0))).count(),
            1
        );
        (baseline.slow_after() * 1e3).round() as u32
    }

    #[test]
    fn times_at_the_limit_do_not_raise_it_until_the_batch_has_withdrawn() {
        let loads = [Load::AtTheLimit, Load::Light, Load::Withdrawn];
        assert_eq!(loads.map(|load| after(400, load)), [150, 178, 600]);
    }

    #[test]
    fn far_quicker_times_lower_it_under_any_load() {
        assert_eq!([90, 25].map(|millis| after(millis, Load::AtTheLimit)), [150, 75]);
    }

    #[test]
    fn a_failure_says_less_where_calls_fail_anyway() {
        let [never, often] =
            [0.0, 0.2].map(|share| Baseline::from_history([span(100); BLOCK].into_iter(), share));
        assert_eq!(
            [Some(span(140)), Some(span(160)), None].map(|it| never.evidence(it)),
            [-1.0, 3.0, 14.0]
        );
        assert!(often.evidence(None) < 1.0);
    }
}
