//! The slots for trial calls. They are issued in rounds, whether or not earlier trials have ended.

use super::window::Counts;
use crate::base::time::Moment;

/// One issue of the slots. It wraps.
pub(crate) type Round = u16;

#[derive(Debug)]
pub(super) struct Trials {
    /// The outcomes since the last verdict.
    pub(super) counts: Counts,
    round: Round,
    /// Slots held by unfinished trials of this round.
    pub(super) out: u32,
    /// The slots for each outcome that is needed.
    width: u32,
    /// When the latest trial began.
    pub(super) last_taken: Option<Moment>,
    /// When the next round is, or was, due.
    pub(super) next_round: Moment,
}

impl Trials {
    pub(super) fn new(due: Moment) -> Self {
        let counts = Counts::default();
        Self { counts, round: 0, out: 0, width: 1, last_taken: None, next_round: due }
    }

    pub(super) fn free_slots(&self, needed: u32) -> u32 {
        let used = self.counts.calls.try_into().unwrap_or(u32::MAX).saturating_add(self.out);
        needed.saturating_mul(self.width).saturating_sub(used)
    }

    pub(super) fn start_round(&mut self) {
        (self.round, self.out) = (self.round.wrapping_add(1), 0);
    }

    pub(super) fn take(&mut self, now: Moment) -> Round {
        (self.out, self.last_taken) = (self.out + 1, Some(now));
        self.round
    }

    /// Ends a trial. The slot of an earlier round's trial has been issued again already.
    pub(super) fn release(&mut self, round: Round) {
        self.out = self.out.saturating_sub((round == self.round).into());
    }

    pub(super) fn double_slots(&mut self) {
        self.width = self.width.saturating_mul(2);
    }

    /// Follows a bad verdict.
    pub(super) fn start_over(&mut self) {
        (self.counts, self.width) = (Counts::default(), 1);
    }
}
