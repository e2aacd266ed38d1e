//! What the expansion of a function that returns a stream needs.

use super::bounds::{IsResult, Returns};
use crate::execution::{FirstItem, Opening, StreamGuard};
use crate::integrations::stream::Peek;

impl<R, T, E> Returns<R, T, E> {
    /// The body, and then the first item of its stream.
    pub fn first_item<F>(self, opening: Option<Opening>, body: F) -> FirstItem<F, T, E>
    where
        F: Future<Output = Result<T, E>>,
        T: Peek<E>,
    {
        FirstItem::new(body, opening, T::poll_peek)
    }
}

/// Lets the function's `ignore` judge the stream's errors.
pub fn ignoring<R, T, E: 'static>(
    _: Returns<R, T, E>,
    guard: StreamGuard,
    ignore: fn(&E) -> bool,
) -> StreamGuard {
    guard.ignoring(ignore)
}

/// Gives `ignore` the type of its parameter, in a closure that may capture nothing.
pub fn returns_of<E>(_error: &E) -> Returns<Result<(), E>, (), E> {
    IsResult::RETURNS
}
