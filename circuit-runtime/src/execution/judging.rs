//! When an attempt has to end, and what its end counts as.

use std::borrow::Borrow;
use std::time::Duration;

use super::call::{Call, Interrupted, Stage};
use super::deadline;
use super::verdict::{Failure, NotKept, Verdict};
use crate::base::error::{CallError, CircuitErrorKind};
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::policies::breaker::Outcome;
use crate::policies::retry::Caveat;

impl<B: Borrow<Breaker>> Call<B> {
    /// Asks the predicates, and ends the attempt as they say.
    #[inline(always)]
    pub fn judge<T, E>(
        &mut self,
        ran: Result<Result<T, E>, Interrupted>,
        ignore: impl FnOnce(&E) -> bool,
        failure_if: impl FnOnce(&Result<T, E>) -> bool,
        retry_after: impl FnOnce(&Result<T, E>) -> Option<Duration>,
    ) -> Verdict<T, E> {
        let outcome = match &ran {
            Err(Interrupted::Refused) => return self.refused(&mut NotKept),
            Err(Interrupted::TimedOut) => Outcome::Timeout,
            Err(Interrupted::Deadline) => Outcome::OutOfTime,
            Ok(result) if result.as_ref().is_err_and(ignore) => Outcome::Ignored,
            Ok(result) if failure_if(result) => Outcome::Failure,
            Ok(_) => Outcome::Success,
        };
        if self.streams && outcome == Outcome::Success && matches!(ran, Ok(Ok(_))) {
            self.stage = Stage::Opened;
        } else {
            self.end_attempt(outcome);
        }
        let ran = match ran {
            Ok(result) if outcome != Outcome::Failure => {
                self.caveat = Caveat::None;
                return Verdict::Passed(result);
            }
            failed => failed,
        };
        let server_wait =
            ran.as_ref().ok().filter(|_| self.has_retries_left()).and_then(retry_after);
        self.stage = Stage::Failed(server_wait.map(Span::new));
        let own = if ran.is_err() { Caveat::TimedOut } else { Caveat::None };
        self.caveat = own.max(self.attempt.context.caveat);
        let ours = |kind| CallError::Circuit(self.breaker.borrow().error(kind, None));
        let (why, value) = match ran {
            Ok(Ok(value)) => (ours(CircuitErrorKind::BadValue), Some(value)),
            Ok(Err(error)) => (CallError::Failed(error), None),
            Err(Interrupted::TimedOut) => (ours(CircuitErrorKind::TimedOut), None),
            Err(_) => (ours(CircuitErrorKind::DeadlineExceeded), None),
        };
        Verdict::Failed(Failure { why, value })
    }

    /// When the running attempt is dropped, and why. A body that may not be safe to drop never is.
    #[inline]
    pub(super) fn time_limit(&self) -> Option<(Moment, Interrupted)> {
        if !self.plan.is_safe_to_drop() {
            return None;
        }
        match self.timeout() {
            Some(timeout) if timeout <= self.deadline => Some((timeout, Interrupted::TimedOut)),
            _ => Some((self.deadline, Interrupted::Deadline)),
        }
    }

    #[inline]
    fn timeout(&self) -> Option<Moment> {
        Some(self.attempt.started.after(self.plan.timeout?))
    }

    /// A result that comes too late stays the caller's, but does not count as what it says.
    #[inline(never)]
    pub(crate) fn end_attempt(&mut self, outcome: Outcome) {
        self.stage = Stage::Idle;
        let now = Moment::now();
        let outcome = match outcome {
            // A body that has waited may have been ready in time, and only been polled late.
            Outcome::Success | Outcome::Failure
                if !self.attempt.ticket.has_waited && self.timeout().is_some_and(|it| now > it) =>
            {
                Outcome::Timeout
            }
            Outcome::Failure if now >= self.deadline => Outcome::OutOfTime,
            _ => outcome,
        };
        let had_its_time = outcome == Outcome::OutOfTime && self.had_most_of_the_deadline();
        let patience = self.plan.patience().filter(|_| !had_its_time);
        self.attempt.end(self.breaker.borrow(), patience, outcome, now);
    }

    /// Until a call has succeeded, one that is cut short of its `timeout` is excused, as the time may
    /// have gone elsewhere. If none did, that excuse would hide a hang from start-up for ever.
    fn had_most_of_the_deadline(&self) -> bool {
        let had = self.deadline.span_since(self.attempt.started);
        deadline::allowance(self.deadline).is_some_and(|whole| had.times(4) >= whole.times(3))
    }
}
