//! The predicates that a policy or a middleware was given.

use std::sync::Arc;
use std::time::Duration;

use crate::base::error::CallError;
use crate::execution::Predicates;

type Ask<A, R = bool> = Option<Arc<dyn Fn(&A) -> R + Send + Sync>>;

pub(super) struct Closures<T, E> {
    pub(super) ignore: Ask<E>,
    pub(super) failure_if: Ask<Result<T, E>>,
    pub(super) retry_if: Ask<CallError<E>>,
    pub(super) retry_after: Ask<Result<T, E>, Option<Duration>>,
}

impl<T, E> Closures<T, E> {
    pub(super) const NONE: Self =
        Self { ignore: None, failure_if: None, retry_if: None, retry_after: None };
}

impl<T, E> Clone for Closures<T, E> {
    fn clone(&self) -> Self {
        Self {
            ignore: self.ignore.clone(),
            failure_if: self.failure_if.clone(),
            retry_if: self.retry_if.clone(),
            retry_after: self.retry_after.clone(),
        }
    }
}

impl<T, E> Predicates<T, E> for &Closures<T, E> {
    fn ignore(&self, error: &E) -> bool {
        self.ignore.as_ref().is_some_and(|ask| ask(error))
    }

    fn failure_if(&self, result: &Result<T, E>) -> bool {
        self.failure_if.as_ref().map_or(result.is_err(), |ask| ask(result))
    }

    fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
        self.retry_if.as_ref().map(|ask| ask(why))
    }

    fn retry_after(&self, result: &Result<T, E>) -> Option<Duration> {
        self.retry_after.as_ref()?(result)
    }
}

pub(super) struct Defaults;

impl<T, E> Predicates<T, E> for Defaults {}
