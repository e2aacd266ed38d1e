//! What the policies say to a call that has `retries`.
//!
//! Such a call has the *chances* of a plain retry loop: one at once, and one after each backoff. Its *span* is the sum
//! of those backoffs.
//!
//! 1. **A call that is held back skips that chance, and keeps the later ones** (`Denial::Deferred`). That is so for the
//!    budget, for a ramp, and for an outage that is younger than the span. A job then slows down, and loses no rows.
//!    While failures are quick, some of those chances are trials, so that the end of a blip is soon found.
//!    Tests: `a_blip_costs_a_job_no_row_that_a_plain_loop_would_save`, `blips_a_few_seconds_apart_lose_nothing`.
//! 2. **Its last chance comes at the end of the span, and a blip does not take that away** (`Retries`, `Blip`).
//!    A deadline shortens the span to the backoffs that fit. Tests: `a_blip_that_lasts_for_nearly_the_whole_span_loses_nothing`,
//!    `a_deadline_leaves_a_call_the_last_chance_that_a_plain_loop_would_have`.
//! 3. **Once an outage is older than the span, calls fail fast** (`Machine::is_outage_young`). With a fallback they do
//!    as soon as the breaker is open. Tests: `a_long_outage_fails_fast_and_holds_no_call_longer_than_a_plain_loop`,
//!    `a_blip_is_not_taken_for_an_old_outage`.
//! 4. **The budget stops retries that do not help** (`Budget`). Two requests in five can never succeed.
//!    Test: `requests_that_fail_for_good_add_at_most_a_third`.
//! 5. **A waiting call uses up its retries only on failures of its own** (`Company`). A poison row must be given up,
//!    and a good one must outlast an outage. Tests: `poison_rows_neither_stall_a_batch_nor_lock_anybody_out`,
//!    `a_waiting_batch_loses_no_row_to_a_dependency_that_keeps_coming_back_for_a_moment`.

use std::ops::Range;

use super::Policies;
use super::admit::{Denial, Purpose, Request};
use super::breaker::Role;
use super::queue::{Needs, WaitsFor};
use super::retry::{Expense, Failures, Skip};
use super::terms::Terms;
use crate::base::error::Refusal;
use crate::base::time::Moment;

impl Policies {
    /// Whether the breaker holds calls back for a reason that a call on these `terms` may outlast.
    fn may_be_outlasted(&self, terms: &Terms, now: Moment) -> bool {
        terms.would_rather_wait()
            && (self.breaker.is_ramping()
                || self.breaker.is_outage_young(terms.retries.span(), now))
    }

    /// What becomes of a call that the breaker has this `refusal` for. `Ok` if it is admitted all the same.
    pub(super) fn refuse_or_defer(
        &self,
        request: &Request<'_>,
        refusal: Refusal,
        now: Moment,
    ) -> Result<(), Denial> {
        let began_before_the_ramp = || {
            self.breaker.is_ramping()
                && now < self.breaker.journal().since().plus(request.terms.retries.span())
        };
        if request.patience.is_none()
            || request.is_queued
            || !self.may_be_outlasted(request.terms, now)
        {
            Err(Denial::Refused(refusal))
        } else if self.breaker.can_spare_a_trial(now)
            || request.is_last_chance
                && (self.breaker.takes_any_call_as_a_trial() || began_before_the_ramp())
        {
            Ok(())
        } else {
            Err(Denial::Deferred(Skip::Refused(refusal)))
        }
    }

    /// What the request has to take from the budget, if anything.
    pub(super) fn ask_the_budget(
        &mut self,
        request: &Request<'_>,
        needs: Needs,
        now: Moment,
    ) -> Result<Option<Expense>, Denial> {
        let is_free = request.is_invited || needs.waits_for == WaitsFor::Outage;
        let gives_way = || self.priority.as_ref().is_some_and(|it| it.are_others_here(now));
        let expense = match request.purpose {
            Purpose::Hedge if !self.breaker.admits_every_call() => {
                return Err(Denial::Refused(Refusal::Full));
            }
            Purpose::Hedge => Expense::Hedge,
            // A recovering breaker keeps the load down by itself.
            Purpose::Retry if is_free || self.breaker.holds_calls_back() => return Ok(None),
            Purpose::Retry if request.is_low && gives_way() => Expense::LowRetry,
            Purpose::Retry => Expense::Retry,
            Purpose::First => return Ok(None),
        };
        let Some(percent) = self.breaker.config().retry_budget() else { return Ok(None) };
        if self.budget.can_afford(expense, percent, now) {
            return Ok(Some(expense));
        }
        if expense == Expense::Retry {
            let (span, blip) =
                (request.terms.retries.span(), &mut self.repeats.get_or_insert_default().blip);
            let has_just_closed = now < self.breaker.journal().since().plus(span);
            let was_a_blip =
                blip.was_within(span, self.breaker.successes(), now) || has_just_closed;
            if was_a_blip && request.is_last_chance {
                return Ok(None);
            }
        }
        Err(Denial::Deferred(Skip::Budget))
    }

    /// Whether a retry of this `cost` that is `due` later is worth waiting for. It is not if the breaker or the rate
    /// is plainly going to refuse it.
    pub(crate) fn allow_retry(
        &self,
        terms: &Terms,
        cost: u64,
        due: Moment,
        now: Moment,
    ) -> Result<(), Refusal> {
        if terms.would_rather_wait() && self.breaker.pause_to_sit_out(terms.retries).is_some() {
            return Ok(());
        }
        if let Some(refusal) = self.breaker.refusal(Role::Retry, now)
            && !self.may_be_outlasted(terms, now)
        {
            return Err(refusal);
        }
        let last_chance = due.plus(self.breaker.config().max_wait().unwrap_or_default());
        let check = self.rate.as_ref().map_or(Ok(()), |it| it.check(0, cost, last_chance));
        check.map_err(Refusal::RateLimited)
    }

    /// A waiting call has been answered after these `failures`.
    pub(crate) fn note_retry_answered(&mut self, failures: &Failures, now: Moment) {
        let transition = self.breaker.journal().since();
        self.repeats.get_or_insert_default().company.note_retry_answered(failures, transition, now);
    }

    /// Whether a waiting call's failed `attempt` is its own fault, and not that of an outage.
    pub(crate) fn is_own_failure(
        &mut self,
        attempt: Range<Moment>,
        earlier: &mut Option<Failures>,
    ) -> bool {
        let (others, low) =
            (self.breaker.successes(), self.priority.as_ref().map(|it| it.successes()));
        let successes = low.filter(|it| it.newest() > others.newest()).unwrap_or(others);
        let company = &mut self.repeats.get_or_insert_default().company;
        company.is_own_failure(attempt, earlier, successes, self.breaker.is_down())
    }
}
