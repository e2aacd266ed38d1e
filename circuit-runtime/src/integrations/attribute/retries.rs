//! What the expansion needs to retry a body without asking anything new of its types.

use super::bounds::Returns;
use crate::base::error::CallError;
use crate::execution::{Kept, NotKept};

/// Method lookup tries this first, and takes it if the result is known to be `Send`.
pub trait KeepIfSend<T, E> {
    /// Somewhere to keep a failure.
    #[inline]
    fn keeper(&self) -> Kept<T, E> {
        Kept::default()
    }
}

impl<R, T: Send, E: Send> KeepIfSend<T, E> for Returns<R, T, E> {}

/// Held across a backoff, any other result would keep the future from being `Send`.
pub trait KeepNothing {
    /// Nowhere to keep a failure.
    #[inline]
    fn keeper(&self) -> NotKept {
        NotKept
    }
}

impl<R, T, E> KeepNothing for &Returns<R, T, E> {}

/// A `retry_if` that the function states.
#[inline]
pub fn stated<R, T, E>(
    _: Returns<R, T, E>,
    retry_if: impl FnOnce(&CallError<E>) -> bool,
) -> impl FnOnce(&CallError<E>) -> Option<bool> {
    |why| Some(retry_if(why))
}

/// A `failure_if` that the function states.
#[inline]
pub fn stated_failure<R, T, E>(
    _: Returns<R, T, E>,
    failure_if: impl FnOnce(&Result<T, E>) -> bool,
) -> impl FnOnce(&Result<T, E>) -> Option<bool> {
    |result| Some(failure_if(result))
}
