//! A function's predicates, for the ways of calling that hold them as a value.

use std::borrow::Borrow;
use std::time::Duration;

use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::{Call, Interrupted, Keep, Verdict};

/// The provided methods are the defaults of the options of the same names.
pub(super) trait Predicates<T, E> {
    fn ignore(&self, _error: &E) -> bool {
        false
    }

    fn failure_if(&self, result: &Result<T, E>) -> bool {
        result.is_err()
    }

    fn retry_if(&self, _why: &CallError<E>) -> Option<bool> {
        None
    }

    fn retry_after(&self, _result: &Result<T, E>) -> Option<Duration> {
        None
    }

    /// Judges an attempt. Returns the verdict if that ends the call.
    #[inline]
    fn conclude(
        &self,
        call: &mut Call<impl Borrow<Breaker>>,
        kept: &mut impl Keep<T, E>,
        ran: Result<Result<T, E>, Interrupted>,
    ) -> Option<Verdict<T, E>> {
        let verdict = call.judge(
            ran,
            |it| self.ignore(it),
            |it| self.failure_if(it),
            |it| self.retry_after(it),
        );
        call.settle(verdict, kept, |why| self.retry_if(why))
    }
}

pub(super) struct Defaults;

impl<T, E> Predicates<T, E> for Defaults {}
