//! The function's return type, and the predicates that have to fit it.

use std::marker::PhantomData;
use std::time::Duration;

use crate::base::error::CallError;
use crate::execution::Interrupted;

/// The function's return type.
#[diagnostic::on_unimplemented(
    message = "a function with `#[circuit_breaker]` must return a `Result`",
    label = "`{Self}` cannot say that a call failed",
    note = "return `Result<{Self}, E>`, so that the breaker can tell failures from successes",
    note = "in a guarded `impl` block, `#[circuit_breaker(skip)]` leaves a method out"
)]
pub trait IsResult<T, E>: Sized {
    /// The type, taken apart.
    const RETURNS: Returns<Self, T, E> = Returns(PhantomData);

    /// What the body came to, as a `Result`.
    fn open(ran: Result<Self, Interrupted>) -> Result<Result<T, E>, Interrupted>;
    /// The same value.
    fn close(result: Result<T, E>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult<T, E> for Result<T, E> {
    #[inline]
    fn open(ran: Result<Self, Interrupted>) -> Result<Self, Interrupted> {
        ran
    }

    #[inline]
    fn close(result: Self) -> Self {
        result
    }
}

/// Carries the function's return type, and its `T` and `E`, to where inference needs them.
///
/// `R` is kept apart from `Result<T, E>` so that, when it is no `Result`, that is the only error.
#[derive(Debug)]
pub struct Returns<R, T, E>(PhantomData<fn(R, T, E)>);

impl<R, T, E> Clone for Returns<R, T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, T, E> Copy for Returns<R, T, E> {}

impl<R, T, E> Returns<R, T, E> {
    /// Stands in a branch that is never taken, to give the body its type and to make it capture
    /// `captures` in the way that they are written.
    pub fn never<C>(self, _captures: C) -> R {
        unreachable!("only written under `if false`")
    }

    /// Checks the option `ignore`.
    #[inline]
    pub fn ignore(self, ask: impl FnOnce(&E) -> bool) -> impl FnOnce(&E) -> bool {
        ask
    }

    /// Checks the option `failure_if`.
    #[inline]
    pub fn failure_if(
        self,
        ask: impl FnOnce(&Result<T, E>) -> bool,
    ) -> impl FnOnce(&Result<T, E>) -> Option<bool> {
        |result| Some(ask(result))
    }

    /// Checks the option `retry_if`.
    #[inline]
    pub fn retry_if(
        self,
        ask: impl FnOnce(&CallError<E>) -> bool,
    ) -> impl FnOnce(&CallError<E>) -> Option<bool> {
        |why| Some(ask(why))
    }

    /// Checks the option `retry_after`.
    #[inline]
    pub fn retry_after(
        self,
        ask: impl FnOnce(&Result<T, E>) -> Option<Duration>,
    ) -> impl FnOnce(&Result<T, E>) -> Option<Duration> {
        ask
    }
}
