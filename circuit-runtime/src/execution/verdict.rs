//! What an attempt's result means.

use std::borrow::Borrow;

use super::timeout::TimedOut;
use crate::base::error::{CallError, CircuitErrorKind};
use crate::dependency::Breaker;
use crate::execution::attempt::{Attempt, Outcome};
use crate::policies::breaker::Refusal;

/// The end of one attempt.
#[derive(Debug)]
pub enum Verdict<T, E> {
    /// It goes to the caller untouched.
    Passed(Result<T, E>),
    /// It calls for a retry or the fallback.
    Failed(Failure<T, E>),
}

/// An attempt that failed or was refused.
#[derive(Debug)]
pub struct Failure<T, E> {
    pub(super) why: CallError<E>,
    /// An `Ok` that `failure_if` rejected.
    value: Option<T>,
    /// It was neither refused nor a trial.
    pub(super) repeatable: bool,
}

impl<T, E> Verdict<T, E> {
    /// The ending of a call that was not admitted.
    #[inline]
    pub fn refused(breaker: &Breaker, refusal: Refusal) -> Self {
        let why = CallError::Circuit(refusal.into_error(breaker));
        Self::Failed(Failure { why, value: None, repeatable: false })
    }

    /// For a call without a fallback: the body's own result where there is one.
    #[inline]
    pub fn into_result<Out>(
        self,
        own: impl FnOnce(E) -> Out,
        failed: impl FnOnce(CallError<E>) -> Out,
    ) -> Result<T, Out> {
        match self {
            Self::Passed(result) => result.map_err(own),
            Self::Failed(Failure { why, value, .. }) => value.ok_or_else(|| failed(why)),
        }
    }

    /// For a call with a fallback: the result, or what to tell the fallback.
    #[inline]
    pub fn or_fall_back(self) -> Result<Result<T, E>, CallError<E>> {
        match self {
            Self::Passed(result) => Ok(result),
            Self::Failed(failure) => Err(failure.why),
        }
    }
}

impl<B: Borrow<Breaker>> Attempt<B> {
    /// Asks the predicates, and ends the attempt as they say.
    #[inline(always)]
    pub fn judge<T, E>(
        &mut self,
        ran: Result<Result<T, E>, TimedOut>,
        ignore: impl FnOnce(&E) -> bool,
        failure_if: impl FnOnce(&Result<T, E>) -> bool,
    ) -> Verdict<T, E> {
        let outcome = match &ran {
            Err(TimedOut) => Outcome::Timeout,
            Ok(result) if result.as_ref().is_err_and(ignore) => Outcome::Ignored,
            Ok(result) if failure_if(result) => Outcome::Failure,
            Ok(_) => Outcome::Success,
        };
        let repeatable = !self.is_trial();
        self.end(outcome);
        let ours = |kind| CallError::Circuit(self.breaker().error(kind, None));
        let (why, value) = match ran {
            Ok(result) if outcome != Outcome::Failure => return Verdict::Passed(result),
            Ok(Ok(value)) => (ours(CircuitErrorKind::BadValue), Some(value)),
            Ok(Err(error)) => (CallError::Failed(error), None),
            Err(TimedOut) => (ours(CircuitErrorKind::TimedOut), None),
        };
        Verdict::Failed(Failure { why, value, repeatable })
    }
}
