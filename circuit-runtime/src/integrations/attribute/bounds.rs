//! What the attribute needs of the user's types, each with the error for when it is missing.

use std::marker::PhantomData;

use super::fallback::{Answer, BlockingAnswer, Never, Nothing, Now};
use crate::base::error::{CallError, CircuitError};
use crate::dependency::Breaker;
use crate::execution::{Interrupted, Keep};

/// The function's return type.
#[diagnostic::on_unimplemented(
    message = "a function with `#[circuit_breaker]` must return a `Result`",
    label = "`{Self}` cannot say that a call failed",
    note = "return `Result<{Self}, E>`, so that the breaker can tell failures from successes"
)]
pub trait IsResult<T, E> {
    /// The same value.
    fn open(self) -> Result<T, E>;
    /// The same value.
    fn close(result: Result<T, E>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult<T, E> for Result<T, E> {
    #[inline]
    fn open(self) -> Self {
        self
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

/// Takes a return type apart.
#[inline]
pub fn returns<R: IsResult<T, E>, T, E>() -> Returns<R, T, E> {
    Returns(PhantomData)
}

/// What the body came to, as a `Result`.
#[inline]
pub fn open<R: IsResult<T, E>, T, E>(
    ran: Result<R, Interrupted>,
) -> Result<Result<T, E>, Interrupted> {
    ran.map(R::open)
}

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

    /// Drops the failure before a retry runs, as it may hold something that the retry needs.
    #[inline]
    pub fn forget(self, kept: &mut impl Keep<T, E>) {
        kept.replace(None);
    }

    /// Checks a path fallback. `Arguments` is a tuple with a `_` for each of the function's.
    #[inline]
    pub fn check<Arguments, M, F: Takes<Arguments, E, M>>(self, _fallback: &F) {}

    /// See [`Answer::now`].
    #[inline]
    pub fn answer<M, F, A: Answer<T, E, M, F>>(self, answer: A) -> Result<Result<T, E>, F> {
        answer.now()
    }

    /// See [`BlockingAnswer::now`].
    #[inline]
    pub fn blocking_answer<A: BlockingAnswer<T, E>>(self, answer: A) -> Result<T, E> {
        answer.now()
    }
}

/// A path fallback.
#[diagnostic::on_unimplemented(
    message = "the fallback must take the function's own arguments, and then a `CallError<{E}>`",
    label = "its parameters do not fit",
    note = "copy the function's parameters, `self` too, and add `why: CallError<{E}>` as the last",
    note = "to leave the arguments out, use a closure: `fallback = |why| ...`"
)]
pub trait Takes<Arguments, E, Marker> {}

impl<F: Nothing, Arguments, E> Takes<Arguments, E, Never> for F {}

macro_rules! takes {
    ($($first:ident $($rest:ident)*)?) => {
        #[diagnostic::do_not_recommend]
        impl<F, E, O, $($first, $($rest,)*)?> Takes<($($first, $($rest,)*)?), E, Now> for F
        where
            F: FnOnce($($first, $($rest,)*)? CallError<E>) -> O,
        {
        }
        $(takes!($($rest)*);)?
    };
}

takes!(A1 A2 A3 A4 A5 A6 A7 A8);

/// The error type of a function without a fallback.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no way to say that the breaker refused a call",
    label = "the error type needs `From<CircuitError>`",
    note = "if the type is yours, write `impl From<circuit_runtime::CircuitError> for {Self}`, or with thiserror add the variant `#[error(transparent)] Circuit(#[from] CircuitError)`",
    note = "if it is not, return `anyhow::Error`, `Box<dyn Error>` or an error type of your own",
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
    message = "`{Self}` must be `Clone`, because a retry, a hedge or the fallback needs this argument again",
    label = "the body takes this by value",
    note = "take it by reference, derive `Clone` for it, or use a closure fallback (`fallback = |why| ...`) without `retries` and `hedge_after`",
    note = "if the signature is not yours to change, as in a handler, take what you need out of the argument and pass that to a guarded function"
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

/// The value of `cost`.
#[diagnostic::on_unimplemented(
    message = "`cost` is a whole number, not `{Self}`",
    label = "what each attempt takes from `rate_limit`"
)]
pub trait Cost {
    /// A negative cost is none, and a huge one is over every limit.
    fn units(self) -> u64;
}

macro_rules! costs {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Cost for $type {
            #[inline]
            fn units(self) -> u64 {
                (self as i128).max(0) as u64
            }
        }
    )*};
}

costs!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// The breaker for a call that states `cost`.
#[inline]
pub fn cost(breaker: &Breaker, cost: impl Cost) -> Breaker {
    breaker.with_cost(cost.units())
}
