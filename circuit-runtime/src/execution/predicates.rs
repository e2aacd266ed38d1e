//! The predicates of a policy, a layer or a middleware, and what else the driver asks about a result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::verdict::{Describe, Hint};
use crate::base::error::CallError;

type Ask<A, R = bool> = Option<Arc<dyn Fn(&A) -> R + Send + Sync>>;

/// Holds `ignore`, `failure_if`, `retry_if` and `retry_after` for calls that return `Result<T, E>`.
pub struct Predicates<T, E> {
    pub(crate) ignore: Ask<E>,
    pub(crate) failure_if: Ask<Result<T, E>>,
    pub(crate) retry_if: Ask<CallError<E>>,
    pub(crate) retry_after: Ask<Result<T, E>, Option<Duration>>,
}

impl<T, E> Predicates<T, E> {
    pub(crate) const NONE: Self =
        Self { ignore: None, failure_if: None, retry_if: None, retry_after: None };

    pub(crate) fn ignores(&self, error: &E) -> bool {
        self.ignore.as_ref().is_some_and(|ask| ask(error))
    }
}

impl<T, E> Clone for Predicates<T, E> {
    fn clone(&self) -> Self {
        Self {
            ignore: self.ignore.clone(),
            failure_if: self.failure_if.clone(),
            retry_if: self.retry_if.clone(),
            retry_after: self.retry_after.clone(),
        }
    }
}

impl<T, E> fmt::Debug for Predicates<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predicates").finish_non_exhaustive()
    }
}

/// What a way of calling knows about its results. `Call::judge` gives the answers their meaning.
pub(crate) trait Rules<T, E> {
    fn predicates(&self) -> Option<&Predicates<T, E>> {
        None
    }

    /// What the protocol makes of a result.
    fn hint(&self, _result: &Result<T, E>) -> Hint {
        Hint::NONE
    }

    fn describer(&self) -> Describe<E> {
        |_| None
    }

    /// `false` for a request that must not be sent again, whatever `retry_if` says.
    fn may_be_retried(&self) -> bool {
        true
    }
}

/// Every `Err` is a failure.
pub(crate) struct NoRules;

impl<T, E> Rules<T, E> for NoRules {}
