//! A key's part in a choice among several.

use std::time::Duration;

use super::Policies;
use super::choice::{Load, Record, Tally};
use super::queue::{Demand, Needs};
use crate::base::state::State;
use crate::base::time::Moment;

/// How a key that would admit a call enters a choice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) tally: Tally,
    /// The key's breaker is half-open, so the call would be a trial. If the key also `is_forgiven`, it competes as
    /// if it had a clean record, since its failures would otherwise keep the trial from being made.
    pub(crate) is_trial: bool,
    pub(crate) is_forgiven: bool,
    /// It has just been found as good as the other keys.
    pub(crate) is_trusted: bool,
}

impl Policies {
    /// `None` if the key would refuse a call. As a `last_resort`, a key will also do if it has been idle, or if the call
    /// may wait for its limits.
    pub(crate) fn compete(
        &mut self,
        needs: Needs,
        last_resort: bool,
        now: Moment,
    ) -> Option<Entry> {
        let may_queue = || {
            self.breaker.config().max_wait().is_some()
                && !self.can_never_afford(needs.cost)
                && self.obstacle_at_the_breaker(needs, Demand::default(), now).is_none()
        };
        let is_ready = last_resort && may_queue() || self.is_ready(needs, now);
        let is_trial = self.breaker.state() == State::HalfOpen;
        let takes_all = last_resort && self.breaker.lacks_evidence(now);
        let record = self.record.get_or_insert_with(|| Box::new(Record::new(now)));
        let tally = record.compete(now);
        let is_forgiven = is_trial && record.may_be_probed();
        let is_taken = is_trial && record.is_claimed(now) && !takes_all;
        let tally = if is_forgiven { Tally::default() } else { tally };
        let is_trusted = !is_trial && record.is_trusted(now);
        (is_ready && !is_taken).then_some(Entry { tally, is_trial, is_forgiven, is_trusted })
    }

    /// The key's calls in flight and in line. Those that have run for longer than `late` are late.
    pub(crate) fn load(&self, late: Duration, now: Moment) -> Load {
        let mut load = self.record.as_ref().map(|it| it.load(late, now)).unwrap_or_default();
        load.calls += self.queue.calls();
        load
    }

    /// The key has been found as good as the others.
    pub(crate) fn trust(&mut self, now: Moment) {
        if let Some(record) = &mut self.record {
            record.trust(now);
        }
    }

    /// The key has been chosen for its trial, which no other caller may now be given.
    pub(crate) fn claim_the_trial(&mut self, now: Moment) {
        if let Some(record) = &mut self.record {
            record.claim(now);
        }
    }
}
