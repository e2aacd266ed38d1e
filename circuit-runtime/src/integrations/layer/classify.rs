//! What the results of a service mean.

use std::time::Duration;

use crate::base::error::CallError;
use crate::base::text::ErrorText;
use crate::execution::Hint;

/// Decides which results of a service are failures. Closures on `&Result<T, E>` are classifiers.
pub trait Classifier<T, E> {
    /// Whether the result counts as a failure. It reaches the caller either way.
    fn is_failure(&self, result: &Result<T, E>) -> bool;

    /// Whether the error counts as neither a success nor a failure. This is asked before `is_failure`.
    fn is_ignored(&self, _error: &E) -> bool {
        false
    }

    /// Whether to retry a failure. `None` leaves the default, which retries every failure except a timeout.
    fn retry_if(&self, _why: &CallError<E>) -> Option<bool> {
        None
    }

    /// The wait that the server asked for.
    fn retry_after(&self, _result: &Result<T, E>) -> Option<Duration> {
        None
    }

    #[doc(hidden)]
    fn hint(&self, _result: &Result<T, E>) -> Hint {
        Hint::NONE
    }

    #[doc(hidden)]
    fn describe(_error: &E) -> Option<ErrorText>
    where
        Self: Sized,
    {
        None
    }
}

impl<T, E, F: Fn(&Result<T, E>) -> bool> Classifier<T, E> for F {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        self(result)
    }
}

/// The default [`Classifier`]: every `Err` is a failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct EveryError;

impl<T, E> Classifier<T, E> for EveryError {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        result.is_err()
    }
}

/// A classifier `C` with one predicate `P` laid over it.
#[derive(Debug)]
pub struct With<C, P>(pub(super) std::sync::Arc<C>, pub(super) P);

/// One predicate that was added to a layer. Where the predicate gives no answer, the classifier that it wraps
/// decides.
pub trait Override<T, E> {
    /// See [`Classifier::is_failure`].
    fn is_failure(&self, _result: &Result<T, E>) -> bool {
        false
    }

    /// See [`Classifier::is_ignored`].
    fn is_ignored(&self, _error: &E) -> bool {
        false
    }

    /// See [`Classifier::retry_if`].
    fn retry_if(&self, _why: &CallError<E>) -> Option<bool> {
        None
    }

    /// See [`Classifier::retry_after`].
    fn retry_after(&self, _result: &Result<T, E>) -> Option<Duration> {
        None
    }
}

/// From `failure_if` on a layer for HTTP or gRPC.
#[cfg(feature = "http")]
#[derive(Debug)]
pub struct FailureIf<F>(pub(super) F);

#[cfg(feature = "http")]
impl<T, E, F: Fn(&Result<T, E>) -> bool> Override<T, E> for FailureIf<F> {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        self.0(result)
    }
}

/// From [`BreakerLayer::ignore`](super::BreakerLayer::ignore).
#[derive(Debug)]
pub struct Ignore<F>(pub(super) F);

impl<T, E, F: Fn(&E) -> bool> Override<T, E> for Ignore<F> {
    fn is_ignored(&self, error: &E) -> bool {
        self.0(error)
    }
}

/// From [`BreakerLayer::retry_if`](super::BreakerLayer::retry_if).
#[derive(Debug)]
pub struct RetryIf<F>(pub(super) F);

impl<T, E, F: Fn(&CallError<E>) -> bool> Override<T, E> for RetryIf<F> {
    fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
        Some(self.0(why))
    }
}

/// From [`BreakerLayer::retry_after`](super::BreakerLayer::retry_after).
#[derive(Debug)]
pub struct RetryAfter<F>(pub(super) F);

impl<T, E, F: Fn(&Result<T, E>) -> Option<Duration>> Override<T, E> for RetryAfter<F> {
    fn retry_after(&self, result: &Result<T, E>) -> Option<Duration> {
        self.0(result)
    }
}

impl<T, E, C: Classifier<T, E>, P: Override<T, E>> Classifier<T, E> for With<C, P> {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        self.1.is_failure(result) || self.0.is_failure(result)
    }

    fn is_ignored(&self, error: &E) -> bool {
        self.1.is_ignored(error) || self.0.is_ignored(error)
    }

    fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
        self.1.retry_if(why).or_else(|| self.0.retry_if(why))
    }

    fn retry_after(&self, result: &Result<T, E>) -> Option<Duration> {
        self.1.retry_after(result).or_else(|| self.0.retry_after(result))
    }

    fn hint(&self, result: &Result<T, E>) -> Hint {
        self.0.hint(result)
    }

    fn describe(error: &E) -> Option<ErrorText> {
        C::describe(error)
    }
}
