//! Whether there has just been a *blip*: a pause in the successes that a call's retries may outlast.

use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::measure::Successes;

#[derive(Debug, Default)]
pub(crate) struct Blip {
    /// When a retry first found the latest pause, and when one last found it still young.
    found: Moment,
    young: Moment,
}

impl Blip {
    /// A retry finds the budget spent. Returns whether its `span` has held a pause that was no older than that.
    pub(crate) fn was_within(
        &mut self,
        span: Duration,
        successes: &Successes,
        now: Moment,
    ) -> bool {
        if successes.have_paused(now) {
            if self.found <= successes.heard() {
                self.found = now;
            }
            if now <= self.found.plus(span) {
                self.young = now;
            }
        }
        now <= self.young.plus(span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn a_pause_of_twelve_gaps_is_a_blip_until_it_has_grown_old() {
        let (mut blip, mut successes) = (Blip::default(), Successes::default());
        (-9..=0).for_each(|nth| successes.note_success(at(20 * nth), at(20 * nth)));
        let verdicts = [230, 250, 1_200, 2_100, 2_300]
            .map(|now| blip.was_within(Duration::from_secs(1), &successes, at(now)));
        assert_eq!(verdicts, [false, true, true, true, false]);
    }
}
