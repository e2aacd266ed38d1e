//! Decides whether a call that has failed is tried again, and when.

use std::time::Duration;

use super::call::{Call, Owner};
use super::report;
use super::schedule::Next;
use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::policies::retry::{self, Caveat, Skip};
use crate::policies::{Patience, Purpose};

/// The least backoff before a retry that uses up none of `retries`, so that such retries cannot spin.
const LEAST_BACKOFF_IN_AN_OUTAGE: Duration = Duration::from_millis(100);

impl<B: Owner> Call<B> {
    /// Begins the backoff before a retry, and returns whether there is to be one. `retry_if` gives
    /// `None` if the function does not state it.
    pub(super) fn schedule_retry(&mut self, retry_if: impl FnOnce() -> Option<bool>) -> bool {
        let (retries_left, now) =
            (self.schedule.retries_left(self.plan.terms.retries.limit), Moment::now());
        let outage_until = self.waits_out_an_outage_until(now);
        if retries_left == 0 && outage_until.is_none() {
            self.schedule.caveat = Caveat::Retried;
            return false;
        }
        match self.next_retry(retries_left, retry_if, now) {
            Err(skip) => self.skip_retry(skip),
            Ok(due) if self.plan.terms.wait_while_open.is_none() => {
                self.schedule.back_off(due, now)
            }
            Ok(due) => {
                let later = due.max(now.plus(LEAST_BACKOFF_IN_AN_OUTAGE));
                let is_excused = outage_until.is_some_and(|until| later <= until);
                Patience::of(&mut self.schedule.patience, now).excused += u32::from(is_excused);
                match (is_excused, retries_left) {
                    (true, _) => self.schedule.back_off(later, now),
                    (false, 0) => self.schedule.caveat = Caveat::Retried,
                    (false, _) => self.schedule.back_off(due, now),
                }
            }
        }
        matches!(self.schedule.next, Next::Backoff { .. })
    }

    /// When `wait_while_open` runs out. `None` unless the function has that option and the latest failure is not the
    /// call's own.
    fn waits_out_an_outage_until(&mut self, now: Moment) -> Option<Moment> {
        let patience = self.schedule.patience.as_mut()?;
        let until = patience.for_an_outage(&self.plan.terms)?;
        let (circuit, attempt) = (self.breaker.borrow().circuit(), patience.failed_attempt..now);
        let is_own = !self.schedule.is_blameless
            && circuit.take(|it| it.is_own_failure(attempt, &mut patience.failures));
        (!is_own).then_some(until)
    }

    /// Follows the answer to a call that has waited or failed before.
    #[cold]
    pub(super) fn note_answer(&self) {
        if let Some(failures) = self.schedule.patience.as_ref().and_then(|it| it.failures.as_ref())
        {
            self.breaker
                .borrow()
                .circuit()
                .take(|it| it.note_retry_answered(failures, Moment::now()));
        }
    }

    /// When the retry is due.
    fn next_retry(
        &mut self,
        retries_left: u32,
        retry_if: impl FnOnce() -> Option<bool>,
        now: Moment,
    ) -> Result<Moment, Skip> {
        let (breaker, terms) = (self.breaker.borrow(), &self.plan.terms);
        retry::check(self.schedule.caveat, retry_if)?;
        let asked = self.schedule.server_wait().map(Span::duration);
        let longest = || terms.retries.longest_wait(breaker.circuit().config().max_pause());
        if asked.is_some_and(|it| it > longest()) {
            return Err(Skip::ServerWait);
        }
        let due = self.schedule.backoff_end(terms.retries, now)?;
        if terms.wait_while_open.is_some() {
            return Ok(due);
        }
        let patience = self.schedule.patience.as_ref().filter(|_| asked.is_some());
        if patience.is_some_and(|it| it.has_waited_for_its_retries(retries_left - 1)) {
            return Err(Skip::ServerWait);
        }
        match breaker.update(now, |it| it.allow_retry(terms, breaker.cost, due, now)) {
            Ok(()) => Ok(due),
            Err(Refusal::Open(_)) if self.schedule.was_trial => Err(Skip::Trial),
            Err(refusal) => Err(Skip::Refused(refusal)),
        }
    }

    /// Passes over a chance at which the call was held back for `why`. Gives `None` if it has another.
    #[cold]
    pub(super) fn defer(&mut self, why: Skip, purpose: Purpose) -> Option<bool> {
        let (retries, now) = (self.plan.terms.retries, Moment::now());
        if self.schedule.retries_left(retries.limit) > 0
            && let Ok(due) = self.schedule.backoff_end(retries, now)
        {
            self.schedule.back_off(due, now);
            return None;
        }
        if let Skip::Refused(refusal) = why {
            return Some(self.refuse(refusal, purpose));
        }
        self.schedule.next = Next::Done(Refusal::Full);
        self.skip_retry(why);
        Some(false)
    }

    pub(super) fn skip_retry(&mut self, skip: Skip) {
        // Stop the guarded functions around this one from retrying too. The exceptions are failures that an outer
        // function's `retry_if` may accept, although this function's did not.
        if !matches!(skip, Skip::Declined | Skip::TimedOut | Skip::Written) {
            self.schedule.caveat = Caveat::Retried;
        }
        report::skipped_retry(self.breaker.borrow(), skip);
    }
}
