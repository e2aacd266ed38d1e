//! Takes a fallback's answer, whether it comes at once or as a future.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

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

/// Calls a closure fallback, giving its parameter a type.
#[inline]
pub fn apply<E, A>(why: CallError<E>, fallback: impl FnOnce(CallError<E>) -> A) -> A {
    fallback(why)
}
