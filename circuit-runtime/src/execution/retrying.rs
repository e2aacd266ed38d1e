//! Decides whether a call that has failed is tried again, and when.

use std::time::Duration;

use super::call::{Call, Owner};
use super::report;
use super::schedule::Next;
use crate::base::state::State;
use crate::base::time::Moment;
use crate::policies::retry::{Caveat, Skip};
use crate::policies::{Patience, Policies};

/// The least backoff before a retry that uses up none of `retries`, so that such retries cannot spin.
const LEAST_BACKOFF_IN_AN_OUTAGE: Duration = Duration::from_millis(100);

impl<B: Owner> Call<B> {
    /// Begins the backoff before a retry, and returns whether there is to be one. `retry_if` gives
    /// `None` if the function does not state it.
    pub(super) fn schedule_retry(&mut self, retry_if: impl FnOnce() -> Option<bool>) -> bool {
        let (retries_left, now) =
            (self.schedule.retries_left(self.plan.terms.retries.limit), Moment::now());
        let outage_until = self.waits_out_an_outage_until();
        if retries_left == 0 && outage_until.is_none() {
            self.schedule.caveat = Caveat::Retried;
            return false;
        }
        match self.next_retry(retries_left, retry_if, now) {
            Err(skip) => self.skip_retry(skip),
            Ok(due) if self.plan.terms.wait_while_open.is_none() => self.schedule.back_off(due),
            Ok(due) => {
                let later = due.max(now.plus(LEAST_BACKOFF_IN_AN_OUTAGE));
                let is_excused = outage_until.is_some_and(|until| later <= until);
                Patience::of(&mut self.schedule.patience, now).note_failure(is_excused, now);
                match (is_excused, retries_left) {
                    (true, _) => self.schedule.back_off(later),
                    (false, 0) => self.schedule.caveat = Caveat::Retried,
                    (false, _) => self.schedule.back_off(due),
                }
            }
        }
        matches!(self.schedule.next, Next::Backoff(_))
    }

    /// When `wait_while_open` runs out. `None` unless the function has that option and the latest failure is put
    /// down to an outage.
    fn waits_out_an_outage_until(&self) -> Option<Moment> {
        let patience = self.schedule.patience.as_ref()?;
        let until = patience.for_an_outage(&self.plan.terms)?;
        let newest_success = self.breaker.borrow().circuit().read(Policies::newest_success);
        patience.is_in_an_outage(newest_success).then_some(until)
    }

    /// When the retry is due. Unless the call waits for the breaker, this spends the retry budget.
    fn next_retry(
        &mut self,
        retries_left: u32,
        retry_if: impl FnOnce() -> Option<bool>,
        now: Moment,
    ) -> Result<Moment, Skip> {
        let (breaker, retries) = (self.breaker.borrow(), self.plan.terms.retries);
        let waits = self.plan.terms.wait_while_open.is_some();
        let is_invited = self.schedule.server_wait().is_some();
        let status = breaker.circuit().status();
        // A failed trial is normally not retried. It may be if the caller is willing to wait for its next turn, or
        // if the breaker only observes.
        let takes_turns =
            waits || is_invited || status.is_throttled() && self.plan.terms.sits_out_pauses();
        self.schedule.was_trial &= !takes_turns && status.state() != State::ObserveOnly;
        let max_pause = is_invited.then(|| breaker.circuit().config().max_pause()).flatten();
        let due = self.schedule.retry_at((retries, max_pause), retry_if, now)?;
        if waits {
            return Ok(due);
        }
        let patience = self.schedule.patience.as_ref().filter(|_| is_invited);
        if patience.is_some_and(|it| it.has_waited_for_its_retries(retries_left - 1)) {
            return Err(Skip::ServerWait);
        }
        let invitation = (is_invited, self.plan.terms.sits_out_pauses().then_some(retries));
        breaker
            .update(now, |it| {
                it.allow_retry(invitation, (breaker.cost, self.schedule.is_low), (due, now))
            })
            .map(|()| due)
    }

    pub(super) fn skip_retry(&mut self, skip: Skip) {
        // Stop the guarded functions around this one from retrying too. The exceptions are failures that an outer
        // function's `retry_if` may accept, although this function's did not.
        if !matches!(skip, Skip::Declined | Skip::TimedOut | Skip::Written) {
            self.schedule.caveat = Caveat::Retried;
        }
        self.count(report::skipped(skip));
    }
}
