//! The places for trial calls in a half-open breaker.

use crate::base::time::Moment;
use crate::options::Config;
use crate::policies::breaker::window::Counts;

/// One issue of the places. When hung trials are given up on, the next round begins.
pub(crate) type Round = u32;

#[derive(Debug)]
pub(super) struct Trials {
    pub(super) counts: Counts,
    round: Round,
    /// Places held by unfinished trials of this round.
    out: u32,
    last_taken: Moment,
}

impl Trials {
    pub(super) fn new(now: Moment) -> Self {
        Self { counts: Counts::default(), round: 0, out: 0, last_taken: now }
    }

    /// Whether a place is free, after issuing the unanswered ones again if they are overdue.
    pub(super) fn has_place(&mut self, config: &Config, now: Moment) -> bool {
        let places = u64::from(config.half_open_calls());
        if self.counts.calls + u64::from(self.out) < places {
            return true;
        }
        let overdue = now >= self.last_taken.plus(config.open_for());
        if overdue {
            self.round = self.round.wrapping_add(1);
            self.out = 0;
        }
        overdue
    }

    pub(super) fn take(&mut self, now: Moment) -> Round {
        self.out += 1;
        self.last_taken = now;
        self.round
    }

    /// Ends a trial. The place of an earlier round's trial has been issued again already.
    pub(super) fn release(&mut self, round: Round) {
        if round == self.round {
            self.out -= 1;
        }
    }
}
