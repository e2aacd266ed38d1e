//! What the expansion of a function that returns a stream needs.

use super::bounds::Returns;
use crate::execution::{FirstItem, Opening, StreamGuard};
use crate::integrations::stream::Peek;

/// The body, and then the first item of its stream.
pub fn first_item<F, T: Peek<E>, E>(opening: Option<Opening>, body: F) -> FirstItem<F, T, E>
where
    F: Future<Output = Result<T, E>>,
{
    FirstItem::new(body, opening, T::poll_peek)
}

/// Lets the function's `ignore` judge the stream's errors.
pub fn ignoring<R, T, E: 'static>(
    _: Returns<R, T, E>,
    guard: StreamGuard,
    ignore: fn(&E) -> bool,
) -> StreamGuard {
    guard.ignoring(ignore)
}

/// Gives a predicate the type of its parameter.
pub fn ask<E>(error: &E, predicate: impl FnOnce(&E) -> bool) -> bool {
    predicate(error)
}
