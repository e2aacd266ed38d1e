//! The predicates that a function leaves out. Closures would each take time to compile.

use crate::execution::Hint;

/// For `ignore`.
#[inline]
pub fn no<A>(_: &A) -> bool {
    false
}

/// For `failure_if`, `retry_if` and `retry_after`.
#[inline]
pub fn unknown<A, R>(_: &A) -> Option<R> {
    None
}

/// For a function without a protocol.
#[inline]
pub fn no_hint<A>(_: &A) -> Hint {
    Hint::NONE
}
