//! What a call does after a failed attempt.

use std::borrow::Borrow;

use super::admission::{Denial, Request};
use super::call::{Call, Stage};
use super::verdict::{Keep, Verdict};
use crate::base::error::{CallError, Refusal};
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::policies::retry::{self, Caveat, Skip};
use crate::telemetry::Count;

impl<B: Borrow<Breaker>> Call<B> {
    /// Gives the verdict back if it ends the call. After `None`, the call goes on to a retry.
    ///
    /// `retry_if` gives `None` if the function does not state it.
    #[inline(always)]
    pub fn settle<T, E, K: Keep<T, E>>(
        &mut self,
        verdict: Verdict<T, E>,
        kept: &mut K,
        retry_if: impl FnOnce(&CallError<E>) -> Option<bool>,
    ) -> Option<Verdict<T, E>> {
        match verdict {
            Verdict::Failed(failure) if self.plan.retries.limit > 0 => {
                if !self.retry(K::KEEPS, || retry_if(&failure.why)) {
                    return Some(Verdict::Failed(failure));
                }
                kept.replace(Some(failure));
                None
            }
            verdict => Some(verdict),
        }
    }

    #[inline]
    pub(super) fn has_retries_left(&self) -> bool {
        self.retries < self.plan.retries.limit
    }

    /// Begins the pause before a retry, if there is to be one.
    fn retry(&mut self, keeps_failure: bool, retry_if: impl FnOnce() -> Option<bool>) -> bool {
        if !self.has_retries_left() {
            self.caveat = Caveat::Retried;
            return false;
        }
        // The trials of a breaker that observes are ordinary calls to their callers.
        let is_observing = self.breaker.borrow().circuit().status().state() == State::ObserveOnly;
        let decision = if self.attempt.is_trial() && !is_observing {
            Err(Skip::Trial)
        } else {
            retry::check(self.caveat, retry_if)
        };
        decision.and_then(|()| self.begin_pause(keeps_failure)).unwrap_or_else(|skip| {
            self.skip_retry(skip);
            false
        })
    }

    fn begin_pause(&mut self, keeps_failure: bool) -> Result<bool, Skip> {
        let (breaker, now) = (self.breaker.borrow(), Moment::now());
        let server_wait =
            if let Stage::Failed(wait) = self.stage { wait.map(Span::duration) } else { None };
        if breaker.state().refuses_all() {
            self.skip_refused_retry(Refusal::Open(None));
            return Ok(false);
        }
        let until = self.plan.retries.pause(self.retries, server_wait, (now, self.deadline))?;
        if !breaker.update(now, |policies| policies.spend_retry(now)) {
            return Err(Skip::Budget);
        }
        self.retries += 1;
        let request = Request { may_queue: false, ..self.request() };
        if !keeps_failure
            && let Err(Denial::Refused(refusal)) = self.attempt.admit(breaker, request)
        {
            self.skip_refused_retry(refusal);
            return Ok(false);
        }
        self.stage =
            Stage::Pausing { until, is_admitted: !keeps_failure, owes_rate: !keeps_failure };
        Ok(true)
    }

    fn skip_retry(&mut self, skip: Skip) {
        // The caller's own `retry_if` may well accept what this function's did not.
        if !matches!(skip, Skip::Declined | Skip::TimedOut) {
            self.caveat = Caveat::Retried;
        }
        self.count(match skip {
            Skip::Budget => Count::SkippedBudget,
            Skip::Declined => Count::SkippedDeclined,
            Skip::TimedOut => Count::SkippedTimedOut,
            Skip::Nested => Count::SkippedNested,
            Skip::ServerWait => Count::SkippedServerWait,
            Skip::Deadline => Count::SkippedDeadline,
            Skip::Trial => Count::SkippedTrial,
        });
    }

    pub(super) fn skip_refused_retry(&mut self, refusal: Refusal) {
        self.caveat = Caveat::Retried;
        self.count(match refusal {
            Refusal::Open(_) => Count::SkippedOpen,
            Refusal::Ramp => Count::SkippedRamp,
            Refusal::Full => Count::SkippedFull,
            Refusal::RateLimited(_) => Count::SkippedRate,
            Refusal::Deadline => Count::SkippedDeadline,
        });
    }
}
