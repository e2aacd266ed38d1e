//! Gives the text of a function's error where it has one, without asking `Display` of any.

use std::fmt::Display;

use super::bounds::Returns;
use crate::execution::Describe;

/// Method lookup tries this first, and takes it if the error is known to be `Display`.
pub trait DescribeIfDisplay<E: Display> {
    /// Gives an error's text.
    #[inline]
    fn describer(&self) -> Describe<E> {
        |error| Some(error)
    }
}

impl<R, T, E: Display> DescribeIfDisplay<E> for Returns<R, T, E> {}

/// For any other error.
pub trait DescribeNothing<E> {
    /// Gives no text.
    #[inline]
    fn describer(&self) -> Describe<E> {
        no_text
    }
}

impl<R, T, E> DescribeNothing<E> for &Returns<R, T, E> {}

/// For an error that cannot be shown, or whose type is left to inference.
#[inline]
pub fn no_text<E>(_: &E) -> Option<&dyn Display> {
    None
}
