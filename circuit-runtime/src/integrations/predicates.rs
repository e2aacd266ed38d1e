//! A function's predicates, for the ways of calling that hold them as a value.

use std::borrow::Borrow;

use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::{Call, TimedOut, Verdict};

/// The provided methods are the defaults of the options of the same names.
pub(super) trait Predicates<T, E> {
    fn ignore(&self, _error: &E) -> bool {
        false
    }

    fn failure_if(&self, result: &Result<T, E>) -> bool {
        result.is_err()
    }

    fn retry_if(&self, _why: &CallError<E>) -> bool {
        true
    }

    /// Judges an attempt. Returns the verdict if that ends the call.
    #[inline]
    fn conclude(
        &self,
        call: &mut Call<impl Borrow<Breaker>>,
        ran: Result<Result<T, E>, TimedOut>,
    ) -> Option<Verdict<T, E>> {
        let verdict = call.judge(ran, |it| self.ignore(it), |it| self.failure_if(it));
        call.settle(verdict, |why| self.retry_if(why))
    }
}

pub(super) struct Defaults;

impl<T, E> Predicates<T, E> for Defaults {}
