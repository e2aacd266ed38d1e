//! The places for trial calls in a half-open breaker.

use super::usual::FIRST_LIMIT;
use super::window::Counts;
use crate::base::time::Moment;
use crate::options::{Config, Opt};

/// One issue of the places. When hung trials are given up on, the next round begins.
pub(crate) type Round = u32;

#[derive(Debug)]
pub(super) struct Trials {
    pub(super) counts: Counts,
    round: Round,
    /// Places held by unfinished trials of this round.
    out: u32,
    last_taken: Moment,
    /// The places for each outcome that is needed.
    width: u32,
    /// The trials before these all hung, and each one more would be another stuck caller.
    follows_a_hang: bool,
}

impl Trials {
    pub(super) fn new(now: Moment, follows_a_hang: bool) -> Self {
        Self {
            counts: Counts::default(),
            round: 0,
            out: 0,
            last_taken: now,
            width: 1,
            follows_a_hang,
        }
    }

    /// The outcomes that it takes to decide.
    pub(super) fn needed(&self, config: &Config) -> u64 {
        let one_will_do =
            self.follows_a_hang && config.adaptive() && !config.states(Opt::HalfOpenCalls);
        if one_will_do { 1 } else { config.half_open_calls().into() }
    }

    /// Whether a place is free. Unless the trials are watched for being overdue, the unanswered
    /// places are issued again after a time.
    pub(super) fn has_place(&mut self, config: &Config, are_watched: bool, now: Moment) -> bool {
        if self.counts.calls + u64::from(self.out) < self.needed(config) * u64::from(self.width) {
            return true;
        }
        let limit = if config.states(Opt::OpenFor) { config.open_for() } else { FIRST_LIMIT };
        let are_hung = !are_watched && now >= self.last_taken.plus(limit);
        if are_hung {
            self.round = self.round.wrapping_add(1);
            self.out = 0;
        }
        are_hung
    }

    pub(super) fn double_places(&mut self) {
        self.width = self.width.saturating_mul(2);
    }

    pub(super) fn take(&mut self, now: Moment) -> Round {
        self.out += 1;
        self.last_taken = now;
        self.round
    }

    /// Ends a trial. The place of an earlier round's trial has been issued again already.
    pub(super) fn release(&mut self, round: Round) {
        if round == self.round {
            self.give_up_on(1);
        }
    }

    pub(super) fn give_up_on(&mut self, trials: u32) {
        self.out = self.out.saturating_sub(trials);
    }
}
