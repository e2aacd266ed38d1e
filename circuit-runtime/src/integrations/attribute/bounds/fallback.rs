//! Checks a fallback, and takes its answer, whether that comes at once or as a future.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Returns;
use crate::base::error::CallError;

/// Marks a fallback that returns the result.
#[derive(Debug)]
pub enum Now {}

/// Marks a fallback that returns a future.
#[derive(Debug)]
pub enum Later {}

/// Marks an impl that never applies. With a second impl to rule out, the compiler reports the
/// trait's own message, and not the details of the only impl and the errors that follow from them.
#[derive(Debug)]
pub enum Never {}

/// Implemented by no type.
pub trait Nothing {}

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

/// What a fallback of an async function may return. The marker keeps the two impls apart.
#[diagnostic::on_unimplemented(
    message = "the fallback must return the function's own type, `Result<{T}, {E}>`",
    label = "this returns `{Self}`",
    note = "give the fallback the same return type as the function, and wrap a plain value in `Ok(..)`"
)]
pub trait Answer<T, E, Marker, F> {
    /// The result, or the future to await for it.
    ///
    /// A ready result is not wrapped in a future: held across an `await`, it would have to be `Send`.
    fn now(self) -> Result<Result<T, E>, F>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Answer<T, E, Now, NoFuture<Self>> for Result<T, E> {
    #[inline]
    fn now(self) -> Result<Self, NoFuture<Self>> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E, F: Future<Output = Result<T, E>>> Answer<T, E, Later, F> for F {
    #[inline]
    fn now(self) -> Result<Result<T, E>, F> {
        Err(self)
    }
}

impl<T, E, A: Nothing> Answer<T, E, Never, Never> for A {
    fn now(self) -> Result<Result<T, E>, Never> {
        unreachable!("no type implements `Nothing`")
    }
}

/// A future that is never made.
#[derive(Debug)]
pub struct NoFuture<R>(Now, PhantomData<fn() -> R>);

impl<R> Future for NoFuture<R> {
    type Output = R;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<R> {
        match self.0 {}
    }
}

/// What a fallback of a blocking function may return.
#[diagnostic::on_unimplemented(
    message = "the fallback must return the function's own type, `Result<{T}, {E}>`",
    label = "this returns `{Self}`",
    note = "a blocking function cannot await, so its fallback cannot be `async`"
)]
pub trait BlockingAnswer<T, E> {
    /// The result.
    fn now(self) -> Result<T, E>;
}

#[diagnostic::do_not_recommend]
impl<T, E> BlockingAnswer<T, E> for Result<T, E> {
    #[inline]
    fn now(self) -> Self {
        self
    }
}

impl<R, T, E> Returns<R, T, E> {
    /// Checks a path fallback. `Arguments` is a tuple with a `_` for each of the function's.
    #[inline]
    pub fn check<Arguments, M, F: Takes<Arguments, E, M>>(self, _fallback: &F) {}

    /// Calls a closure fallback.
    #[inline]
    pub fn fall_back<A>(
        self,
        why: CallError<E>,
        fallback: impl FnOnce(CallError<E>) -> A,
    ) -> Answered<A, T, E> {
        Answered(fallback(why), PhantomData)
    }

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

/// What a closure fallback has returned. One that never returns, such as `|_| todo!()`, could have any type. Method
/// lookup tries the inherent `settled` first, and so takes it for the function's own.
#[derive(Debug)]
pub struct Answered<A, T, E>(A, PhantomData<fn(T, E)>);

impl<T, E> Answered<Result<T, E>, T, E> {
    /// The answer.
    #[inline]
    pub fn settled(self) -> Result<T, E> {
        self.0
    }
}

/// For an answer of any other type.
pub trait NoPreference<A> {
    /// The answer.
    fn settled(self) -> A;
}

impl<A, T, E> NoPreference<A> for Answered<A, T, E> {
    #[inline]
    fn settled(self) -> A {
        self.0
    }
}
