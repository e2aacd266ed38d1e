//! What a call comes to, and what its caller then gets.

use std::num::NonZeroU16;

use crate::base::error::{CallError, CircuitError};
use crate::base::text::ErrorText;
use crate::base::time::Span;
use crate::policies::breaker::{Outcome, ServerWait};
use crate::policies::retry::Caveat;

/// Why the body was dropped before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupted {
    /// It was never begun.
    Refused,
    /// It outlasted `timeout`.
    TimedOut,
    /// The call's deadline came.
    Deadline,
    /// An injected fault took its place.
    Injected,
}

/// What a protocol makes of a result. The predicates add to it.
#[derive(Clone, Copy, Debug)]
pub struct Hint {
    pub(crate) outcome: Option<Outcome>,
    pub(crate) caveat: Caveat,
    /// The wait that the server asked for.
    pub(crate) wait: Option<Span>,
    /// It is a healthy answer that says no, such as a 404.
    pub(crate) is_rejection: bool,
    /// It may say no only because another copy of the request is being carried out, as a 409 does.
    pub(crate) is_conflict: bool,
    /// The server says that it is down, so a wait that it asks for is not for a rate limit.
    pub(crate) is_outage: bool,
    /// The server limits this caller's rate, as a 429 says.
    pub(crate) is_throttled: bool,
    /// The request was turned away unread, as a 503 or a refused connection says, so it cannot be at fault.
    pub(crate) is_turned_away: bool,
    /// Its HTTP status, which describes a failing response that is no error.
    pub(crate) status: Option<NonZeroU16>,
}

impl Hint {
    /// Nothing is known.
    pub const NONE: Self = Self {
        outcome: None,
        caveat: Caveat::None,
        wait: None,
        is_rejection: false,
        is_conflict: false,
        is_outage: false,
        is_throttled: false,
        is_turned_away: false,
        status: None,
    };

    #[inline]
    pub(crate) fn is_failure(self) -> bool {
        matches!(self.outcome, Some(Outcome::Failure | Outcome::Timeout | Outcome::ClientTimeout))
    }

    /// Whether the protocol counts the result neither way.
    #[inline]
    pub fn is_ignored(self) -> bool {
        self.outcome == Some(Outcome::Ignored)
    }

    /// What the same answer means to the server that gave it. To throttle one caller is a healthy "no", and so is a
    /// 408 to one who is slow to send its request. A wait that the server names is meant for that caller alone.
    #[cfg(feature = "stream")]
    pub(crate) fn for_the_server(self) -> Self {
        if self.is_throttled || self.status == NonZeroU16::new(408) {
            Self { outcome: Some(Outcome::Success), is_rejection: true, ..Self::NONE }
        } else {
            Self { wait: None, ..self }
        }
    }

    /// Adds the detail that yes-or-no predicates cannot express.
    #[inline]
    pub(super) fn refine(self, outcome: Outcome) -> Outcome {
        match (outcome, self.outcome) {
            (Outcome::Success, Some(finer @ Outcome::Ignored))
            | (Outcome::Failure, Some(finer @ Outcome::ClientTimeout)) => finer,
            _ => outcome,
        }
    }
}

/// Gives an error as text, if its type can be shown.
pub type Describe<E> = fn(&E) -> Option<ErrorText>;

/// What the breaker hears of an attempt, beside its outcome.
#[derive(Clone, Copy)]
pub(super) struct Details<'a> {
    pub(super) wait: Option<ServerWait>,
    /// Gives what a failure says of itself. Few failures are asked.
    pub(super) error: Option<&'a dyn Fn() -> Option<ErrorText>>,
    /// It is a healthy answer that says no.
    pub(super) is_rejection: bool,
    /// The server limits this caller's rate.
    pub(super) is_throttled: bool,
}

impl Details<'_> {
    pub(super) const NONE: Self =
        Self { wait: None, error: None, is_rejection: false, is_throttled: false };
}

/// The result of an attempt or a refusal.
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
    pub(super) value: Option<T>,
}

impl<T, E> Verdict<T, E> {
    /// For a function without a fallback. `convert` gives the breaker's error the function's type.
    #[inline]
    pub fn or_error(self, convert: impl FnOnce(CircuitError) -> E) -> Result<T, E> {
        self.into_result(std::convert::identity, |why| match why {
            CallError::Failed(error) => error,
            CallError::Circuit(error) => convert(error),
        })
    }

    /// The body's own result where there is one.
    #[inline]
    fn into_result<Out>(
        self,
        own: impl FnOnce(E) -> Out,
        failed: impl FnOnce(CallError<E>) -> Out,
    ) -> Result<T, Out> {
        match self {
            Self::Passed(result) => result.map_err(own),
            Self::Failed(Failure { why, value }) => value.ok_or_else(|| failed(why)),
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

    /// For the ways of calling that return a [`CallError`].
    #[inline]
    pub(crate) fn into_call_result(self) -> Result<T, CallError<E>> {
        self.into_result(CallError::Failed, |why| why)
    }
}

/// Where a driver keeps a failure during the backoff after it, in case the retry is refused.
pub trait Keep<T, E> {
    /// Puts a failure in, or nothing, and returns what was there.
    fn replace(&mut self, failure: Option<Failure<T, E>>) -> Option<Failure<T, E>>;
}

/// Keeps the failure.
#[derive(Debug)]
pub struct Kept<T, E>(Option<Failure<T, E>>);

impl<T, E> Default for Kept<T, E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T, E> Keep<T, E> for Kept<T, E> {
    #[inline]
    fn replace(&mut self, failure: Option<Failure<T, E>>) -> Option<Failure<T, E>> {
        std::mem::replace(&mut self.0, failure)
    }
}

/// For a call without retries, or whose result would keep its future from being `Send`. If
/// its retry is refused, it ends with `RetryRefused`.
#[derive(Debug, Default)]
pub struct NotKept;

impl<T, E> Keep<T, E> for NotKept {
    #[inline]
    fn replace(&mut self, _: Option<Failure<T, E>>) -> Option<Failure<T, E>> {
        None
    }
}
