//! Trial calls. Their slots are issued in rounds, whether or not earlier trials have ended.

use super::window::Counts;
use crate::base::time::Moment;

#[derive(Debug, Default)]
pub(super) struct Trials {
    /// The outcomes since the last verdict.
    pub(super) counts: Counts,
    /// When this round began, and the slots that its unfinished trials hold.
    round: Moment,
    pub(super) out: u32,
    /// How often the slots have been doubled since the last verdict.
    pub(super) doublings: u32,
    /// The trials that are open as streams, and a moment by which the oldest had opened.
    pub(super) streams: Option<(u32, Moment)>,
    /// It opened because watched streams fell silent, so a trial that only stays open proves nothing.
    pub(super) must_end: bool,
    /// The streams that have yielded although they were overdue.
    pub(super) outgrown: u8,
    /// When a call was last refused.
    pub(super) refused: Moment,
}

impl Trials {
    /// `needed` outcomes make a verdict.
    pub(super) fn free_slots(&self, needed: u32) -> u32 {
        let slots = u64::from(needed) << self.doublings.min(u32::BITS);
        slots.saturating_sub(self.counts.calls + u64::from(self.out)).min(u32::MAX.into()) as u32
    }

    pub(super) fn take(&mut self, needed: u32, began: Moment) {
        if self.free_slots(needed) == 0 {
            (self.round, self.out) = (began, 0);
        }
        self.out += 1;
    }

    /// The slot of an earlier round's trial has been issued again already.
    pub(super) fn release(&mut self, began: Moment) {
        self.out = self.out.saturating_sub((began >= self.round).into());
    }

    /// Follows a bad verdict.
    pub(super) fn start_over(&mut self) {
        (self.counts, self.doublings) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn a_trial_that_was_replaced_frees_no_slot() {
        let mut trials = Trials::default();
        [1, 2, 3, 4].into_iter().for_each(|it| trials.take(2, at(it)));
        for (began, free) in [(2, 0), (3, 1), (1, 1), (4, 2)] {
            trials.release(at(began));
            assert_eq!(trials.free_slots(2), free);
        }
    }
}
