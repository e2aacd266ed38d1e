//! How the other calls fare when nothing is in their way, and how far one call departs from that.

use std::time::Duration;

use arrayvec::ArrayVec;

use crate::base::time::{Moment, Span};
use crate::policies::measure::percentile;

/// The baseline is revised after this many calls.
const BLOCK: usize = 32;
/// The first blocks are averaged, since any one of them may be far off.
const FIRST_BLOCKS: u8 = 4;
/// In seconds. A smaller delay may be only the scheduler's.
const LEAST_DELAY: f32 = 0.002;
/// A queue that builds up slowly must not pass for the normal state, so the baseline rises no faster.
const DOUBLES_IN: Duration = Duration::from_secs(60);
/// If a block's time is under this fraction of the baseline, the baseline was probably learned behind a queue, and
/// is lowered quickly.
const FAR_QUICKER: f32 = 0.6;
/// When traffic begins, its quickest calls end first. So a block counts only once the traffic has lasted this
/// many times as long as a slow call takes.
const TO_SEE_SLOW_CALLS: f32 = 3.0;
/// The evidence that one failure gives where calls never fail.
const FOR_A_FAILURE: f32 = 14.0;

/// What low-priority calls may have done to a block of the other calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    /// Little: they have stayed below their limit, or hardly run at all.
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
    /// When it first heard of a success, and when it was last revised.
    began: Option<Moment>,
    revised: Moment,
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
        match took.map(|it| self.slow_after.map_or(0.0, |slow| it.roughly() / slow)) {
            None => FOR_A_FAILURE * (1.0 - share).powi(2) / (1.0 + 40.0 * share),
            Some(..=1.0) => -1.0,
            Some(..=2.0) => 2.0,
            Some(..=4.0) => 3.0,
            Some(_) => 4.0,
        }
    }

    /// Takes the `times` of the latest successes and the share of failures, from before any call was of low priority.
    pub(super) fn from_history(
        times: impl Iterator<Item = Span>,
        failure_share: f32,
        now: Moment,
    ) -> Self {
        let mut baseline = Self { began: Some(Moment::LONG_AGO), ..Self::default() };
        times.for_each(|took| _ = baseline.learn(Some(took), (Load::Light, 0), now));
        Self { failure_share, began: None, ..baseline }
    }

    /// Returns whether the call has completed a block. `running` other calls are still in flight.
    pub(super) fn learn(
        &mut self,
        took: Option<Span>,
        (load, running): (Load, u32),
        now: Moment,
    ) -> bool {
        self.began = self.began.or(took.and(Some(now)));
        match took {
            Some(time) => self.times.push(time.roughly()),
            None => self.failures += 1,
        }
        let is_complete = self.times.len() + self.failures == BLOCK;
        if is_complete {
            self.revise(load, running, now);
        }
        is_complete
    }

    fn revise(&mut self, load: Load, running: u32, now: Moment) {
        let lasted = now.span_since(self.began.unwrap_or(now)).roughly();
        if self.slow_after.is_none()
            && slow_after(&mut self.times).is_some_and(|it| lasted < TO_SEE_SLOW_CALLS * it)
        {
            (self.times, self.failures) = Default::default();
            return;
        }
        let is_early = self.blocks < FIRST_BLOCKS;
        self.blocks = self.blocks.saturating_add(1);
        let weight = match load {
            Load::Withdrawn => 1.0,
            _ if is_early => 1.0 / f32::from(self.blocks),
            Load::Light => 1.0 / 8.0,
            Load::AtTheLimit => 0.0,
        };
        let failed = std::mem::take(&mut self.failures) as f32 / BLOCK as f32;
        self.failure_share += weight * (failed - self.failure_share);

        let waited = now.since(std::mem::replace(&mut self.revised, now));
        let highest =
            if is_early { f32::INFINITY } else { waited.div_duration_f32(DOUBLES_IN).exp2() };
        // The few successes among an outage's failures say too little.
        let mut times = std::mem::take(&mut self.times);
        let has_enough = times.len() >= BLOCK / 2 || self.slow_after.is_none();
        let Some(found) = slow_after(&mut times).filter(|_| has_enough) else { return };
        // The quick calls of a burst end first, so a block may hold only those. That shows as more calls in flight
        // than such short times would explain, and such a block must not lower the baseline.
        let accounted_for = BLOCK as f32 * found / waited.as_secs_f32();
        let is_partial = running as usize > BLOCK / 4 && running as f32 > 0.75 * accounted_for;
        let known = self.slow_after.get_or_insert(found);
        *known *= match (found / *known, load) {
            (ratio, Load::Withdrawn) => ratio,
            (..1.0, _) if is_partial => 1.0,
            (ratio @ ..FAR_QUICKER, _) => ratio.sqrt(),
            (ratio, Load::Light) => ratio.powf(weight).min(highest),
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
