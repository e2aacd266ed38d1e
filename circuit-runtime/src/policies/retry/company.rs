//! Whether a call fails alone, or in the company of others.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::measure::SAME_TIME;

/// Successes have paused when none has come for this many usual gaps, and for this long.
const GAPS: f32 = 12.0;
const SHORTEST_BLIP: Duration = Duration::from_millis(100);

/// What is known of the calls that have failed and have retries.
#[derive(Debug, Default)]
pub(crate) struct Company {
    /// When the two newest of them began, the newer first.
    newest: [Moment; 2],
    /// When a retry last found that successes had paused.
    blip: Moment,
}

impl Company {
    /// The first attempt of a call that `began` then has failed.
    pub(crate) fn note_failure(&mut self, began: Moment) {
        let [newer, older] = self.newest;
        self.newest = [newer.max(began), older.max(newer.min(began))];
    }

    /// Whether a call that `began` then fails alone: one that began with it or later has succeeded, and hardly any
    /// has failed that began after the `newest_success`.
    pub(crate) fn fails_alone(&self, began: Moment, newest_success: Moment) -> bool {
        let with_the_success = newest_success.plus(SAME_TIME);
        began <= with_the_success && self.newest[1] <= with_the_success
    }

    /// A retry finds the budget spent. Returns whether successes have paused at any time since `since`, given when
    /// the last one came and the usual seconds between two.
    pub(crate) fn has_seen_a_blip(
        &mut self,
        (last_success, usual_gap): (Moment, Option<f32>),
        since: Moment,
        now: Moment,
    ) -> bool {
        let pause = now.since(last_success);
        if pause >= SHORTEST_BLIP && pause.as_secs_f32() >= GAPS * usual_gap.unwrap_or_default() {
            self.blip = now;
        }
        self.blip >= since
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn a_call_fails_alone_until_two_that_began_after_the_newest_success_have_failed() {
        let mut company = Company::default();
        assert!(!company.fails_alone(at(10), at(5)));
        let verdicts = [10, 30, 15, 40].map(|began| {
            company.note_failure(at(began));
            company.fails_alone(at(10), at(20))
        });
        assert_eq!(verdicts, [true, true, true, false]);
    }

    #[test]
    fn a_blip_is_a_pause_of_twelve_gaps_and_is_remembered() {
        let mut company = Company::default();
        let mut ask = |last_success, since, now| {
            company.has_seen_a_blip((at(last_success), Some(0.02)), at(since), at(now))
        };
        assert_eq!(
            [ask(0, 0, 230), ask(0, 0, 250), ask(900, 0, 900), ask(900, 300, 900)],
            [false, true, true, false]
        );
    }
}
