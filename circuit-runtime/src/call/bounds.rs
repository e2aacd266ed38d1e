//! What the attribute needs of the user's types, each with the error for when it is missing.

use std::marker::PhantomData;

use super::fallback::{Answer, BlockingAnswer};
use crate::error::{CallError, CircuitError};

/// The function's return type.
#[diagnostic::on_unimplemented(
    message = "a function with `#[circuit_breaker]` must return a `Result`",
    label = "`{Self}` cannot say that a call failed",
    note = "return `Result<{Self}, E>`, so that the breaker can tell failures from successes"
)]
pub trait IsResult {
    /// `T`.
    type Ok;
    /// `E`.
    type Err;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult for Result<T, E> {
    type Ok = T;
    type Err = E;
}

/// Carries the function's `T` and `E` to where inference needs them.
#[derive(Debug)]
pub struct Returns<T, E>(PhantomData<fn() -> (T, E)>);

/// Takes a return type apart.
#[inline]
pub fn returns<R: IsResult>() -> Returns<R::Ok, R::Err> {
    Returns(PhantomData)
}

impl<T, E> Clone for Returns<T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, E> Copy for Returns<T, E> {}

impl<T, E> Returns<T, E> {
    /// Stands in a branch that is never taken, to give the body its type and to make it capture
    /// `captures` in the way that they are written.
    pub fn never<C>(self, _captures: C) -> Result<T, E> {
        unreachable!("only written under `if false`")
    }

    /// See [`Answer::now`].
    #[inline]
    pub fn answer<M, A: Answer<T, E, M>>(self, answer: A) -> Result<Result<T, E>, A::Future> {
        answer.now()
    }

    /// See [`BlockingAnswer::now`].
    #[inline]
    pub fn blocking_answer<A: BlockingAnswer<T, E>>(self, answer: A) -> Result<T, E> {
        answer.now()
    }
}

/// The error type of a function without a fallback.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no way to say that the breaker refused a call",
    label = "the error type needs `From<CircuitError>`",
    note = "write `impl From<circuit_runtime::CircuitError> for {Self}`; with thiserror, add the variant `#[error(transparent)] Circuit(#[from] CircuitError)`",
    note = "or give the attribute a `fallback = ...`, which needs nothing of the error type"
)]
pub trait CarriesRefusal: Sized {
    /// See [`CallError::into_error`].
    fn carry(why: CallError<Self>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<CircuitError>> CarriesRefusal for E {
    #[inline]
    fn carry(why: CallError<E>) -> E {
        why.into_error()
    }
}

/// An owned argument that is needed again after the body has had it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, because a retry or the fallback needs this argument again",
    label = "the body takes this by value",
    note = "take it by reference, derive `Clone` for it, or use a closure fallback (`fallback = |why| ...`) without `retries`"
)]
pub trait NeededAgain {
    /// A clone.
    fn again(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> NeededAgain for T {
    #[inline]
    fn again(&self) -> T {
        self.clone()
    }
}

/// An argument on its way into the body. It is never `Copy`, so the body's block takes it by value
/// instead of borrowing it, which would need `Sync`.
#[derive(Debug)]
pub struct Moved<T>(pub T);

impl<T> Moved<T> {
    /// The argument.
    #[inline]
    pub fn take(self) -> T {
        self.0
    }
}
